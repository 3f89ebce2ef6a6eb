import pytest

from optenh.hearing import Audiogram


def test_threshold_interpolation_is_linear_in_log_frequency_and_constant_outside_range():
    audiogram = Audiogram(frequencies=[500, 1000, 4000], left=[10, 20.5, 60], right=[15, 30, 70])
    _, right_ear = audiogram.ears

    thresholds_db = right_ear.interpolate_thresholds([100, 2000, 8000])

    # 2000 Hz is the geometric mean of 1000 and 4000 Hz, so its threshold is (30 + 70) / 2.
    assert list(thresholds_db) == pytest.approx([15, 50, 70])
