"""The evidence that guards require on the tuning scenes."""

from dataclasses import replace

import numpy as np
import pytest

from optenh.search.guards import GuardCriterion
from optenh.search.pruning import NopPruner
from optenh.search.trial import TrialRecord
from optenh.stats.clusters import Clusters
from optenh.stats.intervals import compute_mean_interval
from tests.search import synthetic_problem
from tests.search.synthetic_problem import (
    CONSTRAINED_PROBLEM,
    PESQ,
    STOI,
    X_NAME,
    run_synthetic_search,
)

TALKERS = np.arange(40) % 5
CONDITIONS = np.arange(40) % 4
SCENES = [
    {"talker": f"talker-{talker}", "condition": f"condition-{condition}"}
    for talker, condition in zip(TALKERS, CONDITIONS, strict=True)
]


def compute_required_gain(measure, gains):
    return GuardCriterion(measure, SCENES).compute_required_gain(gains, np.zeros(len(SCENES)))


def test_tie_in_the_mean_is_no_evidence_if_talkers_differ():
    assert compute_required_gain(PESQ, 0.05 * (TALKERS - 2)) > 0.05


def test_required_gain_lets_verdict_confirm_guard_on_four_test_talkers():
    # A third of the variance is between talkers, and the standard deviation equals the margin.
    rng = np.random.default_rng(0)
    test_talkers = np.arange(48) % 4
    clusters = Clusters.from_metadata([{"talker": f"new-{talker}"} for talker in test_talkers])
    criterion = GuardCriterion(STOI, SCENES, clusters)

    def draw_deviations(talkers):
        talker_effects = rng.normal(0, np.sqrt(1 / 3), talkers.max() + 1)[talkers]
        return STOI.margin * (talker_effects + rng.normal(0, np.sqrt(2 / 3), len(talkers)))

    is_confirmed = []
    for _ in range(200):
        deviations = draw_deviations(TALKERS)
        required_gain = criterion.compute_required_gain(deviations, np.zeros(len(SCENES)))
        # The search stops where the mean on the tuning scenes just reaches the required gain.
        test_gains = required_gain - deviations.mean() + draw_deviations(test_talkers)
        is_confirmed.append(compute_mean_interval(test_gains, clusters).low > -STOI.margin)

    # The design value is 90 %, and 200 draws have a standard error of 2 %.
    assert np.mean(is_confirmed) >= 0.84


def test_tiny_test_split_leaves_a_small_gain_feasible():
    # The interval of two test scenes has a half-width of nine standard deviations.
    clusters = Clusters.from_metadata([{"talker": "new-0"}, {"talker": "new-1"}])
    gains = STOI.margin * (0.2 + 0.4 * (-1.0) ** (np.arange(40) // 20))

    required_gain = GuardCriterion(STOI, SCENES, clusters).compute_required_gain(gains, 0 * gains)

    assert required_gain < gains.mean()


def test_gain_in_other_conditions_does_not_offset_loss_in_one():
    gains = np.where(CONDITIONS == 0, -0.2, 0.2)

    # The losing condition must rise to a quarter of the margin below the baseline.
    assert compute_required_gain(PESQ, gains) == pytest.approx(gains.mean() + 0.2 - 0.025)


def test_neutral_guard_requires_no_gain():
    assert compute_required_gain(STOI, np.random.default_rng(0).normal(0, 0.002, 40)) == 0


@pytest.fixture
def talker_dependent_guard(monkeypatch):
    """STOI's mean gain is positive for x from 0.4 to 0.6, but one talker loses as x grows."""
    compute_scores = synthetic_problem.compute_scores

    def add_talker_effect(params, scene_index):
        scores = compute_scores(params, scene_index)
        scores["stoi"] += 0.01 * (params[X_NAME] - 0.4) * [-3, 1, 1, 1][scene_index % 4]
        return scores

    monkeypatch.setattr(synthetic_problem, "compute_scores", add_talker_effect)


@pytest.mark.usefixtures("talker_dependent_guard")
def test_search_stops_short_of_a_tie_in_the_guard():
    trials = run_synthetic_search()

    best_trial = CONSTRAINED_PROBLEM.select_best_trial(trials, trials[0])
    # The tie is at 0.6, and the 90 % lower bound of four talkers allows x up to about 0.53.
    assert 0.5 < best_trial.params[X_NAME] < 0.53
    assert best_trial.compute_improvement(trials[0], PESQ) > 0.15


@pytest.mark.usefixtures("talker_dependent_guard")
def test_constraint_values_agree_with_eligibility():
    baseline, *trials = run_synthetic_search(
        pruner=NopPruner(), trial_count=20, uses_screening=False
    )

    for trial in trials:
        value = CONSTRAINED_PROBLEM.compute_constraint_values(trial, baseline)["stoi"]
        assert (value <= 0) == trial.is_feasible
    assert any(not t.is_feasible and t.compute_improvement(baseline, STOI) > 0 for t in trials)


@pytest.mark.usefixtures("talker_dependent_guard")
def test_recorded_trial_without_required_gains_stays_eligible():
    baseline, *trials = run_synthetic_search(
        pruner=NopPruner(), trial_count=20, uses_screening=False
    )
    tied = next(
        t for t in trials if not t.is_feasible and t.compute_improvement(baseline, STOI) > 0
    )
    line = replace(tied, is_feasible=True, required_gains={}).to_dict()

    trial = TrialRecord.from_dict(line)

    assert "required_gains" not in line
    assert trial.is_feasible and CONSTRAINED_PROBLEM.satisfies_constraints(trial, baseline)
