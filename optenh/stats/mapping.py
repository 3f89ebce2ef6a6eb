"""Least-squares mappings from a measure's scores to ratings.

Every mapping is non-decreasing, so a measure that correlates negatively gets no credit. Each fit
takes finite `scores` and `ratings` of shape (files,).
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import least_squares, nnls
from scipy.special import expit

CUBIC_GRID_SIZE = 401
STANDARD_RATING_SCALES = ((0, 1), (1, 5), (0, 10), (0, 100))


class FittedMapping(NamedTuple):
    """A function from scores to predicted ratings, and its fitted parameters."""

    apply: Callable[[np.ndarray], np.ndarray]
    parameters: tuple[float, ...]


type MappingFitter = Callable[[np.ndarray, np.ndarray], FittedMapping]
type MappingName = Literal["cubic", "logistic"]


def fit_linear(scores: np.ndarray, ratings: np.ndarray) -> FittedMapping:
    """Fit a line with a non-negative slope. The parameters are (slope, offset)."""
    slope = 0
    if np.ptp(scores):
        centered_scores = scores - scores.mean()
        slope = max(centered_scores @ ratings / (centered_scores @ centered_scores), 0)
    offset = ratings.mean() - slope * scores.mean()
    return FittedMapping(lambda new_scores: offset + slope * new_scores, (slope, offset))


def fit_cubic(scores: np.ndarray, ratings: np.ndarray) -> FittedMapping:
    """Fit a cubic that is non-decreasing over the range of `scores` (ITU-T P.1401).

    The scores are scaled to t in [0, 1]. A quadratic is non-negative there if and only if it is a
    non-negative combination of t(1 - t) and squares (t - s)². The derivative of the cubic is
    fitted as such a combination, with s on a grid, by non-negative least squares.

    The parameters are the coefficients of 1, t, t² and t³.
    """

    def compute_powers(new_scores: np.ndarray) -> np.ndarray:
        return ((new_scores - scores.min()) / np.ptp(scores))[:, None] ** np.arange(1, 4)

    s = np.linspace(0, 1, CUBIC_GRID_SIZE)
    # Each column has the coefficients of t, t² and t³ in the integral of one basis function.
    basis_integrals = np.column_stack([[0, 1 / 2, -1 / 3], [s**2, -s, np.full(len(s), 1 / 3)]])
    powers = compute_powers(scores)
    q, r = np.linalg.qr(powers - powers.mean(axis=0))
    basis_weights, _ = nnls(r @ basis_integrals, q.T @ (ratings - ratings.mean()))
    coefficients = basis_integrals @ basis_weights
    offset = ratings.mean() - powers.mean(axis=0) @ coefficients
    return FittedMapping(
        lambda new_scores: offset + compute_powers(new_scores) @ coefficients,
        (offset, *coefficients),
    )


def fit_logistic(scores: np.ndarray, ratings: np.ndarray) -> FittedMapping:
    """Fit a logistic function whose asymptotes are the bounds of the rating scale.

    The parameters are (midpoint, slope), in the unit of `scores` and its inverse. Constant scores
    give the constant mapping of `fit_linear`.
    """
    if not np.ptp(scores):
        return fit_linear(scores, ratings)
    low, high = _infer_scale_bounds(ratings)
    standardized_scores = (scores - scores.mean()) / scores.std()
    unit_ratings = (ratings - low) / (high - low)

    def compute_residuals(coefficients: np.ndarray) -> np.ndarray:
        return expit(coefficients[0] + coefficients[1] * standardized_scores) - unit_ratings

    solution = least_squares(compute_residuals, [0, 1], bounds=([-np.inf, 0], np.inf))
    intercept, standardized_slope = solution.x
    slope = standardized_slope / scores.std()
    midpoint = scores.mean() - intercept / slope
    return FittedMapping(
        lambda new_scores: low + (high - low) * expit(slope * (new_scores - midpoint)),
        (midpoint, slope),
    )


def _infer_scale_bounds(ratings: np.ndarray) -> tuple[float, float]:
    """Return the first standard scale that contains all `ratings`, or else their range."""
    for low, high in STANDARD_RATING_SCALES:
        if low <= ratings.min() and ratings.max() <= high:
            return low, high
    return ratings.min(), ratings.max()


MAPPING_FITTERS: dict[MappingName, MappingFitter] = {"cubic": fit_cubic, "logistic": fit_logistic}
