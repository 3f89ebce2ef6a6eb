"""Distill-MOS, a non-intrusive quality predictor, from Microsoft's optional distillmos package."""

import math
from functools import partial

import numpy as np

from optenh.audio import Signal
from optenh.errors import require_extra
from optenh.measures.base import Direction, Measure, Scorer

REQUIRED_MODULES = ("distillmos", "torch", "torchaudio", "xls_r_sqa")
MODEL_RATE_HZ = 16_000
WINDOW_LENGTH = 122_880  # The network's input: 7.68 s.
MAX_HOP_LENGTH = 16_000
# The defaults of torchaudio's resampler, which the package's command uses.
SINC_ZERO_CROSSING_COUNT = 6
SINC_ROLLOFF = 0.99


def create_scorer(reference: None, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples,), to its predicted MOS.

    Args:
        reference: Unused: Distill-MOS is non-intrusive.
        fs: Sample rate in Hz.
    """
    from optenh.neural.distill_mos import load_model, predict_mos

    model = load_model()

    def compute_distill_mos(signal: Signal) -> float:
        # The package would score all windows in one batch, whose memory grows with the duration.
        windows = split_into_windows(resample_to_model_rate(signal, fs))
        return float(np.mean([predict_mos(model, window) for window in windows]))

    return compute_distill_mos


def split_into_windows(signal: Signal) -> list[Signal]:
    """Return views of the package's windows: evenly spaced from the first sample to the last.

    Args:
        signal: Shape (samples,), at 16 kHz. If shorter than WINDOW_LENGTH, it is the only window.
    """
    last_start = max(len(signal) - WINDOW_LENGTH, 0)
    window_count = 1 + math.ceil(last_start / MAX_HOP_LENGTH)
    # Scaling after `linspace` rounds as the package does. The score depends on the exact start.
    starts = (last_start * np.linspace(0, 1, window_count)).astype(int)
    return [signal[start : start + WINDOW_LENGTH] for start in starts]


def resample_to_model_rate(signal: Signal, fs: int) -> Signal:
    """Resample `signal`, shape (samples,), from `fs` Hz to 16 kHz with torchaudio's filter.

    The network responds to the aliasing and imaging of that short Hann-windowed sinc, so
    `optenh.audio.resample` would change the score. torchaudio itself needs gigabytes for its
    kernel if `fs` and 16000 have a small greatest common divisor.
    """
    if fs == MODEL_RATE_HZ:
        return signal
    from scipy.signal import resample_poly

    cutoff = SINC_ROLLOFF * math.gcd(fs, MODEL_RATE_HZ) / max(fs, MODEL_RATE_HZ)
    half_length = int(SINC_ZERO_CROSSING_COUNT / cutoff)
    sinc_arguments = cutoff * np.arange(-half_length, half_length + 1)
    hann_window = (1 + np.cos(np.pi * sinc_arguments / SINC_ZERO_CROSSING_COUNT)) / 2
    taps = cutoff * np.sinc(sinc_arguments) * hann_window
    return resample_poly(signal, MODEL_RATE_HZ, fs, window=taps)


DISTILL_MOS = Measure(
    name="distill_mos",
    label="Distill-MOS",
    summary="Overall quality, from a neural network trained on listeners' ratings (extra)",
    direction=Direction.HIGHER,
    range=(1.0, 5.0),
    margin=0.1,
    needs_reference=False,
    check=partial(require_extra, "distillmos", "distill_mos", *REQUIRED_MODULES),
    prepare=create_scorer,
)
