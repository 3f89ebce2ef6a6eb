import pytest

from optenh.measures import parse_measure_config
from optenh.measures.pooling import WeightedScore, compute_pooled_mean


def create_composite(**weights):
    return parse_measure_config({"weights": weights, "offset": 1}).measure


def test_wer_term_is_pooled_over_words():
    weighted_sum = create_composite(stoi=2, wer=-4).weighted_sum
    word_error_rates = [WeightedScore(1 / 2, 2), WeightedScore(2 / 18, 18)]

    scores = [weighted_sum.combine_scores([0.75, rate]) for rate in word_error_rates]

    # 1 error in 2 words and 2 errors in 18 words are 3 errors in 20 words.
    assert compute_pooled_mean(scores) == pytest.approx(1 + 2 * 0.75 - 4 * 3 / 20)


def test_binaural_composite_names_its_components():
    assert create_composite(mbstoi=1, distill_mos=1).component_names == ["mbstoi", "distill_mos"]
