import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optenh.plots.axes import MAX_TICK_COUNT, Axis


@given(st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 6)) | st.just(np.nan), max_size=5))
def test_linear_scale_contains_the_data_and_has_distinct_ticks(values):
    scale = Axis().create_scale(np.array(values), is_vertical=False)

    fractions = scale.to_fractions([value for value in values if not np.isnan(value)])
    assert ((fractions > 0) & (fractions < 1)).all()
    assert 2 <= len(set(scale.ticks.values())) == len(scale.ticks) <= MAX_TICK_COUNT + 1


@pytest.mark.parametrize(
    ("limits", "expected_labels"),
    [
        ((1, 20), ["1", "2", "5", "10", "20"]),
        ((0.01, 100), ["0.01", "0.1", "1", "10", "100"]),
        ((21, 29), ["22", "24", "26", "28"]),
    ],
)
def test_log_scale_has_round_ticks(limits, expected_labels):
    scale = Axis(is_log=True, limits=limits).create_scale(np.array([]), is_vertical=False)

    assert list(scale.ticks.values()) == expected_labels
    assert scale.to_fractions([np.sqrt(np.prod(limits)), np.inf]) == pytest.approx([0.5, 1])
