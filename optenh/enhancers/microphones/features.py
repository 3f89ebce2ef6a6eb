"""The statistics of the channels in blocks of 256 ms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from optenh.audio import Signal
from optenh.audio.stft import get_hop_length

FRAMES_PER_BLOCK = 16  # They do not overlap, so independent noises have a coherence of 1 / 16.
BINS = slice(3, 63)
BIN_FREQUENCIES_HZ = 62.5 * np.arange(BINS.start, BINS.stop)  # For frames of 16 ms.
BAND_COUNT = 5
BATCH_SIZE = 32  # Blocks times channels; few enough to stay in the CPU cache.
POWER_FLOOR = np.float32(1e-18)  # For a block with a peak of 1.
SILENCE_LEVEL_DB = -65.0  # That of white noise 85 dB below the block's peak.


class BlockFeatures(NamedTuple):
    """The statistics of one block. None of them depends on its overall level.

    Attributes:
        coherence: Complex, shape (bins, channels, channels).
        band_coherence: The mean of its squared magnitude, shape (bands, channels, channels).
        distances: One minus the absolute correlation after whitening, shape (channels, channels).
        levels_db: Mean of the levels of the bins, shape (channels,).
        envelope_covariance_db2: Covariance of the band levels over frames, averaged over bands,
            shape (channels, channels). The variance of stationary noise is about 3 dB².
        has_silence: Whether a frame is silent in every channel, as in a mute.
    """

    coherence: np.ndarray
    band_coherence: np.ndarray
    distances: np.ndarray
    levels_db: np.ndarray
    envelope_covariance_db2: np.ndarray
    has_silence: bool


def get_block_length(fs: int) -> int:
    """Return the number of samples in a block, for a sample rate in Hz."""
    return FRAMES_PER_BLOCK * get_hop_length(fs)


def iterate_block_features(samples: Signal, fs: int) -> Iterator[BlockFeatures]:
    """Yield the features of each complete block of `samples`, shape (samples, channels)."""
    block_length = get_block_length(fs)
    channel_count = samples.shape[1]
    block_count = len(samples) // block_length
    blocks_per_batch = max(BATCH_SIZE // channel_count, 1)
    for start in range(0, block_count, blocks_per_batch):
        stop = min(start + blocks_per_batch, block_count)
        batch = samples[start * block_length : stop * block_length]
        spectra = _transform_blocks(batch.reshape(-1, block_length, channel_count))
        yield from _compute_features(spectra)


def _transform_blocks(blocks: np.ndarray) -> np.ndarray:
    """Return the spectra, (blocks, bins, channels, frames), of (blocks, samples, channels)."""
    block_count, _, channel_count = blocks.shape
    # Subtracting the first sample makes a constant channel exactly zero.
    samples = np.subtract(blocks.transpose(0, 2, 1), blocks[:, 0, :, None], order="C")
    peaks = np.abs(samples).max(axis=(1, 2), keepdims=True)
    samples /= np.maximum(peaks, np.finfo(samples.dtype).tiny)
    frames = samples.reshape(block_count, channel_count, FRAMES_PER_BLOCK, -1)
    frame_length = frames.shape[3]
    window = np.sin(np.pi * np.arange(frame_length) / frame_length) ** 2
    spectra = fft.rfft(np.multiply(frames, window, dtype=np.float32))[..., BINS]
    return np.ascontiguousarray(spectra.transpose(0, 3, 1, 2))


def _compute_features(spectra: np.ndarray) -> Iterator[BlockFeatures]:
    block_count, _, channel_count, _ = spectra.shape

    def average_bands(values: np.ndarray) -> np.ndarray:
        return values.reshape(block_count, BAND_COUNT, -1, *values.shape[2:]).mean(axis=2)

    powers = spectra.real**2 + spectra.imag**2 + POWER_FLOOR
    energies = np.einsum("bfmt->bfm", powers)
    normalized = spectra * (energies**-0.5)[..., None]
    coherence = normalized @ normalized.conj().swapaxes(2, 3)

    band_levels_db = 10 * np.log10(average_bands(powers))
    envelopes_db = band_levels_db - band_levels_db.mean(axis=3, keepdims=True)
    envelopes_db = envelopes_db.swapaxes(1, 2).reshape(block_count, channel_count, -1)
    return map(
        BlockFeatures,
        coherence,
        average_bands(coherence.real**2 + coherence.imag**2),
        1 - np.abs(coherence.real.mean(axis=1)),
        10 * np.log10(energies).mean(axis=1),
        envelopes_db @ envelopes_db.swapaxes(1, 2) / envelopes_db.shape[2],
        band_levels_db.max(axis=(1, 2)).min(axis=1) < SILENCE_LEVEL_DB,
        strict=True,
    )
