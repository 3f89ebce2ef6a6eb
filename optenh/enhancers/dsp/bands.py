"""Parameters that vary smoothly over frequency."""

from functools import lru_cache

import numpy as np

from optenh.audio.stft import get_bin_frequencies

BAND_CENTRES_HZ = (250, 1000, 4000)


@lru_cache(maxsize=64)
def interpolate_bands(low: float, high: float, fs: int, bin_count: int) -> np.ndarray:
    """Return a curve, shape (bins,), that is `low` up to 250 Hz, 0 at 1 kHz and `high` from 4 kHz.

    In between, it is linear in the logarithm of the frequency.
    """
    frequencies_hz = np.maximum(get_bin_frequencies(bin_count, fs), 1)
    curve = np.interp(np.log(frequencies_hz), np.log(BAND_CENTRES_HZ), (low, 0, high))
    curve = curve.astype(np.float32)
    curve.flags.writeable = False
    return curve
