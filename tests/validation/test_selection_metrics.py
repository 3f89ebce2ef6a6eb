import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from optenh.validation.selection_metrics import GroupSelections

# (score, rating) pairs in which neither variable is constant.
POINTS = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=5, max_size=30).filter(
    lambda points: np.ptp(points, axis=0).all()
)


@given(POINTS)
def test_pair_agreement_equals_rescaled_somers_d(points):
    scores, ratings = np.array(points, float).T

    selections = GroupSelections.from_scores(scores, ratings, groups=np.zeros(len(scores), int))

    expected = (1 + stats.somersd(ratings, scores).statistic) / 2
    assert selections.compute_metrics().pair_agreement == approx(expected)
