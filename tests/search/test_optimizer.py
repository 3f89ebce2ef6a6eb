import threading
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optenh import InputError, StudyError
from optenh._internal.worker_process import WorkerError, WorkerInputError
from optenh.search.pruning import NopPruner
from optenh.search.trial import TrialState
from tests.search.synthetic_problem import (
    PESQ,
    SCENE_COUNT,
    TRIAL_COUNT,
    UNCONSTRAINED_PROBLEM,
    X_NAME,
    Y_NAME,
    FakeExecutor,
    compute_mean_pesq,
    create_space,
    run_synthetic_search,
)

MIXED_DIMENSIONS = {"se.snr_method": {}, "se.late_delay_ms": {}}  # Categorical and stepped.


def select_best_trial(trials):
    return UNCONSTRAINED_PROBLEM.select_best_trial(trials, trials[0])


def compute_best_improvement(trials):
    return select_best_trial(trials).compute_improvement(trials[0], PESQ)


def test_trial_0_has_defaults_outside_searched_range():
    baseline, *others = run_synthetic_search(
        dimensions={Y_NAME: {"low": 0.4, "high": 0.6, "default": 0.9}}
    )

    assert (baseline.params[X_NAME], baseline.params[Y_NAME]) == (0.4, 0.9)
    assert baseline.means["pesq"] == pytest.approx(3 - 0.32)
    assert all(0.4 <= trial.params[Y_NAME] <= 0.6 for trial in others)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("uses_screening", [False, True])
def test_search_finds_constrained_optimum(seed, uses_screening):
    trials = run_synthetic_search(seed=seed, uses_screening=uses_screening)

    assert 0.26 < compute_best_improvement(trials) <= 0.28
    assert all(0.4 <= trial.params[X_NAME] <= 0.6 for trial in trials if trial.is_feasible)


def test_search_finds_unconstrained_optimum():
    trials = run_synthetic_search(problem=UNCONSTRAINED_PROBLEM, uses_screening=False)

    assert compute_best_improvement(trials) == pytest.approx(0.32, abs=0.003)


def test_pruning_halves_scene_evaluations():
    executor = FakeExecutor()

    trials = run_synthetic_search(executor=executor)

    pruned_trials = [trial for trial in trials if trial.state == TrialState.PRUNED]
    assert executor.call_counts["pesq"] < 0.5 * TRIAL_COUNT * SCENE_COUNT
    assert all(None in trial.scores["pesq"] and not trial.is_feasible for trial in pruned_trials)


def test_pruned_trials_estimate_means_from_paired_differences():
    pruned_trials = [
        trial
        for trial in run_synthetic_search()
        if trial.state == TrialState.PRUNED and "pesq" in trial.means
    ]

    assert pruned_trials
    for trial in pruned_trials:  # Pairing removes the scene offsets, which span 1.
        assert trial.means["pesq"] == pytest.approx(compute_mean_pesq(trial.params), abs=0.05)


def test_nop_pruner_completes_every_trial():
    trials = run_synthetic_search(pruner=NopPruner(), trial_count=12, uses_screening=False)

    assert {trial.state for trial in trials} == {TrialState.COMPLETE}


def test_non_concurrent_executor_reproduces_trials_in_calling_thread():
    executor = FakeExecutor(is_concurrent=False)

    assert run_synthetic_search(executor=executor) == run_synthetic_search()
    assert executor.calling_threads == {threading.current_thread()}


@pytest.mark.slow
@settings(max_examples=8)
@given(prefix_length=st.integers(0, 30), in_flight=st.integers(1, 9), seed=st.integers(0, 99))
def test_resume_from_any_prefix_reproduces_trials(prefix_length, in_flight, seed):
    options = {"trial_count": 30, "in_flight": in_flight, "seed": seed}
    expected = run_synthetic_search(**options)

    assert run_synthetic_search(expected[:prefix_length], **options) == expected


def test_resume_after_optuna_history_truncation_reproduces_trials(monkeypatch):
    monkeypatch.setattr("optenh.search.optuna_study.HISTORY_WINDOW", 6)
    expected = run_synthetic_search(sampler="tpe")

    assert run_synthetic_search(expected[:27], sampler="tpe") == expected
    assert compute_best_improvement(expected) > 0.15


