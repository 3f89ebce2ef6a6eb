"""Detection of digital silence, which carries no information on the noise or the room.

It comes from mutes, dropouts and padding. It is a run of samples that are constant and near zero
in every channel: A-law and some converters encode silence as a small offset.
"""

import numpy as np

from optenh.audio import Signal
from optenh.audio.signals import compute_peak

MIN_SILENCE_S = 0.008  # A shorter run hardly lowers the power of a frame.
# Relative to full scale.
MAX_SAMPLE_DIFFERENCE = 2.0**-24  # Half a step of 24-bit audio; it allows for rounding errors.
MAX_OFFSET = 0.01


def find_silent_runs(signal: Signal, fs: int, full_scale: float) -> list[slice]:
    """Return the sample ranges of digital silence.

    Args:
        signal: Shape (samples, channels).
        fs: Sample rate in Hz.
        full_scale: The amplitude to which the thresholds are relative.
    """
    min_length = round(MIN_SILENCE_S * fs)
    # Element n describes the samples n and n + 1.
    is_silent = np.ones(max(len(signal) - 1, 0), bool)
    for channel in signal.T:
        is_silent &= np.abs(channel[1:] - channel[:-1]) <= MAX_SAMPLE_DIFFERENCE * full_scale
        if np.count_nonzero(is_silent) < min_length - 1:
            return []
        is_silent &= np.abs(channel[1:]) <= MAX_OFFSET * full_scale
    bounds = np.flatnonzero(np.diff(is_silent, prepend=False, append=False)).reshape(-1, 2)
    bounds[:, 1] += 1
    long_bounds = bounds[bounds[:, 1] - bounds[:, 0] >= min_length]
    return [slice(start, stop) for start, stop in long_bounds.tolist()]


def find_muted_frames(
    runs: list[slice], fs: int, *, frame_count: int, frame_length: int, hop: int, padding: int = 0
) -> np.ndarray:
    """Return whether each frame has at least `MIN_SILENCE_S` of one run, shape (frames,).

    Args:
        runs: Sample ranges of digital silence.
        fs: Sample rate in Hz.
        frame_count: Number of frames.
        frame_length: In samples.
        hop: The frame shift in samples.
        padding: Number of samples by which the first frame starts before sample 0.
    """
    min_length = round(MIN_SILENCE_S * fs)
    is_muted = np.zeros(frame_count, bool)
    for run in runs:
        first_index = (run.start + padding + min_length - frame_length + hop - 1) // hop
        last_index = (run.stop + padding - min_length) // hop
        is_muted[max(first_index, 0) : last_index + 1] = True
    return is_muted


class SilenceMask:
    """The digital silence in a complete signal, which can be removed and inserted again.

    Args:
        signal: Shape (samples, channels).
        fs: Sample rate in Hz.

    Attributes:
        peak: The largest absolute sample value, which is taken as full scale.
        runs: The sample ranges of the silence.
        active_count: Number of samples outside of them.
    """

    def __init__(self, signal: Signal, fs: int) -> None:
        self.peak = compute_peak(signal)
        self.runs = find_silent_runs(signal, fs, self.peak)
        if self.peak < np.finfo(float).tiny:
            self.runs = [slice(0, len(signal))]
        self._is_active = np.ones(len(signal), bool)
        for run in self.runs:
            self._is_active[run] = False
        self.active_count = int(np.count_nonzero(self._is_active))

    def remove_silence(self, signal: Signal) -> Signal:
        """Return the samples of `signal` that are not silent, shape (`active_count`, channels)."""
        return signal[self._is_active] if self.runs else signal

    def insert_silence(self, active_samples: Signal) -> Signal:
        """Invert `remove_silence`, with zeros for the silent samples."""
        if not self.runs:
            return active_samples
        signal = np.zeros((len(self._is_active), active_samples.shape[1]))
        signal[self._is_active] = active_samples
        return signal
