"""NAL-R, the linear hearing-aid prescription of Byrne and Dillon (Ear and Hearing, 1986)."""

from functools import lru_cache

import numpy as np

from optenh.audio import Signal
from optenh.hearing.audiogram import Ear
from optenh.hearing.listener import Listener

PRESCRIPTION_FREQUENCIES_HZ = np.array([250, 500, 1000, 2000, 4000, 6000])
CORRECTIONS_DB = np.array([-17, -8, 1, -1, -2, -2])
FILTER_DELAY_S = 70 / 24_000  # The filter has 141 taps at the ear model's sample rate.


def compute_gains_db(
    ear: Ear, frequencies_hz: np.ndarray = PRESCRIPTION_FREQUENCIES_HZ
) -> np.ndarray:
    """Return the prescribed gain in dB at `frequencies_hz`. It is 0 for an ear with no loss."""
    thresholds_db = ear.interpolate_thresholds(PRESCRIPTION_FREQUENCIES_HZ)
    if thresholds_db.max() <= 0:
        return np.zeros(np.shape(frequencies_hz))
    threshold_sum_db = thresholds_db[1:4].sum()  # At 500, 1000 and 2000 Hz.
    if threshold_sum_db <= 180:
        overall_gain_db = 0.05 * threshold_sum_db
    else:
        overall_gain_db = 9 + 0.116 * (threshold_sum_db - 180)
    gains_db = (overall_gain_db + 0.31 * thresholds_db + CORRECTIONS_DB).clip(0)
    return np.interp(frequencies_hz, PRESCRIPTION_FREQUENCIES_HZ, gains_db)


@lru_cache(maxsize=256)
def design_filter(ear: Ear, fs: int) -> np.ndarray:
    """Return the taps of a linear-phase FIR filter with the prescribed gains, for `fs` in Hz."""
    from scipy.signal import firwin2

    tap_count = 2 * round(FILTER_DELAY_S * fs) + 1
    normalized_frequencies = np.linspace(0, 1, tap_count)
    gains_db = compute_gains_db(ear, normalized_frequencies * fs / 2)
    # The published HASQI uses MATLAB's fir2, which assigns each gain to the two grid points just
    # below its frequency. Without that small shift, HASQI differs by up to 0.02.
    grid_size = 2 ** int(np.ceil(np.log2(3 * tap_count))) + 1
    grid_indices = np.add.outer((normalized_frequencies * grid_size).astype(int), [-1, 0]).ravel()
    grid_gains = np.interp(range(grid_size), grid_indices, 10 ** (gains_db.repeat(2) / 20))
    return firwin2(tap_count, np.linspace(0, 1, grid_size), grid_gains, nfreqs=grid_size)


def apply_prescription(signal: Signal, fs: int, listener: Listener) -> Signal:
    """Filter `signal`, shape (samples, channels), with each ear's prescription.

    Returns:
        Shape (samples, ears), without the filter's delay. There is one column for each entry of
        `listener.assign_channels(signal)`.
    """
    from scipy.signal import oaconvolve

    outputs = [
        oaconvolve(signal[:, channel], design_filter(ear, fs), "same")
        for ear, channel in listener.assign_channels(signal)
    ]
    return np.stack(outputs, axis=1)
