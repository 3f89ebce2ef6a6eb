"""Confidence intervals for clustered, skewed data, by the leave-one-cluster-out jackknife.

The jackknife variance (CR3) with Student's t on the cluster count holds with few clusters, where
the cluster bootstrap is too narrow (MacKinnon, Nielsen and Webb, J. Applied Econometrics, 2023).
Each side is widened by the skewness term of the t statistic's Cornish-Fisher expansion (Johnson,
JASA, 1978). Nothing is random, so equal input gives an equal interval.

Every study imports this module, so it must not import pandas or `scipy.stats`, which load slowly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from optenh.stats.clusters import SCENES, Clusters

CONFIDENCE = 0.95
# A few clusters rarely include the long tail of their population, so their skewness understates
# it. Each side of an interval therefore allows for at least this skewness.
MIN_SKEWNESS = 1.0
# A replicate with a smaller product of standardised variances has no defined correlation.
MIN_VARIANCE_PRODUCT = 1e-9
MIN_STANDARD_ERROR = 1e-9  # Anything smaller is rounding error.
# A factor limits an interval if its clusters widen the interval by more than this ratio.
LIMITING_WIDTH_RATIO = 1.25


class Interval(NamedTuple):
    """The bounds of a confidence interval. Both are NaN if it is undefined."""

    low: float
    high: float

    def map_bounds(self, function: Callable[[np.ndarray], np.ndarray]) -> Interval:
        """Return the bounds after a non-decreasing, elementwise `function`."""
        low, high = function(np.array(self))
        return Interval(float(low), float(high))


@dataclass(frozen=True)
class Jackknife:
    """A statistic, and its value without each cluster in turn.

    In the constructors, every array has the shape (rows,), and `clusters` has each row's label.

    Attributes:
        estimate: The statistic of all rows.
        replicates: Shape (clusters,); NaN where the statistic is undefined.
        sizes: The weight of each cluster, such as its row count, shape (clusters,).
    """

    estimate: float
    replicates: np.ndarray
    sizes: np.ndarray

    @classmethod
    def from_ratio(
        cls, numerator: np.ndarray, denominator: np.ndarray, clusters: np.ndarray
    ) -> Self:
        """Return the jackknife of `sum(numerator) / sum(denominator)`."""
        numerators, denominators = _compute_leave_out_sums([numerator, denominator], clusters)
        ratios = numerators / np.where(denominators > 0, denominators, np.nan)
        return cls(float(ratios[0]), ratios[1:], denominators[0] - denominators[1:])

    @classmethod
    def from_mean(cls, values: np.ndarray, clusters: np.ndarray) -> Self:
        """Return the jackknife of the mean of `values`."""
        return cls.from_ratio(values, np.ones(len(values)), clusters)

    @classmethod
    def from_pearson(cls, x: np.ndarray, y: np.ndarray, clusters: np.ndarray) -> Self:
        """Return the jackknife of the Pearson correlation of `x` and `y`."""
        x = _standardize_values(x)
        y = _standardize_values(y)
        n, sum_x, sum_y, sum_xx, sum_yy, sum_xy = _compute_leave_out_sums(
            [np.ones(len(x)), x, y, x * x, y * y, x * y], clusters
        )
        variance_product = (n * sum_xx - sum_x**2) * (n * sum_yy - sum_y**2)
        is_defined = variance_product > MIN_VARIANCE_PRODUCT * n**4
        covariance = n * sum_xy - sum_x * sum_y
        correlations = covariance / np.sqrt(np.where(is_defined, variance_product, np.nan))
        return cls(float(correlations[0]), correlations[1:], n[0] - n[1:])

    def map_statistic(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return the jackknife of an elementwise `function` of the statistic."""
        values = function(np.append(self.estimate, self.replicates))
        return replace(self, estimate=float(values[0]), replicates=values[1:])

    def compute_difference(self, other: Jackknife) -> Self:
        """Return the jackknife of the difference from a statistic of the same clusters."""
        return replace(
            self,
            estimate=self.estimate - other.estimate,
            replicates=self.replicates - other.replicates,
        )

    @property
    def degrees_of_freedom(self) -> float:
        """Kish's effective cluster count less 1, since unequal clusters carry less information."""
        return max(float(self.sizes.sum() ** 2 / (self.sizes @ self.sizes)) - 1, 1)

    @property
    def standard_error(self) -> float:
        """The standard error of `estimate`; NaN with fewer than two defined replicates."""
        influences = self._get_influences()
        count = len(influences)
        return float(np.sqrt((count - 1) * np.mean(influences**2))) if count > 1 else np.nan

    def compute_half_widths(self, confidence: float = CONFIDENCE) -> np.ndarray:
        """Return the distances from `estimate` to the lower and the upper bound, shape (2,)."""
        standard_error = self.standard_error
        if not standard_error > 0:
            return np.full(2, standard_error)
        influences = self._get_influences()
        skewness = np.mean(influences**3) / np.mean(influences**2) ** 1.5
        critical_values = [
            compute_critical_value(self.degrees_of_freedom, confidence, side_skewness)
            for side_skewness in (-skewness, skewness)
        ]
        return standard_error * np.array(critical_values)

    def compute_interval(self, confidence: float = CONFIDENCE) -> Interval:
        """Return the two-sided interval; NaN with only one cluster."""
        return _create_interval(self.estimate, self.compute_half_widths(confidence))

    def compute_p_value(self) -> float:
        """Return the two-sided p-value of a t-test against 0; NaN for a constant statistic."""
        if not self.standard_error > MIN_STANDARD_ERROR:
            return np.nan
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.estimate) / self.standard_error))

    def _get_influences(self) -> np.ndarray:
        influences = self.estimate - self.replicates
        return influences[np.isfinite(influences)]


