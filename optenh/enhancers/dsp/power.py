"""Power spectrograms (periodograms averaged over channels)."""

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio.stft import Spectrum

# 144 dB below a full-scale signal. Its square and its ratio to any power, squared, fit in float32.
POWER_FLOOR = np.float32(1e-12)


@kernel
def compute_mean_power(spectrum: Spectrum) -> np.ndarray:
    """Return the power averaged over channels plus `POWER_FLOOR`, shape (frames, bins)."""
    frame_count, channel_count, bin_count = spectrum.shape
    power = np.full((frame_count, bin_count), POWER_FLOOR)
    channel_weight = np.float32(1 / channel_count)
    for frame in range(frame_count):
        for m in range(channel_count):
            for k in range(bin_count):
                x = spectrum[frame, m, k]
                power[frame, k] += channel_weight * (x.real * x.real + x.imag * x.imag)
    return power
