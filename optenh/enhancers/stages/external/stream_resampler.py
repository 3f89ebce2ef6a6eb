"""Sample rate conversion of consecutive blocks.

soxr's stream holds back a varying and long part of the signal, whereas a stream's latency must be
fixed and short. So this uses a polyphase FIR filter, with the input that it needs kept as history.
"""

from functools import lru_cache
from math import gcd

import numpy as np

from optenh.audio import Signal

HALF_LENGTH_SAMPLES = 32  # At the lower rate. The passband ends at 0.46 of that rate.
KAISER_BETA = 8.0  # For a stopband attenuation of 80 dB.


class StreamResampler:
    """Converts from `fs` to `new_fs` Hz. The output is not delayed, but it is returned late.

    Attributes:
        look_ahead_s: How far the input must extend past an output sample before that is returned.
    """

    def __init__(self, fs: int, new_fs: int) -> None:
        self._up = new_fs // gcd(fs, new_fs)
        self._down = fs // gcd(fs, new_fs)
        self._half_length = HALF_LENGTH_SAMPLES * max(self._up, self._down)
        self.look_ahead_s = 0.0 if fs == new_fs else HALF_LENGTH_SAMPLES / min(fs, new_fs)
        self._history: Signal | None = None
        self._history_start = 0  # A multiple of `_down`, so that an output sample coincides.
        self._output_count = 0

    def step(self, samples: Signal) -> Signal:
        """Take shape (samples, channels), and return the output samples that it completes."""
        if self._up == self._down:
            return samples
        from scipy.signal import resample_poly

        up = self._up
        down = self._down
        buffer = samples if self._history is None else np.concatenate([self._history, samples])
        input_count = self._history_start + len(buffer)
        # Output m depends on the inputs n with |m * down - n * up| <= half_length.
        output_end = max((input_count * up - self._half_length - 1) // down + 1, 0)
        output = buffer[:0]
        if output_end > self._output_count:
            taps = _design_filter(max(up, down))
            offset = self._history_start * up // down
            resampled = resample_poly(buffer, up, down, window=taps)
            output = resampled[self._output_count - offset : output_end - offset]

        history_start = max((output_end * down - self._half_length) // up // down * down, 0)
        self._history = buffer[history_start - self._history_start :].copy()
        self._history_start = history_start
        self._output_count = output_end
        return output


@lru_cache(maxsize=8)
def _design_filter(ratio: int) -> np.ndarray:
    """Return a low-pass filter with a gain of 1, and a cut-off of 1 / `ratio` of Nyquist."""
    from scipy.signal import firwin

    return firwin(2 * HALF_LENGTH_SAMPLES * ratio + 1, 1 / ratio, window=("kaiser", KAISER_BETA))
