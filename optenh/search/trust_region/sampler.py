"""The sampler that suggests trials at the centre of a local search or near it."""

from functools import partial

import numpy as np

from optenh.search.history import TrialHistory
from optenh.search.sampler import MIN_IMPROVEMENT_MARGINS, Sampler
from optenh.search.screening import Screener
from optenh.search.settings import SearchSettings
from optenh.search.trial import Suggestion, TrialRecord, TrialState
from optenh.search.trust_region import schedule
from optenh.search.trust_region.anchor import Candidate, select_anchor, select_candidate
from optenh.search.trust_region.local_search import CenterPrediction, LocalSearch
from optenh.search.trust_region.restart import Restart

EXPLORATION_CONFIDENCE = 0.5
VERIFICATION_CONFIDENCE = 0.9
NO_PRUNING_CONFIDENCE = 1.0
SCREENED_MIN_IMPROVEMENT_MARGINS = 1.0
CANDIDATE_GAIN_FRACTION = 0.5  # Of the centre's predicted gain.


class TrustRegionSampler(Sampler):
    """Suggests random steps from the centre, and sometimes the centre itself.

    The main search is the one that found the incumbent. When it stalls, a `Restart` gets the trials
    until that stalls too, or finds a new incumbent and so becomes the main search.

    Args:
        history: The trials, which the caller keeps up to date.
        screener: Supplies predictions where a slow measure was not computed.
        settings: The seed and the trial count.
    """

    def __init__(self, history: TrialHistory, screener: Screener, settings: SearchSettings) -> None:
        self._history = history
        self._screener = screener
        self._seed = settings.seed
        self._final_count = settings.trial_count
        self._main_search = LocalSearch(history, screener, history.baseline.point)
        self._main_search.observations.append(history.baseline)
        self._restart: Restart | None = None
        self._restart_count = 0
        self._searches_by_trial_number: dict[int, LocalSearch] = {}  # For the trials in flight.
        self._min_improvement = _compute_initial_min_improvement(history)
        self._probe_numbers = [0]
        self._verification_numbers = [0]
        self._probed_points = {history.baseline.point.tobytes()}
        self._verified_points = {history.baseline.point.tobytes()}

    def ask(self, number: int) -> Suggestion:
        """Return trial `number`. Numbers must be consecutive."""
        rng = np.random.default_rng([self._seed, number])
        is_closing = schedule.is_closing_trial(self._history, number + 1, self._final_count)
        self._switch_search()
        if self._restart and not is_closing:
            return self._ask_restart(self._restart, number, rng)
        search = self._assign_trial(number, self._main_search)
        if is_closing or search.is_update_due:
            suggestion = self._update_center(number, rng, is_closing=is_closing)
            if suggestion:
                return suggestion
        return self._create_exploratory_suggestion(search.draw_point(rng), number)

    def ask_closing_trial(self, number: int) -> Suggestion | None:
        """Return a verification, or None if none is needed."""
        if not schedule.can_defer_verification(self._history):
            return None
        self._assign_trial(number, self._main_search)
        rng = np.random.default_rng([self._seed, number])
        return self._update_center(number, rng, is_closing=True)

    def tell(self, trial: TrialRecord) -> None:
        """Give the trial to the local search that it was drawn from."""
        search = self._searches_by_trial_number.pop(trial.number)
        if trial.state == TrialState.FAILED:
            return
        observation = self._history.observations[-1]
        search.observations.append(observation)
        is_probe = trial.number in self._probe_numbers
        if is_probe or trial.number in self._verification_numbers:
            search.models.add_center_trial(observation, is_probe=is_probe)
        if self._history.incumbent.trial is trial and search is not self._main_search:
            search.varies_choices = True
            self._main_search = search
            self._end_restart()

    def _assign_trial(self, number: int, search: LocalSearch) -> LocalSearch:
        self._searches_by_trial_number[number] = search
        search.trial_count += 1
        return search

    def _switch_search(self) -> None:
        """End a restart that has stalled, or begin one if the main search has."""
        history = self._history
        if self._restart:
            if self._restart.search.stall_count > schedule.compute_restart_stall_limit(history):
                self._end_restart()
            return
        if history.problem.is_pareto or not history.space.numeric_parameters:
            return
        stall_limit = schedule.compute_main_stall_limit(history, self._restart_count)
        if self._main_search.stall_count > stall_limit:
            point = history.incumbent.point
            start_points = [*self._main_search.steps.list_choice_alternatives(point), point]
            start_point = start_points[self._restart_count % len(start_points)]
            self._restart = Restart(history, self._screener, start_point)
            self._restart_count += 1

    def _end_restart(self) -> None:
        self._restart = None
        self._main_search.reset_stall_count()

    def _ask_restart(self, restart: Restart, number: int, rng: np.random.Generator) -> Suggestion:
        self._assign_trial(number, restart.search)
        if not restart.update_center(rng):
            return self._create_exploratory_suggestion(restart.draw_point(rng), number)
        self._verification_numbers.append(number)
        suggestion = self._create_center_suggestion(restart.search.center, is_probe=False)
        return suggestion._replace(pruning_confidence=NO_PRUNING_CONFIDENCE)

    def _is_deferring(self, number: int) -> bool:
        """Return whether probes stand in for most verifications."""
        expects_proxy = bool(self._screener.proxies) or number < schedule.PROXY_WAIT_TRIAL_COUNT
        return expects_proxy and schedule.can_defer_verification(self._history)

    def _update_center(
        self, number: int, rng: np.random.Generator, *, is_closing: bool
    ) -> Suggestion | None:
        """Move the main search's centre, and return any verification or probe that is due."""
        history = self._history
        if not history.space.searched_parameters:
            return None
        candidate = select_candidate(history, self._screener, self._verified_points)
        anchor = select_anchor(history, candidate)
        if not history.problem.is_pareto:
            self._main_search.record_gain(
                history.compute_total_gain(history.incumbent) + anchor.gain
            )
        prediction = self._main_search.update_center(anchor.observation, rng)
        if prediction is None:
            return None
        # An exploratory trial is worth more scenes only if it stands out from the others.
        self._min_improvement = anchor.gain + max(prediction.gain, 0) + prediction.scale
        return self._suggest_center_trial(number, candidate, prediction, is_closing=is_closing)

    def _suggest_center_trial(
        self, number: int, candidate: Candidate, prediction: CenterPrediction, *, is_closing: bool
    ) -> Suggestion | None:
        """Return a verification or a probe, or None if neither is worth its cost.

        Args:
            number: The trial's number.
            candidate: It may be verified in place of the centre, since there is more evidence
                that it satisfies the guards.
            prediction: That of the centre.
            is_closing: Whether any gain is worth a verification.
        """
        center = self._main_search.center
        compute_min_gain = partial(
            schedule.compute_min_gain, self._history, min_total_gain=prediction.scale
        )
        is_deferring = self._is_deferring(number)
        min_gain = compute_min_gain(
            schedule.DEFERRED_VERIFICATION_THRESHOLD
            if is_deferring
            else schedule.SCORING_THRESHOLD,
            elapsed_trial_count=number - self._verification_numbers[-1],
        )
        point, gain = center, prediction.gain
        # If a guard is slow, the centre's gain and the candidate's are both over the incumbent.
        min_candidate_gain = (
            CANDIDATE_GAIN_FRACTION * gain if self._history.has_screened_guard else 0
        )
        if is_deferring and candidate.gain > max(min_candidate_gain, 0):
            point, gain = candidate.observation.point, candidate.gain
        if gain > (0 if is_closing else min_gain) and point.tobytes() not in self._verified_points:
            self._verification_numbers.append(number)
            self._verified_points.add(point.tobytes())
            return self._create_center_suggestion(point, is_probe=False)

        min_gain = compute_min_gain(
            schedule.SCORING_THRESHOLD, elapsed_trial_count=number - self._probe_numbers[-1]
        )
        is_new = center.tobytes() not in self._probed_points
        if is_deferring and not is_closing and is_new and prediction.gain > min_gain:
            self._probe_numbers.append(number)
            self._probed_points.add(center.tobytes())
            return self._create_center_suggestion(center, is_probe=True)
        return None

    def _create_center_suggestion(self, point: np.ndarray, *, is_probe: bool) -> Suggestion:
        return Suggestion(
            self._main_search.steps.decode_point(point),
            pruning_confidence=VERIFICATION_CONFIDENCE,
            screens_all_scenes=True,
            is_screening_only=is_probe,
        )

    def _create_exploratory_suggestion(self, point: np.ndarray, number: int) -> Suggestion:
        return Suggestion(
            self._main_search.steps.decode_point(point),
            self._min_improvement,
            EXPLORATION_CONFIDENCE,
            is_screening_only=bool(self._screener.proxies) and self._is_deferring(number),
        )


def _compute_initial_min_improvement(history: TrialHistory) -> float:
    """Return the lead that an exploratory trial needs until there is a surrogate."""
    if not history.baseline.features:
        return MIN_IMPROVEMENT_MARGINS
    screened_lead = schedule.compute_relative_cost(history) * SCREENED_MIN_IMPROVEMENT_MARGINS
    return max(MIN_IMPROVEMENT_MARGINS, screened_lead)
