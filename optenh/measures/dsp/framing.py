"""Framing for CSII, fwSegSNR and the LPC measures: 30 ms Hann windows with 75 % overlap.

The framing follows the code in Loizou, "Speech Enhancement: Theory and Practice", except for
all-zero frames. A frame in which the reference is all zero is dropped. A frame in which only the
signal is all zero gets the measure's worst value, so that muting cannot improve a score.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import fft

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.errors import InputError

SAMPLE_RATES_HZ = (8_000, 16_000)
FRAME_DURATION_S = 0.03
HOPS_PER_FRAME = 4
FRAMES_PER_BATCH = 128  # One batch fits in the CPU cache.


@cache
def get_window(fs: int) -> np.ndarray:
    """Return the Hann window without its zero end points, shape (frame length,), at `fs` Hz."""
    return np.hanning(round(FRAME_DURATION_S * fs) + 2)[1:-1]


def get_bin_count(fs: int) -> int:
    """Return half the FFT size at `fs` Hz. The FFT is a power of two, at least two frames long."""
    frame_length = len(get_window(fs))
    return 1 << (frame_length - 1).bit_length()


def find_nonsilent_frames(reference: Signal, fs: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the frames in which `reference` is not all zero.

    Args:
        reference: Shape (samples,).
        fs: Sample rate in Hz.

    Returns:
        The index of each frame's first sample, and the mean square of the unwindowed frame. Both
        have shape (frames,).

    Raises:
        InputError: If every frame is all zero.
    """
    frame_length = len(get_window(fs))
    hop_length = frame_length // HOPS_PER_FRAME
    # One frame fewer than would fit, as in Loizou's code.
    frame_count = (len(reference) - frame_length) // hop_length
    hop_count = frame_count + HOPS_PER_FRAME - 1
    hops = reference[: hop_count * hop_length].reshape(-1, hop_length)
    hop_energies = np.einsum("hn,hn->h", hops, hops)
    frame_powers = np.convolve(hop_energies, np.full(HOPS_PER_FRAME, 1 / frame_length), "valid")
    frame_indices = np.flatnonzero(frame_powers)
    if len(frame_indices) == 0:
        raise InputError(
            f"the reference is silent in all {frame_count} complete frames; "
            "expected at least one frame with nonzero samples"
        )
    return hop_length * frame_indices, frame_powers[frame_indices]


def iterate_spectra(
    signal: Signal, frame_starts: np.ndarray, fs: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the frame spectra of `signal`, scaled to a peak of 1, in batches.

    Args:
        signal: Shape (samples,).
        frame_starts: Index of each frame's first sample, shape (frames,).
        fs: Sample rate in Hz.

    Yields:
        The batch's slice of `frame_starts`, and its complex64 spectra, shape (frames, bins + 1).
    """
    scaled_window = get_window(fs) / compute_peak(signal)
    padded_frames = np.zeros((FRAMES_PER_BATCH, 2 * get_bin_count(fs)), np.float32)
    for first_frame in range(0, len(frame_starts), FRAMES_PER_BATCH):
        batch = slice(first_frame, first_frame + FRAMES_PER_BATCH)
        batch_starts = frame_starts[batch]
        _extract_frames(signal, batch_starts, scaled_window, padded_frames)
        yield batch, fft.rfft(padded_frames[: len(batch_starts)])


@kernel
def _extract_frames(
    signal: np.ndarray, frame_starts: np.ndarray, window: np.ndarray, out: np.ndarray
) -> None:
    """Write one windowed frame to the start of each row of `out`."""
    for frame in range(len(frame_starts)):
        samples = signal[frame_starts[frame] :]
        for n in range(len(window)):
            out[frame, n] = window[n] * samples[n]
