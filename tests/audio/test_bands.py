"""Time-varying gains in frequency bands."""

import numpy as np
import pytest

from optenh.audio.bands import convert_db_to_gains, synthesize_with_band_envelopes
from tests.support import FS

CENTERS_HZ = (250, 1000, 16_000)  # The last is above half the sample rate.


def test_decibels_are_converted_to_amplitude_gains():
    np.testing.assert_allclose(convert_db_to_gains(np.array([-40, 0, 20])), [0.01, 1, 10], 1e-6)


@pytest.mark.parametrize(
    ("frequency_hz", "weights"),
    [(100, [1, 0, 0]), (500, [0.5, 0.5, 0]), (1000, [0, 1, 0]), (2000, [0, 0.75, 0.25])],
)
def test_tone_gets_envelopes_interpolated_over_log_frequency(frequency_hz, weights):
    time_s = np.arange(FS) / FS
    tone = np.sin(2 * np.pi * frequency_hz * time_s)
    envelopes = np.array([time_s, 1 - time_s, time_s**2], np.float32)

    (output,) = synthesize_with_band_envelopes(np.fft.rfft([tone]), FS, FS, CENTERS_HZ, envelopes)

    np.testing.assert_allclose(output, tone * (weights @ envelopes), atol=1e-5)
