import numpy as np
from pytest import approx

from optenh.stats.correlation import apply_holm_correction, compute_pearson, compute_spearman


def test_holm_correction_is_monotonic_and_ignores_nan():
    # Three tests: 3 × 0.01, 2 × 0.03, and 1 × 0.04 raised to the preceding value.
    corrected = apply_holm_correction(np.array([0.01, np.nan, 0.04, 0.03]))

    assert corrected == approx([0.03, np.nan, 0.06, 0.06], nan_ok=True)


def test_pearson_is_nan_for_constant_variable():
    assert np.isnan(compute_pearson(np.full(5, 0.1), np.arange(5.0)))


def test_spearman_is_nan_for_two_observations():
    assert np.isnan(compute_spearman(np.arange(2.0), np.arange(2.0)))