# Takes each scene's cluster index, shape (scenes,).
type JackknifeFactory = Callable[[np.ndarray], Jackknife]


def compute_critical_value(
    degrees_of_freedom: float, confidence: float = CONFIDENCE, skewness: float = 0
) -> float:
    """Return the distance from an estimate to one bound of its interval, in standard errors.

    Args:
        degrees_of_freedom: The effective cluster count less 1.
        confidence: The two-sided confidence level.
        skewness: Of the clusters; positive if their long tail is on the side of this bound.
    """
    probability = (1 + confidence) / 2
    z = ndtri(probability)
    expansion = max(skewness, MIN_SKEWNESS) * (2 * z**2 + 1) / (6 * np.sqrt(degrees_of_freedom + 1))
    return float(stdtrit(degrees_of_freedom, probability) * (1 + expansion / z))


def compute_crossed_interval(
    create_jackknife: JackknifeFactory, clusters: Clusters, confidence: float = CONFIDENCE
) -> Interval:
    """Return the interval of a statistic for the population that `clusters` describes.

    The squared half-width is that of independent scenes, plus the excess of each crossed factor
    over it. Each term has its own degrees of freedom, and no excess is negative, so the interval is
    at least as wide as that of any one factor.

    Args:
        create_jackknife: Returns the statistic's jackknife for one factor.
        clusters: The scenes' factors.
        confidence: The two-sided confidence level.
    """
    jackknives = _create_jackknives(create_jackknife, clusters)
    squares = {name: each.compute_half_widths(confidence) ** 2 for name, each in jackknives.items()}
    excess = sum(np.maximum(square - squares[SCENES], 0) for square in squares.values())
    return _create_interval(jackknives[SCENES].estimate, np.sqrt(squares[SCENES] + excess))


def compute_mean_interval(
    values: np.ndarray, clusters: Clusters | None = None, confidence: float = CONFIDENCE
) -> Interval:
    """Return the interval of the mean; NaN for one value, or if any is NaN.

    Args:
        values: One value for each scene, such as a paired difference, shape (scenes,).
        clusters: The scenes' factors. By default, the scenes are independent.
        confidence: The two-sided confidence level.
    """
    clusters = clusters or Clusters.from_metadata([{}] * len(values))
    return compute_crossed_interval(partial(Jackknife.from_mean, values), clusters, confidence)


def find_limiting_factor(values: np.ndarray, clusters: Clusters) -> str:
    """Return the factor whose cluster count limits the precision of the mean, or `SCENES`."""
    jackknives = _create_jackknives(partial(Jackknife.from_mean, values), clusters)
    widths = {name: each.compute_half_widths().sum() for name, each in jackknives.items()}
    widths[SCENES] *= LIMITING_WIDTH_RATIO
    return max(widths, key=lambda name: widths[name])


def _create_jackknives(
    create_jackknife: JackknifeFactory, clusters: Clusters
) -> dict[str, Jackknife]:
    factors = {SCENES: np.arange(clusters.scene_count)} | clusters.get_outer_factors()
    return {name: create_jackknife(indices) for name, indices in factors.items()}


def _create_interval(estimate: float, half_widths: np.ndarray) -> Interval:
    return Interval(float(estimate - half_widths[0]), float(estimate + half_widths[1]))


def _compute_leave_out_sums(columns: list[np.ndarray], clusters: np.ndarray) -> np.ndarray:
    """Return each column's total, then its sum without each cluster: (columns, 1 + clusters)."""
    _, indices = np.unique(clusters, return_inverse=True)
    cluster_sums = np.array([np.bincount(indices, weights=column) for column in columns], float)
    totals = cluster_sums.sum(axis=1, keepdims=True)
    return np.hstack([totals, totals - cluster_sums])


def _standardize_values(values: np.ndarray) -> np.ndarray:
    if len(values) == 0:
        return values
    return (values - values.mean()) / (values.std() or 1)