@pytest.mark.parametrize(
    "sampler",
    ["auto", "tpe", pytest.param("cmaes", marks=pytest.mark.slow), "nsga2", "qmc", "random"],
)
def test_resume_reproduces_trials_with_each_sampler(sampler):
    # With screening, the default sampler's last trial depends on the trial count.
    options = {
        "sampler": sampler,
        "dimensions": MIXED_DIMENSIONS,
        "uses_screening": sampler != "auto",
    }
    expected = run_synthetic_search(**options)
    shorter_search = run_synthetic_search(trial_count=17, **options)

    assert len({str(trial.params) for trial in expected}) > 25
    for recorded_trials in (expected[:1], expected[:19], shorter_search):
        assert run_synthetic_search(recorded_trials, **options) == expected


@pytest.mark.neural
@pytest.mark.slow
def test_gp_sampler_improves_on_baseline_and_resumes():
    options = {"sampler": "gp", "trial_count": 20, "in_flight": 1}
    trials = run_synthetic_search(**options)

    assert compute_best_improvement(trials) > 0.25
    assert run_synthetic_search(trials[:15], **options) == trials


def test_resume_keeps_recorded_trials_that_sampler_does_not_reproduce():
    recorded_trials = run_synthetic_search(seed=1, trial_count=20)

    trials = run_synthetic_search(recorded_trials)

    assert trials[:20] == recorded_trials
    assert [trial.number for trial in trials] == list(range(TRIAL_COUNT))
    assert compute_best_improvement(trials) > 0.26


def test_expired_deadline_runs_only_trial_0_and_keeps_recorded_trials():
    trials = run_synthetic_search(trial_count=9)

    assert run_synthetic_search(deadline_s=0) == trials[:1]
    assert run_synthetic_search(trials, deadline_s=0) == trials


def test_deadline_lets_trials_in_flight_finish(monkeypatch):
    expected = run_synthetic_search(uses_screening=False)
    monkeypatch.setattr("optenh.search.optimizer.time", SimpleNamespace(monotonic=count().__next__))

    # The clock advances by 1 for each trial that is asked.
    assert run_synthetic_search(deadline_s=10, uses_screening=False) == expected[:11]


@pytest.mark.parametrize("limit", [{"trial_count": 33}, {"deadline_s": 32}], ids=str)
def test_screened_search_ends_by_verifying_its_center(monkeypatch, limit):
    monkeypatch.setattr("optenh.search.optimizer.time", SimpleNamespace(monotonic=count().__next__))

    trials = run_synthetic_search(problem=UNCONSTRAINED_PROBLEM, **limit)

    assert len(trials) < TRIAL_COUNT and select_best_trial(trials) is trials[-1]
    assert compute_best_improvement(trials) > compute_best_improvement(trials[:-1])


@pytest.mark.parametrize("sampler", ["auto", "random"])
def test_warm_start_is_trial_1(sampler):
    params = create_space().default_params | {X_NAME: 0.55, Y_NAME: 0.5}

    trials = run_synthetic_search(warm_start_params=params, trial_count=3, sampler=sampler)

    assert trials[1].params == params and trials[1].is_feasible


def test_trial_that_fails_on_one_scene_has_no_means():
    executor = FakeExecutor(should_fail=lambda x, scene_index: x > 0.5 and scene_index == 0)

    trials = run_synthetic_search(executor=executor)

    failed_trials = [trial for trial in trials if trial.state == TrialState.FAILED]
    assert len(trials) == TRIAL_COUNT
    assert {trial.reason for trial in failed_trials} == {"tuning scene 0: injected error"}
    assert not any(trial.means or trial.is_feasible for trial in failed_trials)
    assert select_best_trial(trials).params[X_NAME] <= 0.5


@pytest.mark.parametrize(
    ("worker_error_type", "expected_type"),
    [(WorkerError, StudyError), (WorkerInputError, InputError)],
)
def test_search_raises_if_baseline_fails(worker_error_type, expected_type):
    executor = FakeExecutor(lambda x, scene_index: scene_index == 3, worker_error_type)

    with pytest.raises(expected_type, match="default parameters on tuning scene 3: injected error"):
        run_synthetic_search(executor=executor)


def test_search_raises_after_consecutive_failures():
    executor = FakeExecutor(should_fail=lambda x, scene_index: x != 0.4)

    with pytest.raises(StudyError, match=r"30 trials in a row failed.*injected error"):
        run_synthetic_search(executor=executor)
