"""DNSMOS P.835 (Reddy, Gopal and Cutler, ICASSP 2022), from the optional speechmos package."""

import os
from functools import partial

import numpy as np

from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.errors import require_extra
from optenh.measures.base import Direction, Measure, Scorer

# speechmos imports the other three, but does not declare them as dependencies.
REQUIRED_MODULES = ("speechmos", "librosa", "onnxruntime", "requests")
WINDOW_LENGTH = 144_160  # The network's input: 9.01 s at 16 kHz.
HOP_LENGTH = 16_000


def create_scorer(reference: None, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples,), to its predicted overall MOS.

    Args:
        reference: Unused: DNSMOS is non-intrusive.
        fs: Sample rate in Hz.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # By default, onnxruntime sends usage data.
    from speechmos import dnsmos

    def compute_dnsmos(signal: Signal) -> float:
        # The score depends on level, so attenuate only what speechmos rejects: a peak above 1.
        signal = signal / max(compute_peak(signal), 1)
        # speechmos's own windows omit the end of the signal, and by a rounding error seconds 15 to
        # 24 among others. It gets one window at a time, and repeats a shorter signal to fill it.
        last_start = max(len(signal) - WINDOW_LENGTH, 0)
        starts = [*range(0, last_start, HOP_LENGTH), last_start]
        windows = (signal[start : start + WINDOW_LENGTH] for start in starts)
        return float(np.mean([dnsmos.run(window, fs)["ovrl_mos"] for window in windows]))

    return compute_dnsmos


DNSMOS = Measure(
    name="dnsmos",
    label="DNSMOS",
    summary="Overall quality after noise suppression, from a neural network (extra)",
    direction=Direction.HIGHER,
    range=(1.0, 5.0),
    margin=0.1,
    needs_reference=False,
    rates=(16_000,),
    check=partial(require_extra, "dnsmos", "dnsmos", *REQUIRED_MODULES),
    prepare=create_scorer,
)
