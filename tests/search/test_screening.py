"""Proxies for slow measures. In the synthetic problem, pesq is slow and stoi is fast."""

import json
import zlib

import numpy as np
import pytest

from optenh.search.history import TrialHistory
from optenh.search.objectives import OptimizationProblem
from optenh.search.screening import Screener
from optenh.search.trial import TrialRecord, TrialState, count_evaluations
from tests.search.synthetic_problem import (
    CONSTRAINED_PROBLEM,
    PESQ,
    SCENE_COUNT,
    STOI,
    UNCONSTRAINED_PROBLEM,
    X_NAME,
    Y_NAME,
    FakeExecutor,
    compute_informative_features,
    compute_scores,
    create_space,
    run_synthetic_search,
)


def compute_random_features(params, scene_index):
    seed = zlib.crc32(f"{params[X_NAME]} {params[Y_NAME]} {scene_index}".encode())
    return np.random.default_rng(seed).normal(size=48)


def compute_best_gain(trials, measure=PESQ):
    feasible_trials = [trial for trial in trials if trial.is_feasible]
    return max(trial.compute_improvement(trials[0], measure) for trial in feasible_trials)


def is_screened(trial):
    return trial.state == TrialState.PRUNED and trial.count_calls("pesq") == 0


@pytest.mark.parametrize("sampler", ["auto", "random"])
def test_screening_saves_calls_of_a_slow_objective_and_keeps_the_gain(sampler):
    options = {"problem": UNCONSTRAINED_PROBLEM, "trial_count": 150, "sampler": sampler}
    executor = FakeExecutor()

    trials = run_synthetic_search(executor=executor, **options)
    unscreened_trials = run_synthetic_search(uses_screening=False, **options)

    counts = count_evaluations(trials)
    assert counts == {"scenes": executor.evaluation_count, "calls": executor.call_counts}
    assert counts["calls"]["pesq"] < 0.5 * count_evaluations(unscreened_trials)["calls"]["pesq"]
    assert compute_best_gain(trials) > 0.99 * compute_best_gain(unscreened_trials)
    assert not any(trial.features or is_screened(trial) for trial in unscreened_trials)


@pytest.mark.parametrize("seed", range(2))
def test_center_is_checked_against_a_fast_guard_without_calls_of_the_slow_objective(seed):
    trials = run_synthetic_search(trial_count=60, seed=seed)

    probes = [t for t in trials if is_screened(t) and t.count_calls("stoi") == SCENE_COUNT]
    assert any(trial.reason == "screened only" for trial in probes)
    assert not any(trial.is_feasible for trial in probes)
    assert compute_best_gain(trials) > 0.27  # The constrained optimum is 0.28.


def test_slow_guard_is_screened():
    trials = run_synthetic_search(problem=OptimizationProblem([STOI], [PESQ]), trial_count=60)

    assert sum(map(is_screened, trials)) > 30
    # Stoi peaks at x = 0.5, where it is 0.002 above the baseline.
    assert compute_best_gain(trials, STOI) == pytest.approx(0.002, rel=0.05)


def test_records_hold_only_real_scores():
    trials = run_synthetic_search(trial_count=60)

    assert any(map(is_screened, trials))
    for trial in trials:
        assert ("pesq" in trial.means) != is_screened(trial)
        assert trial.state != TrialState.COMPLETE or None not in trial.scores["pesq"]
        for index, score in enumerate(trial.scores["pesq"]):
            assert score in (None, compute_scores(trial.params, index)["pesq"])


def test_proxy_that_does_not_predict_is_rarely_used():
    executor = FakeExecutor(compute_features=compute_random_features)

    trials = run_synthetic_search(executor=executor, problem=UNCONSTRAINED_PROBLEM, trial_count=60)

    assert sum(map(is_screened, trials)) <= 6  # It may correlate by chance for a few trials.
    assert compute_best_gain(trials) == pytest.approx(0.32, abs=0.003)


def test_proxy_that_misses_a_parameter_does_not_stop_its_tuning():
    def compute_features(params, scene_index):
        return compute_informative_features(params | {X_NAME: 0.0}, scene_index)

    executor = FakeExecutor(compute_features=compute_features)

    trials = run_synthetic_search(executor=executor, problem=UNCONSTRAINED_PROBLEM, trial_count=100)

    assert compute_best_gain(trials) > 0.98 * 0.32


def test_proxy_is_dropped_when_it_stops_predicting():
    options = {"sampler": "random", "trial_count": 60}
    baseline, *first_trials = run_synthetic_search(**options)
    executor = FakeExecutor(
        compute_features=lambda *args: compute_random_features(*args)[:4] / 4 + args[1]
    )
    _, *later_trials = run_synthetic_search(executor=executor, seed=1, **options)
    history = TrialHistory(create_space(), CONSTRAINED_PROBLEM, baseline)
    screener = Screener(history)

    is_used = []
    for trial in first_trials + later_trials:
        history.add_trial(trial)
        screener.add_observation(history.observations[-1])
        is_used.append("pesq" in screener.proxies)

    assert is_used[len(first_trials) - 1] and not any(is_used[-30:])


def test_resume_from_serialized_records_restores_the_proxy():
    expected = run_synthetic_search(trial_count=50)
    lines = [json.dumps(trial.to_dict()) for trial in expected[:33]]

    recorded_trials = [TrialRecord.from_dict(json.loads(line)) for line in lines]

    assert any(map(is_screened, recorded_trials))
    assert run_synthetic_search(recorded_trials, trial_count=50) == expected
