import numpy as np
from pytest import approx

from optenh.comparison.estimates import MeasureScores
from optenh.measures import MEASURES
from optenh.measures.pooling import WeightedScore


def test_word_error_rate_is_pooled_and_missing_output_loses_all_its_words():
    word_counts = [2, 8, 10]
    rows = [
        [
            {} if errors is None else {"wer": WeightedScore(errors / words, words)}
            for errors, words in zip(error_counts, word_counts, strict=True)
        ]
        for error_counts in ([2, 2, 1], [0, None, 0])
    ]

    scores = MeasureScores.from_rows(MEASURES["wer"], rows, [{}] * 3)
    baseline, candidate = scores.compute_estimates(np.ones(3, bool))

    assert (baseline.mean, candidate.mean, candidate.gain) == approx((5 / 20, 8 / 20, -3 / 20))


def test_interval_covers_true_gain_with_correlated_files():
    rng = np.random.default_rng(0)
    talkers = np.arange(6).repeat(8)
    labels = [{"talker": f"t{talker}"} for talker in talkers]
    covered_count = 0
    for _ in range(150):
        gains = rng.normal(size=6)[talkers] + rng.normal(scale=0.3, size=48)
        rows = [[{"si_sdr": score} for score in scores] for scores in (np.zeros(48), gains)]
        scores = MeasureScores.from_rows(MEASURES["si_sdr"], rows, labels)
        _, estimate = scores.compute_estimates(np.ones(48, bool))
        covered_count += estimate.gain_low < 0 < estimate.gain_high

    assert covered_count >= 138  # 95 % less two standard errors. Independent files would give 50 %.
