from types import SimpleNamespace

import numpy as np
import pytest

from optenh.analysis.gains import GainEstimator
from optenh.evaluation.scene_sets import SceneSet
from optenh.measures.pooling import WeightedScore
from optenh.measures.registry import MEASURES


def create_estimator(measure_name, talkers, exported_scores):
    scenes = [SimpleNamespace(get_metadata={"talker": talker}.copy) for talker in talkers]
    return GainEstimator(
        [MEASURES[measure_name]],
        scene_sets={measure_name: SceneSet("study", scenes)},
        exported_scores={measure_name: exported_scores},
        weighted_scores={measure_name: exported_scores},
    )


def test_interval_covers_the_true_gain_when_scenes_share_talkers():
    talker_indices = np.arange(24) % 6
    estimator = create_estimator("pesq", [f"talker {i}" for i in talker_indices], [0.0] * 24)
    rng = np.random.default_rng(0)
    covered_count = 0

    for _ in range(300):
        scores = -1 + rng.normal(size=6)[talker_indices] + 0.3 * rng.normal(size=24)
        gain = estimator.create_point(0, {"pesq": scores}).gains["pesq"]
        covered_count += gain.gain_low <= -1 <= gain.gain_high

    assert covered_count >= 0.95 * 300


def test_gain_in_a_minimised_ratio_is_pooled_and_positive_for_fewer_errors():
    estimator = create_estimator("wer", "ab", [WeightedScore(0.5, 2), WeightedScore(0.5, 8)])

    point = estimator.create_point(0, {"wer": [0.0, 0.5]})

    assert point.gains["wer"].gain == pytest.approx(1 / 10)  # One error less in ten words.
