import numpy as np

from optenh.measures.registry import MEASURES
from optenh.study.examples import find_worst_scenes

# Lower LLR is better.
SCORES = {
    "unprocessed": {"llr": np.array([2.0, 0.5, 2.0, 2.0, 3.0])},
    "defaults": {"llr": np.array([1.1, 1.2, 0.8, 1.5, 1.0])},
    "tuned": {"llr": np.array([1.0, 1.0, 1.0, 1.0, 1.0])},
}


def test_worst_scenes_lose_most_to_either_baseline():
    assert find_worst_scenes(SCORES, "tuned", [MEASURES["llr"]]) == [1, 2, 4]


def test_worst_scenes_of_exported_defaults_are_relative_to_no_processing():
    assert find_worst_scenes(SCORES, "defaults", [MEASURES["llr"]]) == [1, 3, 0]
