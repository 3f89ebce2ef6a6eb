"""The short-time Fourier transform, with square-root Hann windows that are `overlap` hops long.

A spectrum is complex64, with shape (frames, channels, bins). Frame l ends with hop l of the signal,
so the first `overlap` - 1 frames include zero padding.

For low latency, `asymmetric_window` selects an analysis window that peaks one hop before its end,
and a synthesis window that covers only the last two hops (Mauler and Martin, EUSIPCO 2007). The
algorithmic latency is then two hops for any frame length.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from optenh._internal.jit import kernel
from optenh.audio.signals import Signal

type Spectrum = NDArray[np.complex64]

HOP_S = 0.016
FFT_BATCH_FRAMES = 32  # Few enough for a batch to stay in the CPU cache.


class _Windows(NamedTuple):
    """A pair of float32 windows that are aligned at their ends."""

    analysis: np.ndarray
    synthesis: np.ndarray


def stft(
    signal: Signal, hop: int, overlap: int = 2, gain: float = 1.0, asymmetric_window: bool = False
) -> Spectrum:
    """Return the spectrum of `signal`, zero-padded so that `istft` restores every sample.

    Args:
        signal: Shape (samples, channels).
        hop: The frame shift in samples.
        overlap: The frame length in hops.
        gain: A factor that is applied in float64, before the conversion to float32.
        asymmetric_window: Whether to use the low-latency window pair.
    """
    return transform_frames(pad_signal(signal, hop, overlap, gain), hop, overlap, asymmetric_window)


def pad_signal(signal: Signal, hop: int, overlap: int = 2, gain: float = 1.0) -> np.ndarray:
    """Return the zero-padded input of `transform_frames`. The arguments are as for `stft`."""
    padding = (overlap - 1) * hop
    hop_count = (len(signal) + hop - 1) // hop
    padded = np.zeros((signal.shape[1], hop_count * hop + 2 * padding), np.float32)
    np.multiply(signal.T, np.float64(gain), out=padded[:, padding : padding + len(signal)])
    return padded


def transform_frames(
    samples: np.ndarray, hop: int, overlap: int = 2, asymmetric_window: bool = False
) -> Spectrum:
    """Return the spectrum of each complete frame of `samples`, without padding.

    `samples` is float32, with shape (channels, samples). The other arguments are as for `stft`.
    """
    frame_length = overlap * hop
    window = _design_windows(hop, overlap, asymmetric_window).analysis
    frames = np.lib.stride_tricks.sliding_window_view(samples, frame_length, axis=1)[:, ::hop]
    frames = frames.transpose(1, 0, 2)
    spectrum = np.empty((*frames.shape[:2], frame_length // 2 + 1), np.complex64)
    for start in range(0, len(frames), FFT_BATCH_FRAMES):
        batch = slice(start, start + FFT_BATCH_FRAMES)
        spectrum[batch] = fft.rfft(frames[batch] * window)
    return spectrum


def istft(
    spectrum: Spectrum,
    hop: int,
    overlap: int = 2,
    gain: float = 1.0,
    asymmetric_window: bool = False,
) -> Signal:
    """Invert `stft` by weighted overlap-add.

    Args:
        spectrum: Shape (frames, channels, bins).
        hop: The frame shift in samples.
        overlap: The frame length in hops.
        gain: A factor that is applied to the output.
        asymmetric_window: Whether to use the low-latency window pair.

    Returns:
        The hops for which all overlapping frames are present: float64, shape (samples, channels).
    """
    window = _design_windows(hop, overlap, asymmetric_window).synthesis
    frame_count, channel_count, _ = spectrum.shape
    hop_count = frame_count - len(window) // hop + 1
    # The overlapping products of the two windows sum to len(window) / (2 * hop).
    scale = 2 * gain * hop / len(window)
    signal = np.zeros((channel_count, hop_count, hop))
    # The few frames of a stream are transformed in one call, and many frames by channel.
    channels_per_batch = channel_count if frame_count <= FFT_BATCH_FRAMES else 1
    for start in range(0, channel_count, channels_per_batch):
        batch = spectrum[:, start : start + channels_per_batch].swapaxes(0, 1)
        for channel, frames in enumerate(fft.irfft(batch, overlap * hop), start):
            _overlap_add(np.ascontiguousarray(frames), window, scale, signal[channel])
    return signal.reshape(channel_count, -1).T


def get_hop_length(fs: int) -> int:
    """Return the default frame shift, HOP_S, in samples at the sample rate `fs`."""
    return round(HOP_S * fs)


def get_bin_frequencies(bin_count: int, fs: int) -> NDArray[np.float64]:
    """Return the frequency in Hz of each of `bin_count` bins from 0 to `fs` / 2."""
    return np.linspace(0, fs / 2, bin_count)


@lru_cache(maxsize=16)
def _design_windows(hop: int, overlap: int, asymmetric_window: bool) -> _Windows:
    if not asymmetric_window or overlap == 2:  # For two hops, both designs give the same pair.
        window = _compute_sqrt_hann(overlap * hop)
        return _Windows(analysis=window, synthesis=window)
    rise_length = (overlap - 1) * hop
    short_window = _compute_sqrt_hann(2 * hop)
    rising_part = _compute_sqrt_hann(2 * rise_length)[:rise_length]
    analysis = np.concatenate([rising_part, short_window[hop:]])
    # The product of the two windows is a Hann window over the last two hops.
    return _Windows(analysis=analysis, synthesis=short_window**2 / analysis[-2 * hop :])


def _compute_sqrt_hann(length: int) -> np.ndarray:
    return np.sin(np.pi * np.arange(length) / length).astype(np.float32)


@kernel
def _overlap_add(frames: np.ndarray, window: np.ndarray, gain: float, out: np.ndarray) -> None:
    """Add the windowed ends of `frames`, (frames, frame length), to `out`, (hops, hop length)."""
    hop = out.shape[1]
    for hop_index in range(len(out)):
        for frame_offset in range(len(window) // hop):
            window_start = len(window) - (frame_offset + 1) * hop
            samples = frames[hop_index + frame_offset, window_start - len(window) :]
            weights = window[window_start:]
            for n in range(hop):
                out[hop_index, n] += gain * (samples[n] * weights[n])
