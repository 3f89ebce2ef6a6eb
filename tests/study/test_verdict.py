"""The paired comparison of systems, and the superiority and non-inferiority tests."""

import re

import numpy as np
import pytest

from optenh.measures import MEASURES
from optenh.stats.clusters import Clusters
from optenh.study.config import load_study_config
from optenh.study.summary import MeasureComparison, System, Verdict
from optenh.study.verdict import compare_systems, decide_verdict, get_confidence_level

SCENE_COUNT = 24


def compare_pesq(default_scores, tuned_scores, clusters=None):
    scores = {
        System.UNPROCESSED: default_scores,
        System.DEFAULTS: default_scores,
        System.TUNED: tuned_scores,
    }
    clusters = clusters or Clusters.from_metadata([{}] * len(default_scores))
    return compare_systems(MEASURES["pesq"], scores, clusters)


def create_comparisons(**lower_bounds):
    """Return, for each measure, an interval of width 0.04 with the specified lower bound."""
    return {
        name: MeasureComparison(
            unprocessed=0, defaults=0, tuned=0, gain=low + 0.02, gain_low=low, gain_high=low + 0.04
        )
        for name, low in lower_bounds.items()
    }


@pytest.mark.parametrize(("talker_count", "scene_count"), [(4, 48), (4, 200), (20, 200)])
@pytest.mark.parametrize("skewness_sign", [-1, 1])
@pytest.mark.slow
def test_false_tuned_rate_with_clustered_skewed_gains(talker_count, scene_count, skewness_sign):
    rng = np.random.default_rng(0)
    talkers = np.arange(scene_count) % talker_count
    clusters = Clusters.from_metadata([{"talker": f"talker-{index}"} for index in talkers])

    def draw_gains():
        # Both terms have the mean 0 and the skewness 1. Talkers cause a fifth of the variance.
        talker_effects, residuals = rng.gamma(4, size=(2, scene_count)) - 4
        return skewness_sign * (talker_effects[talkers] + 2 * residuals)

    comparisons = [compare_pesq(np.zeros(scene_count), draw_gains(), clusters) for _ in range(1000)]

    assert np.mean([comparison.gain_low > 0 for comparison in comparisons]) <= 0.035


def test_objectives_share_the_error_rate():
    study = load_study_config({"enhancer": "se", "objective": ["pesq", "llr"], "guards": ["stoi"]})

    levels = [get_confidence_level(study.problem, measure) for measure in study.problem.measures]

    assert levels == pytest.approx([0.975, 0.975, 0.95])


@pytest.mark.parametrize(
    ("gains", "phrase"),
    [
        (np.tile([-0.2, 0, 0.1, 0.3], 6), "More talkers"),
        (np.repeat([-0.4, 0.5], 12), "More test scenes"),
        (np.repeat([-0.5, 0.4], 12), "more trials"),
    ],
)
def test_defaults_verdict_says_what_would_help(gains, phrase):
    study = load_study_config({"enhancer": "se", "objective": "pesq", "guards": "none"})
    clusters = Clusters.from_metadata([{"talker": talker} for talker in "abcd" * 6])
    comparison = compare_pesq(np.zeros(SCENE_COUNT), gains, clusters)

    decision = decide_verdict(study, {"pesq": comparison}, SCENE_COUNT)

    assert decision.verdict is Verdict.DEFAULTS
    assert phrase in decision.reason


@pytest.mark.parametrize(
    ("gains", "phrase"),
    [
        (np.tile([-0.2, 0, 0.1, 0.3], 6), "add recordings of other talkers"),
        (np.repeat([-0.4, 0.5], 12), "add rows to the table"),
        (np.repeat([-0.5, 0.4], 12), "more tuning recordings"),
    ],
)
def test_remedy_for_recordings_names_no_simulation_key(gains, phrase):
    study = load_study_config({"enhancer": "se", "objective": "pesq", "guards": "none"})
    clusters = Clusters.from_metadata([{"talker": talker} for talker in "abcd" * 6])
    comparisons = {"pesq": compare_pesq(np.zeros(SCENE_COUNT), gains, clusters)}

    decision = decide_verdict(study, comparisons, SCENE_COUNT, recorded_measure_names=["pesq"])

    assert phrase in decision.reason
    assert not re.search(r"scenes\.\w", decision.reason)


def test_improvements_are_paired_by_scene():
    default_scores = np.array([1.0, 2.0, 4.0])

    comparison = compare_pesq(default_scores, default_scores + 0.25)

    assert comparison.gain_low == pytest.approx(0.25)
    assert comparison.gain_high == pytest.approx(0.25)


def test_missing_score_makes_mean_and_interval_none():
    comparison = compare_pesq(np.array([1.0, 2.0, 4.0]), np.array([np.nan, 3, 4]))

    assert comparison.tuned is None
    assert comparison.gain_low is None


@pytest.mark.parametrize(
    ("objective_low", "pesq_low", "stoi_low", "expected_verdict", "phrase"),
    [
        (0.001, -0.099, -0.0099, Verdict.TUNED, "margin of PESQ (0.1) and STOI (0.01)"),
        (0.0, 0.1, 0.1, Verdict.DEFAULTS, "does not confirm an improvement"),
        (0.3, -0.1, 0.0, Verdict.DEFAULTS, "guard PESQ"),
        (0.3, 0.0, -0.011, Verdict.DEFAULTS, "guard STOI"),
    ],
)
def test_tuned_requires_superior_objective_and_non_inferior_guards(
    objective_low, pesq_low, stoi_low, expected_verdict, phrase
):
    study = load_study_config({"enhancer": "se", "objective": "srmr_norm"})
    comparisons = create_comparisons(srmr_norm=objective_low, pesq=pesq_low, stoi=stoi_low)

    decision = decide_verdict(study, comparisons, SCENE_COUNT)

    assert decision.verdict is expected_verdict
    assert phrase in decision.reason


@pytest.mark.parametrize(
    ("stoi_low", "expected_verdict"), [(-0.005, Verdict.TUNED), (-0.02, Verdict.DEFAULTS)]
)
def test_tuned_requires_other_objectives_to_be_non_inferior(stoi_low, expected_verdict):
    study = load_study_config({"enhancer": "se", "objective": ["pesq", "stoi"]})

    decision = decide_verdict(study, create_comparisons(pesq=0.05, stoi=stoi_low), SCENE_COUNT)

    assert decision.verdict is expected_verdict


def test_reason_names_regression_in_a_reported_measure():
    study = load_study_config({"enhancer": "se", "objective": "srmr_norm", "guards": "none"})
    comparisons = create_comparisons(srmr_norm=0.3, pesq=-0.4, stoi=-0.03)

    decision = decide_verdict(study, comparisons, SCENE_COUNT)

    assert decision.reason.endswith("parameters are worse in PESQ by 0.380.")
