"""The ask-and-tell loop of one search."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from optenh._internal.worker_process import WorkerError, WorkerInputError
from optenh.enhancers import Params, Value
from optenh.errors import InputError, StudyError
from optenh.search.history import TrialHistory
from optenh.search.sampler import Sampler
from optenh.search.screening import Screener
from optenh.search.settings import SearchSettings
from optenh.search.space import SearchSpace
from optenh.search.trial import Suggestion, TrialRecord, TrialState
from optenh.search.trial_evaluator import TrialEvaluator
from optenh.search.trust_region.sampler import TrustRegionSampler

MAX_CONSECUTIVE_FAILURES = 30
MAX_CLOSING_TRIALS = 2  # After a deadline. The second is run only if the first is not feasible.


class _TrialQueue:
    """Evaluates trials, and returns their records in the order of submission.

    If `is_concurrent`, each trial starts at once on one of `thread_count` threads. Otherwise it
    runs in the calling thread when its record is requested.
    """

    def __init__(self, *, thread_count: int, is_concurrent: bool) -> None:
        self._threads = ThreadPoolExecutor(thread_count) if is_concurrent else None
        self._result_getters: deque[Callable[[], TrialRecord]] = deque()

    def submit(self, evaluate_trial: Callable[[], TrialRecord]) -> None:
        if self._threads is None:
            self._result_getters.append(evaluate_trial)
        else:
            self._result_getters.append(self._threads.submit(evaluate_trial).result)

    def wait_for_next_trial(self) -> TrialRecord:
        get_result = self._result_getters.popleft()
        return get_result()

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(wait=False, cancel_futures=True)


def run_search(
    evaluator: TrialEvaluator,
    space: SearchSpace,
    settings: SearchSettings,
    recorded_trials: Sequence[TrialRecord] = (),
    warm_start_params: Params | None = None,
    deadline_s: float = math.inf,
) -> Generator[TrialRecord]:
    """Yield the trials that follow `recorded_trials`, in order.

    Trial n is sampled when trial n - `in_flight` has been told, and is pruned with the Pareto front
    and the proxies known then. The trials therefore do not depend on timing, and replaying the asks
    and tells of the recorded trials restores the state of the sampler and of the proxies.

    Args:
        evaluator: Scores the trials.
        space: The search space.
        settings: The trial count, the concurrency, the seed and the sampler.
        recorded_trials: The first trials of this search, from an earlier run.
        warm_start_params: The parameters of trial 1, in place of the sampler's.
        deadline_s: The value of `time.monotonic` after which no trial is started, except trial 0
            and the sampler's closing trials.

    Raises:
        InputError: If the enhancer or a measure rejects its input in trial 0.
        StudyError: If trial 0 fails otherwise, or `MAX_CONSECUTIVE_FAILURES` trials fail.
    """
    recorded_count = len(recorded_trials)
    if recorded_count >= settings.trial_count:
        return
    if recorded_trials:
        baseline_trial = recorded_trials[0]
    else:
        baseline_trial = _evaluate_baseline(evaluator, dict(space.default_params))
        yield baseline_trial
    history = TrialHistory(space, evaluator.problem, baseline_trial)
    screener = Screener(history)
    sampler = _create_sampler(settings, history, screener)
    queue = _TrialQueue(
        thread_count=settings.in_flight, is_concurrent=evaluator.executor.is_concurrent
    )

    def start_trial(number: int, suggestion: Suggestion) -> None:
        if number == 1 and warm_start_params:
            suggestion = Suggestion(dict(warm_start_params))
        plan = screener.plan_trial(number, suggestion)
        if number >= recorded_count:
            evaluate_trial = partial(
                evaluator.evaluate_trial,
                number,
                suggestion,
                baseline_trial=baseline_trial,
                pareto_front=history.pareto_front,
                plan=plan,
            )
            queue.submit(evaluate_trial)

    def report_trial(trial: TrialRecord) -> None:
        history.add_trial(trial)
        if trial.state != TrialState.FAILED:
            screener.add_observation(history.observations[-1])
        sampler.tell(trial)

    asked_count = 1
    failure_count = 0
    closing_count = 0
    with closing(queue):
        for number in range(1, settings.trial_count):
            ask_limit = min(number + settings.in_flight, settings.trial_count)
            while asked_count < ask_limit and time.monotonic() < deadline_s:
                start_trial(asked_count, sampler.ask(asked_count))
                asked_count += 1
            if number == asked_count:  # The deadline has passed, and no trial is in flight.
                is_closing_due = number > recorded_count and closing_count < MAX_CLOSING_TRIALS
                if not is_closing_due or not (suggestion := sampler.ask_closing_trial(number)):
                    return
                start_trial(number, suggestion)
                asked_count += 1
                closing_count += 1
            if number < recorded_count:
                report_trial(recorded_trials[number])
                continue
            trial = queue.wait_for_next_trial()
            yield trial
            if closing_count and trial.is_feasible:
                return
            failure_count = failure_count + 1 if trial.state == TrialState.FAILED else 0
            if failure_count == MAX_CONSECUTIVE_FAILURES:
                raise StudyError(
                    f"{failure_count} trials in a row failed; the last on {trial.reason}"
                )
            report_trial(trial)


def _create_sampler(settings: SearchSettings, history: TrialHistory, screener: Screener) -> Sampler:
    if settings.sampler == "auto":
        return TrustRegionSampler(history, screener, settings)
    from optenh.search.optuna_study import AskTellStudy

    return AskTellStudy(history, screener, settings)


def _evaluate_baseline(evaluator: TrialEvaluator, params: dict[str, Value]) -> TrialRecord:
    try:
        return evaluator.evaluate_baseline(params)
    except WorkerError as error:
        error_type = InputError if isinstance(error, WorkerInputError) else StudyError
        message = f"{evaluator.enhancer} fails with its default parameters on {error}"
        raise error_type(message) from None
