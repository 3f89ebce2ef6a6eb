"""Correlation coefficients, their confidence intervals, and tests of their differences.

The arguments `x` and `y` are paired observations of shape (n,).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from optenh.stats.intervals import CONFIDENCE, Interval

TAIL_PROBABILITY = (1 - CONFIDENCE) / 2
MIN_RELATIVE_RANGE = 1e-12  # A smaller range is rounding error, so the variable is constant.
MAX_ABSOLUTE_CORRELATION = 1 - 1e-12  # Keeps Fisher's z finite.
MIN_WILLIAMS_DENOMINATOR = 1e-14


class WilliamsResult(NamedTuple):
    """The t statistic of Williams's test and its two-sided p-value."""

    t_statistic: float
    p_value: float


def is_correlation_defined(x: np.ndarray, y: np.ndarray) -> bool:
    """Return whether there are at least three observations and neither variable is constant."""
    return len(x) > 2 and all(
        np.ptp(values) > MIN_RELATIVE_RANGE * np.abs(values).max() for values in (x, y)
    )


def compute_pearson(x: np.ndarray, y: np.ndarray) -> float:
    """Return Pearson's correlation coefficient."""
    if not is_correlation_defined(x, y):
        return np.nan
    return float(np.corrcoef(x, y)[0, 1])


def compute_spearman(x: np.ndarray, y: np.ndarray) -> float:
    """Return Spearman's rank correlation coefficient. Ties get their average rank."""
    if not is_correlation_defined(x, y):
        return np.nan
    return compute_pearson(stats.rankdata(x), stats.rankdata(y))


def compute_kendall(x: np.ndarray, y: np.ndarray) -> float:
    """Return Kendall's tau-b."""
    if not is_correlation_defined(x, y):
        return np.nan
    return float(stats.kendalltau(x, y, method="asymptotic").statistic)


def compute_scaled_rmse(x: np.ndarray, y: np.ndarray) -> float:
    """Return the RMSE between `x` and `y` after min-max scaling each to [0, 1]."""
    if not is_correlation_defined(x, y):
        return np.nan
    scaled_x = (x - x.min()) / np.ptp(x)
    scaled_y = (y - y.min()) / np.ptp(y)
    return float(np.sqrt(np.mean((scaled_x - scaled_y) ** 2)))


def compute_noise_ceiling(means: np.ndarray, stds: np.ndarray, vote_counts: np.ndarray) -> float:
    """Return the Pearson correlation that a perfect measure would have with noisy mean ratings.

    Args:
        means: The mean rating of each file, shape (files,).
        stds: The standard deviation of each file's votes, or NaN if unknown, shape (files,).
        vote_counts: The number of votes for each file, shape (files,).
    """
    error_variances = (stds**2 / vote_counts)[np.isfinite(stds)]
    if len(error_variances) == 0 or not is_correlation_defined(means, means):
        return np.nan
    error_variance = error_variances.mean()
    total_variance = means.var(ddof=1)
    if error_variance >= total_variance:
        return np.nan
    return float(np.sqrt(1 - error_variance / total_variance))


def compute_fisher_z(correlation: ArrayLike) -> np.ndarray:
    """Return Fisher's variance-stabilising transform of correlation coefficients."""
    return np.arctanh(np.clip(correlation, -MAX_ABSOLUTE_CORRELATION, MAX_ABSOLUTE_CORRELATION))


def compute_fisher_interval(correlation: float, sample_size: int) -> Interval:
    """Return the 95 % interval of a Pearson correlation, assuming independent observations."""
    if sample_size <= 3:
        return Interval(np.nan, np.nan)
    z = compute_fisher_z(correlation)
    half_width = -stats.norm.ppf(TAIL_PROBABILITY) / np.sqrt(sample_size - 3)
    return Interval(float(np.tanh(z - half_width)), float(np.tanh(z + half_width)))


def compute_log_rms(mean_square: np.ndarray) -> np.ndarray:
    """Return the logarithm of an RMS, on which scale its interval can't reach below 0."""
    return np.log(np.maximum(mean_square, np.finfo(float).tiny)) / 2


def compute_rmse_interval(rmse: float, degrees_of_freedom: int) -> Interval:
    """Return the 95 % chi-squared interval of an RMSE (ITU-T P.1401)."""
    quantiles = stats.chi2.ppf([1 - TAIL_PROBABILITY, TAIL_PROBABILITY], degrees_of_freedom)
    low, high = rmse * np.sqrt(degrees_of_freedom / quantiles)
    return Interval(float(low), float(high))


def run_williams_test(r1: float, r2: float, r12: float, n: int) -> WilliamsResult:
    """Test whether two measures correlate equally with the same ratings (Williams, 1959).

    Args:
        r1: The correlation of the first measure with the ratings.
        r2: The correlation of the second measure with the ratings.
        r12: The correlation between the two measures.
        n: The number of observations, which the test assumes to be independent.
    """
    if n <= 3:
        return WilliamsResult(np.nan, np.nan)
    determinant = 1 - r1**2 - r2**2 - r12**2 + 2 * r1 * r2 * r12
    denominator = 2 * determinant * (n - 1) / (n - 3) + ((r1 + r2) / 2) ** 2 * (1 - r12) ** 3
    if np.isnan(denominator) or denominator <= MIN_WILLIAMS_DENOMINATOR:
        return WilliamsResult(np.nan, np.nan)
    t_statistic = (r1 - r2) * np.sqrt((n - 1) * (1 + r12) / denominator)
    return WilliamsResult(float(t_statistic), float(2 * stats.t.sf(abs(t_statistic), n - 3)))


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Correct p-values for multiple comparisons (Holm, 1979). A NaN does not count as a test."""
    test_count = np.isfinite(p_values).sum()
    order = np.argsort(p_values)[:test_count]
    scaled = p_values[order] * np.arange(test_count, 0, -1)
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected
