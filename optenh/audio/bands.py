"""Gains that vary over time and over log frequency."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from optenh.audio.signals import Signal


def convert_db_to_gains(levels_db: np.ndarray) -> np.ndarray:
    """Return float32 amplitude gains. This is several times faster than a power of ten."""
    return np.exp(np.multiply(levels_db, np.log(10) / 20, dtype=np.float32))


def synthesize_with_band_envelopes(
    spectra: np.ndarray,
    fft_size: int,
    fs: int,
    centers_hz: Sequence[float],
    envelopes: np.ndarray,
) -> Signal:
    """Return the inverse FFT of `spectra`, with each band multiplied by its own envelope.

    The band filters have zero phase, and are triangular over log frequency. They sum to one, so
    equal envelopes act as one broadband gain. The outer bands extend to 0 Hz and to `fs` / 2.

    Args:
        spectra: From a real FFT of `fft_size` samples, shape (channels, bins).
        fft_size: At least the length of `envelopes`.
        fs: Sample rate in Hz.
        centers_hz: The bands' centre frequencies, in ascending order.
        envelopes: Linear gains, float32, shape (bands, samples).

    Returns:
        float32, shape (channels, samples).
    """
    length = envelopes.shape[1]
    frequencies_hz = fft.rfftfreq(fft_size, 1 / fs).astype(np.float32)
    octaves = np.log2(np.maximum(frequencies_hz, centers_hz[0]))
    band_positions = np.interp(octaves, np.log2(centers_hz), range(len(centers_hz)))
    band_indices = np.arange(math.ceil(band_positions[-1]) + 1, dtype=np.float32)
    weights = np.maximum(1 - np.abs(band_positions.astype(np.float32) - band_indices[:, None]), 0)
    # One call for all bands and channels lets the FFT use SIMD instructions across them.
    bands = fft.irfft(weights[:, None] * spectra, fft_size)[..., :length]
    return np.einsum("bcs,bs->cs", bands, envelopes[: len(bands)])
