"""Estimating and removing the clock drift of a signal relative to its reference.

Drift makes the delay grow linearly, so the cross-spectrum of successive blocks rotates in
proportion to frequency and time. The estimate is the drift whose compensation maximises the
coherence over all blocks, which no fixed filter or room affects. The search
starts on a short excerpt, and is refined on ever longer spans.

A drift is a ratio unless its name ends in `_ppm`. It is positive if the signal's delay grows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from optenh.audio import alignment
from optenh.audio.signals import Signal

PPM = 1e-6
MAX_DRIFT_PPM = 1_200  # Includes the 1000 ppm of NTSC video's pull-down.
MIN_DURATION_S = 1.0
MIN_TOTAL_SHIFT_S = 20e-6  # A drift that accumulates less over the whole signal is ignored.

BLOCK_S = 0.256
MAX_BLOCK_COUNT = 128  # In a long span, the blocks are not contiguous.
MAX_FREQUENCY_HZ = 4_000
SPAN_GROWTH_FACTOR = 4
GRID_OVERSAMPLING = 4  # Candidates for each cycle that the span accumulates at MAX_FREQUENCY_HZ.
REFINEMENT_RADIUS_STEPS = 4  # In grid steps of the previous span.

BAND_COUNT = 32  # The number of samples in the significance test.
MIN_T_STATISTIC = 4.0


class Synchronization(NamedTuple):
    """A signal on the clock of its reference.

    Attributes:
        signal: Shape (samples, channels). It is the original array if there was no drift.
        delay: The delay that remains in `signal`, in samples.
        drift_ppm: The drift that was removed.
    """

    signal: Signal
    delay: int
    drift_ppm: float


def synchronize_clock(
    signal: Signal, reference: Signal, fs: int, channel: int = 0
) -> Synchronization:
    """Remove any clock drift from `signal`, and estimate its delay.

    With drift, the delay is not an integer, so its fractional part is removed too.

    Args:
        signal: Shape (samples, channels).
        reference: Shape (samples,). Its length may differ.
        fs: The nominal sample rate of both, in Hz.
        channel: The channel of `signal` that is compared with `reference`.
    """
    estimate = alignment.analyze_delay(signal[:, channel], reference, fs)
    drift_ppm = _estimate_drift_ppm(signal[:, channel], reference, fs, estimate)
    if not drift_ppm:
        return Synchronization(signal, estimate.delay, 0.0)
    signal = remove_drift(signal, drift_ppm)
    delay = alignment.estimate_delay(signal[:, channel], reference, fs)
    fraction = alignment.estimate_fractional_delay(signal[:, channel], reference, delay, fs)
    return Synchronization(alignment.remove_fractional_delay(signal, fraction), delay, drift_ppm)


def estimate_drift(signal: Signal, reference: Signal, fs: int) -> float:
    """Return the clock drift of `signal` relative to `reference` in ppm, or 0 if none is evident.

    Args:
        signal: Shape (samples,).
        reference: Shape (samples,). Its length may differ.
        fs: The nominal sample rate of both, in Hz.
    """
    estimate = alignment.analyze_delay(signal, reference, fs)
    return _estimate_drift_ppm(signal, reference, fs, estimate)


def remove_drift(signal: Signal, drift_ppm: float) -> Signal:
    """Resample the first axis of `signal`, so that its delay stays that of its first sample."""
    return soxr.resample(signal, 1 + drift_ppm * PPM, 1) if drift_ppm else signal


@dataclass(frozen=True, kw_only=True)
class _BlockPairs:
    """Evenly spaced blocks of a reference, and the signal in which their counterparts lie.

    Attributes:
        signal: Shape (samples,).
        reference_spectra: Shape (blocks, bins).
        starts: The first sample of each block in the reference, shape (blocks,).
        anchor: The sample of the reference at which the signal's delay is `delay` samples.
        delay: See `anchor`.
        window: The analysis window, shape (block length,).
    """

    signal: Signal
    reference_spectra: np.ndarray
    starts: np.ndarray
    anchor: int
    delay: float
    window: np.ndarray

    @property
    def frequencies(self) -> np.ndarray:
        """The frequency of each bin in cycles per sample."""
        return np.arange(self.reference_spectra.shape[1], dtype=np.float32) / len(self.window)

    def compute_cross_spectra(self, drift: float) -> np.ndarray:
        """Return the cross-spectra after compensating `drift`, shape (blocks, bins).

        Their magnitudes are compressed, so that no block dominates, and sum to 1 in each bin.
        """
        positions = self.starts + self.delay + drift * (self.starts - self.anchor)
        signal_starts = np.rint(positions).astype(int).clip(0, len(self.signal) - len(self.window))
        bin_count = self.reference_spectra.shape[1]
        spectra = _compute_spectra(self.signal, signal_starts, self.window, bin_count)
        spectra *= self.reference_spectra.conj()
        fractions = (positions - signal_starts).astype(np.float32)
        if fractions.any():
            phases = np.outer(2 * np.pi * fractions, self.frequencies)
            spectra *= np.cos(phases) + 1j * np.sin(phases)
        magnitudes = np.sqrt(np.abs(spectra)) + 1e-12
        return spectra * (1 / (magnitudes * magnitudes.sum(axis=0)))


def _estimate_drift_ppm(
    signal: Signal, reference: Signal, fs: int, estimate: alignment.DelayEstimate
) -> float:
    """Return the drift in ppm, given the result of `analyze_delay` for the same arguments."""
    delay = estimate.peak_delay
    overlap = range(max(-delay, 0), min(len(reference), len(signal) - delay))
    if len(overlap) < MIN_DURATION_S * fs:
        return 0.0
    window = np.hanning(fft.next_fast_len(round(BLOCK_S * fs), real=True)).astype(np.float32)
    bin_count = MAX_FREQUENCY_HZ * len(window) // fs

    drift = 0.0
    radius = MAX_DRIFT_PPM * PPM
    span = round(alignment.EXCERPT_S * fs)
    while True:
        starts = _select_block_starts(overlap, estimate.position, span, len(window))
        blocks = _BlockPairs(
            signal=signal,
            reference_spectra=_compute_spectra(reference, starts, window, bin_count),
            starts=starts,
            anchor=estimate.position,
            delay=delay,
            window=window,
        )
        step = fs / (GRID_OVERSAMPLING * MAX_FREQUENCY_HZ * min(span, len(overlap)))
        spectra = blocks.compute_cross_spectra(drift)
        if residual := _search_grid(blocks, spectra, radius, step):
            drift += residual
            spectra = blocks.compute_cross_spectra(drift)
        drift += _compute_newton_step(blocks, spectra, step)
        if abs(drift) * len(overlap) < MIN_TOTAL_SHIFT_S * fs:
            return 0.0
        if span >= len(overlap):
            break
        radius = REFINEMENT_RADIUS_STEPS * step
        span *= SPAN_GROWTH_FACTOR

    if not _is_significant(blocks.compute_cross_spectra(drift), blocks.compute_cross_spectra(0)):
        return 0.0
    # The drift within each block biases the estimate, so measure what remains after resampling.
    blocks = replace(
        blocks,
        signal=remove_drift(signal, drift / PPM),
        delay=(blocks.anchor + delay) / (1 + drift) - blocks.anchor,
    )
    residual = _compute_newton_step(blocks, blocks.compute_cross_spectra(0), step)
    return (drift + residual * (1 + drift)) / PPM


def _select_block_starts(overlap: range, center: int, span: int, block_length: int) -> np.ndarray:
    """Return the first samples of blocks that cover `span` samples of `overlap` near `center`."""
    span = min(span, len(overlap))
    start = min(max(center - span // 2, overlap.start), overlap.stop - span)
    hop = max(block_length // 2, span // MAX_BLOCK_COUNT)
    return np.arange(start, start + span - block_length + 1, hop)


def _compute_spectra(
    signal: Signal, starts: np.ndarray, window: np.ndarray, bin_count: int
) -> np.ndarray:
    """Return spectra of arbitrary scale, shape (blocks, bins)."""
    blocks = sliding_window_view(signal, len(window))[starts]
    blocks /= np.abs(blocks).max() or 1  # Keeps products within the range of float32.
    return fft.rfft(blocks.astype(np.float32) * window)[:, :bin_count]


def _search_grid(blocks: _BlockPairs, spectra: np.ndarray, radius: float, step: float) -> float:
    """Return the multiple of `step` within ±`radius` that maximises the coherence of `spectra`.

    In each bin, a drift rotates the phase at a constant rate, so one FFT across the blocks gives
    that bin's coherence for all candidates.
    """
    fft_size = 1 << (GRID_OVERSAMPLING * len(spectra) - 1).bit_length()
    coherence = np.abs(fft.fft(spectra.T, fft_size)) ** 2
    step_count = int(radius / step) + 1
    candidates = step * np.arange(-step_count, step_count + 1, dtype=np.float32)
    hop = int(blocks.starts[1] - blocks.starts[0])
    indices = np.rint(np.outer(blocks.frequencies, -hop * fft_size * candidates)).astype(np.int32)
    indices &= fft_size - 1
    indices += fft_size * np.arange(len(coherence), dtype=np.int32)[:, None]
    totals = coherence.take(indices).sum(axis=0)
    return float(candidates[totals.argmax()])


def _compute_newton_step(blocks: _BlockPairs, spectra: np.ndarray, max_step: float) -> float:
    """Return the change of drift, within ±`max_step`, that maximises the coherence of `spectra`."""
    times = blocks.starts - blocks.starts.mean()
    total, first_moment, second_moment = np.vander(times, 3, increasing=True).T @ spectra
    angular_frequencies = 2 * np.pi * blocks.frequencies
    slope = -angular_frequencies @ (total.conj() * first_moment).imag
    curvature = angular_frequencies**2 @ (
        np.abs(first_moment) ** 2 - (total.conj() * second_moment).real
    )
    return float(np.clip(-slope / curvature, -max_step, max_step)) if curvature < 0 else 0.0


def _is_significant(compensated: np.ndarray, uncompensated: np.ndarray) -> bool:
    """Return whether compensation raises the coherence consistently over frequency and time.

    A chance maximum is confined to a few bands, and a jump in the delay to one half of the blocks.
    """

    def compute_gains(block_indices: np.ndarray) -> np.ndarray:
        coherence = np.abs(compensated[block_indices].sum(axis=0)) ** 2
        return coherence - np.abs(uncompensated[block_indices].sum(axis=0)) ** 2

    indices = np.arange(len(compensated))
    band_gains = np.array(
        [band.mean() for band in np.array_split(compute_gains(indices), BAND_COUNT)]
    )
    standard_error = band_gains.std(ddof=1) / np.sqrt(BAND_COUNT)
    cumulative_weights = np.abs(compensated).sum(axis=1).cumsum()
    middle_index = int(np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2))
    return bool(band_gains.mean() > MIN_T_STATISTIC * standard_error) and all(
        compute_gains(half).sum() > 0 for half in np.split(indices, [middle_index])
    )
