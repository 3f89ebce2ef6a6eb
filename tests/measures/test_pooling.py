import json
import pickle
from statistics import fmean

import numpy as np
import pytest

from optenh.measures.pooling import (
    WeightedScore,
    attach_weights,
    average_scores,
    compute_pooled_mean,
    extract_weights,
    linearize_scores,
)
from optenh.stats.intervals import Jackknife

# 1 error in 2 words and 2 errors in 18 words are 3 errors in 20 words.
SCORES = [WeightedScore(1 / 2, 2), WeightedScore(2 / 18, 18)]


def test_pooled_mean_is_total_errors_over_total_words():
    assert compute_pooled_mean(SCORES) == pytest.approx(3 / 20)


def test_pooled_mean_of_plain_scores_equals_fmean():
    scores = np.random.default_rng(0).normal(size=50).tolist()

    assert compute_pooled_mean(scores) == fmean(scores)


def test_average_over_ears_has_the_weight_of_one_ear():
    score = average_scores([WeightedScore(0.2, 10), WeightedScore(0.4, 10)])

    assert (score, score.weight) == (pytest.approx(0.3), 10)


def test_weights_survive_pickle_and_json():
    scores = {"wer": [*SCORES, None], "pesq": [1.0, 2.0, 3.0]}

    stored_scores, stored_weights = json.loads(json.dumps([scores, extract_weights(scores)]))
    restored = attach_weights(stored_scores, stored_weights)

    assert list(stored_weights) == ["wer"]
    assert restored == scores
    assert compute_pooled_mean(restored["wer"][:2]) == pytest.approx(3 / 20)
    assert compute_pooled_mean(pickle.loads(pickle.dumps(SCORES))) == pytest.approx(3 / 20)


def test_linearized_scores_have_mean_and_standard_error_of_the_ratio():
    rng = np.random.default_rng(0)
    word_counts = rng.integers(2, 30, size=200)
    error_counts = rng.binomial(word_counts, 0.3)
    scenes = np.arange(200)
    expected = Jackknife.from_ratio(error_counts, word_counts, scenes)

    values = linearize_scores(error_counts / word_counts, word_counts)
    actual = Jackknife.from_mean(values, scenes)

    assert actual.estimate == pytest.approx(expected.estimate)
    assert actual.standard_error == pytest.approx(expected.standard_error, rel=0.02)
