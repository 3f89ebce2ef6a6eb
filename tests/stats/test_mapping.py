import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from optenh.stats.mapping import fit_cubic, fit_linear

# (score, rating) pairs in which neither variable is constant.
POINTS = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=5, max_size=30).filter(
    lambda points: np.ptp(points, axis=0).all()
)


def test_cubic_matches_constrained_solution_for_non_monotonic_ratings():
    # The expected values are from ratings/STATISTICS.md in the reference data.
    scores = np.arange(1.0, 7)
    ratings = np.array([1, 3, 2.6, 2.4, 3, 5])

    predictions = fit_cubic(scores, ratings).apply(scores)

    assert predictions == approx([1.132, 2.368, 2.646, 2.687, 3.215, 4.953], abs=5e-3)
    assert np.sqrt(np.sum((predictions - ratings) ** 2) / 2) == approx(0.524, abs=5e-3)


@given(POINTS)
def test_cubic_is_non_decreasing(points):
    scores, ratings = np.array(points, float).T

    curve = fit_cubic(scores, ratings).apply(np.linspace(scores.min(), scores.max(), 200))

    assert np.diff(curve).min() > -1e-9


@given(POINTS)
def test_cubic_fits_at_least_as_well_as_line(points):
    scores, ratings = np.array(points, float).T

    cubic_errors = fit_cubic(scores, ratings).apply(scores) - ratings
    linear_errors = fit_linear(scores, ratings).apply(scores) - ratings

    assert np.sum(cubic_errors**2) <= np.sum(linear_errors**2) + 1e-9
