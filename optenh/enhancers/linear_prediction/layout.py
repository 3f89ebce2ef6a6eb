"""The framing and the lags of the prediction filters."""

from typing import NamedTuple

import numpy as np

from optenh._internal.simd import LANES
from optenh.audio.stft import get_bin_frequencies

TRANSITION_BAND_HZ = (1_500, 4_000)  # From the full length to that of the high band.


class FilterLayout(NamedTuple):
    """The settings that determine the shapes of the filters.

    Attributes:
        hop: The frame shift in samples.
        overlap: The frame length in hops.
        delay_frames: The shortest lag of the predictors.
        tap_counts: Number of lags for each group of `LANES` bins.
    """

    hop: int
    overlap: int
    delay_frames: int
    tap_counts: list[int]


def distribute_taps(tap_count: int, high_band_ratio: float, bin_count: int, fs: int) -> list[int]:
    """Return the number of taps for each group of `LANES` bins.

    Reverberation decays faster at high frequencies, so shorter filters suffice there.

    Args:
        tap_count: The number at low frequencies.
        high_band_ratio: The number at high frequencies, relative to `tap_count`.
        bin_count: Number of frequency bins.
        fs: Sample rate in Hz.
    """
    frequencies_hz = get_bin_frequencies(bin_count, fs)[::LANES]
    ratios = np.interp(frequencies_hz, TRANSITION_BAND_HZ, (1, high_band_ratio))
    return [max(round(tap_count * ratio), 1) for ratio in ratios.tolist()]
