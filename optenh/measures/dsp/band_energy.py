"""Cumulative energy in Butterworth bands: the front end of the ESII and the STI.

The ESII (Rhebergen and Versfeld, JASA 2005) and the STI (IEC 60268-16) both need a band's mean
power in rectangular windows. The energy in a window is the difference of two cumulative values.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import Signal

SECTION_COUNT = 4  # Second-order sections in each band's filter.
# Added to the input, so that the filter state never decays into slow subnormal numbers.
SUBNORMAL_GUARD = 1e-60


def iterate_cumulative_energies(
    signal: Signal, fs: int, lower_edges_hz: Iterable[float], upper_edges_hz: Iterable[float]
) -> Iterator[np.ndarray]:
    """Yield the cumulative energy of `signal` in each band that starts below `fs / 2`.

    Args:
        signal: Shape (samples,).
        fs: Sample rate in Hz.
        lower_edges_hz: Lower edge of each band, in ascending order.
        upper_edges_hz: Upper edge of each band.

    Yields:
        Shape (samples + 1,). Element n is the energy of the band's first n samples.
    """
    for low_hz, high_hz in zip(lower_edges_hz, upper_edges_hz, strict=True):
        if low_hz < fs / 2:
            sections = _design_band_filter(float(low_hz), float(high_hz), fs)
            yield _compute_cumulative_energy(signal, sections)


@cache
def _design_band_filter(low_hz: float, high_hz: float, fs: int) -> np.ndarray:
    """Return second-order sections: a band-pass, or a high-pass if the band reaches `fs / 2`."""
    from scipy.signal import butter

    if high_hz < 0.49 * fs:
        return butter(SECTION_COUNT, [low_hz, high_hz], "bandpass", fs=fs, output="sos")
    return butter(2 * SECTION_COUNT, low_hz, "highpass", fs=fs, output="sos")


@kernel
def _compute_cumulative_energy(signal: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Filter in transposed direct form II, and accumulate the squared output."""
    cumulative_energy = np.zeros(len(signal) + 1)
    state = np.zeros(2 * SECTION_COUNT)
    energy = 0.0
    for n in range(len(signal)):
        x = signal[n] + SUBNORMAL_GUARD
        for i in range(SECTION_COUNT):
            b0, b1, b2 = sections[i, 0], sections[i, 1], sections[i, 2]
            a1, a2 = sections[i, 4], sections[i, 5]
            y = b0 * x + state[2 * i]
            state[2 * i] = b1 * x + state[2 * i + 1] - a1 * y
            state[2 * i + 1] = b2 * x - a2 * y
            x = y
        energy += x * x
        cumulative_energy[n + 1] = energy
    return cumulative_energy
