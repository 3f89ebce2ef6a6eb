"""Normalized covariance measure (Ma, Hu and Loizou, JASA 2009).

For each of 20 bands, the squared correlation ρ² of the Hilbert envelopes of reference and signal
gives an apparent SNR, ρ² / (1 - ρ²). The score is the weighted mean of their transmission indices.
The filter bank is the Butterworth bank of the published code.

The definition applies a Hilbert transform to each band. Linear filters commute with that transform,
so this module transforms the input once, and filters its real and imaginary part. The results
differ only where the definition's circular transform wraps from the end of the signal to the start,
so the first and the last block are recomputed by the definition.
"""

import math
from functools import cache

import numpy as np
from scipy import fft

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.errors import InputError
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.dsp.band_importance import (
    BAND_IMPORTANCE,
    CENTER_FREQUENCIES_HZ,
    compute_transmission_index,
)

MIN_DURATION_S = 0.256
MIN_SILENCE_DURATION_S = 0.03  # Shorter runs of zeros are not removed.

BAND_COUNT = 20
SECTION_COUNT = 4  # Second-order sections in each band's filter.
GREENWOOD_OFFSET_HZ = 165
# The filters run in parallel SIMD lanes: first the real parts, then the imaginary parts.
PADDED_BAND_COUNT = 24
LANE_COUNT = 2 * PADDED_BAND_COUNT
REAL_LANES = slice(0, BAND_COUNT)
IMAG_LANES = slice(PADDED_BAND_COUNT, PADDED_BAND_COUNT + BAND_COUNT)
# Added to each section's input, so that its state never decays into slow subnormal numbers.
SUBNORMAL_GUARD = np.float32(1e-15)

# A block is the audio that corresponds to one envelope sample.
ENVELOPE_RATE_HZ = 32
DECIMATOR_HALF_LENGTH_BLOCKS = 10
PADDING_BLOCKS = 3  # The Hilbert transform is noncausal, so filtering starts before the signal.
BOUNDARY_BLOCKS = 2  # The context on each side of the wraparound.
BLOCKS_PER_BATCH = 4


def create_scorer(reference: Signal, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples,), to its NCM.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.

    Raises:
        InputError: If `reference` is shorter than 256 ms without its digital silence.
    """
    edges_hz = _compute_band_edges(fs)
    weights = np.interp((edges_hz[:-1] + edges_hz[1:]) / 2, CENTER_FREQUENCIES_HZ, BAND_IMPORTANCE)
    # Digital silence in the reference is removed, because it would raise any signal's correlation.
    nonsilent = _find_nonsilent_samples(reference, round(MIN_SILENCE_DURATION_S * fs))
    reference = reference[nonsilent]
    if len(reference) < MIN_DURATION_S * fs:
        raise InputError(
            f"the reference lasts {1000 * len(reference) // fs} ms without its digital silence; "
            f"NCM requires at least {1000 * MIN_DURATION_S:.0f} ms"
        )
    reference_envelopes = _normalize_columns(_compute_envelopes(reference, fs))

    def compute_ncm(signal: Signal) -> float:
        signal = signal[nonsilent]
        if not signal.any():
            return 0.0
        signal_envelopes = _normalize_columns(_compute_envelopes(signal, fs))
        rho_squared = np.square((reference_envelopes * signal_envelopes).sum(axis=0)).clip(0, 1)
        transmission = compute_transmission_index(rho_squared, 1 - rho_squared)
        return min(transmission @ weights / weights.sum(), 1)

    return compute_ncm


def _find_nonsilent_samples(signal: Signal, min_run_length: int) -> np.ndarray | slice:
    """Return an index of the samples outside all runs of at least `min_run_length` zeros.

    Without such a run, the index is a slice, so that applying it does not copy the signal.
    """
    zero_runs = np.flatnonzero(np.diff(signal == 0, prepend=False, append=False)).reshape(-1, 2)
    run_starts, run_ends = zero_runs.T
    silent_runs = zero_runs[run_ends - run_starts >= min_run_length]
    if len(silent_runs) == 0:
        return slice(None)
    is_nonsilent = np.ones(len(signal), bool)
    for start, end in silent_runs:
        is_nonsilent[start:end] = False
    return is_nonsilent


def _normalize_columns(envelopes: np.ndarray) -> np.ndarray:
    """Return each column with zero mean and unit norm, or as zeros if it is constant."""
    centered = envelopes - envelopes.mean(axis=0)
    return centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-300)


def _compute_envelopes(signal: Signal, fs: int) -> np.ndarray:
    """Return the Hilbert envelopes of the bands at 32 Hz, shape (blocks, bands)."""
    block_length = fs // ENVELOPE_RATE_HZ
    block_count = math.ceil(len(signal) / block_length)
    padding = PADDING_BLOCKS * block_length
    real = np.zeros(fft.next_fast_len(len(signal) + 2 * padding, real=True), np.float32)
    np.divide(signal, compute_peak(signal), out=real[padding : padding + len(signal)])
    imag = _apply_hilbert_transform(real)

    sections = _design_filter_bank(fs)
    state = np.zeros((SECTION_COUNT, 2, LANE_COUNT), np.float32)
    decimator = _design_decimator(fs)
    envelopes = np.zeros((block_count + 2 * DECIMATOR_HALF_LENGTH_BLOCKS, BAND_COUNT))

    def filter_blocks(start_block: int, end_block: int) -> np.ndarray:
        """Return the analytic band signals. Calls share `state`, so they must be consecutive."""
        start = padding + start_block * block_length
        end = padding + min(end_block * block_length, len(signal))
        return _apply_filter_bank(real[start:end], imag[start:end], sections, state)

    def accumulate_envelopes(start_block: int, band_signals: np.ndarray) -> None:
        shape = (math.ceil(len(band_signals) / block_length), block_length, PADDED_BAND_COUNT)
        magnitudes = np.zeros(shape, np.float32)
        _compute_magnitudes(band_signals, magnitudes.reshape(-1, PADDED_BAND_COUNT))
        _overlap_add(decimator @ magnitudes, envelopes[start_block:])

    filter_blocks(-PADDING_BLOCKS, 0)
    head = filter_blocks(0, BOUNDARY_BLOCKS)
    tail_start_block = block_count - BOUNDARY_BLOCKS - 1  # The last block may be incomplete.
    for start_block in range(BOUNDARY_BLOCKS, tail_start_block, BLOCKS_PER_BATCH):
        end_block = min(start_block + BLOCKS_PER_BATCH, tail_start_block)
        accumulate_envelopes(start_block, filter_blocks(start_block, end_block))
    tail = filter_blocks(tail_start_block, block_count)
    _recompute_wraparound(head, tail, block_length)
    accumulate_envelopes(0, head)
    accumulate_envelopes(tail_start_block, tail)
    return envelopes[DECIMATOR_HALF_LENGTH_BLOCKS:-DECIMATOR_HALF_LENGTH_BLOCKS]


def _recompute_wraparound(head: np.ndarray, tail: np.ndarray, block_length: int) -> None:
    """Overwrite the imaginary parts of the first and last block with the circular transform's.

    Args:
        head: Analytic band signals at the start of the signal, shape (samples, lanes).
        tail: The same at the end of the signal.
        block_length: Samples in a block.
    """
    wrapped = np.vstack([tail[-BOUNDARY_BLOCKS * block_length :, REAL_LANES], head[:, REAL_LANES]])
    # The taper removes the second discontinuity, at the ends of this excerpt.
    imag = _apply_hilbert_transform(wrapped.T * _design_taper(block_length)).T
    tail_imag, head_imag = np.split(imag[block_length:-block_length], 2)
    tail[-block_length:, IMAG_LANES] = tail_imag
    head[:block_length, IMAG_LANES] = head_imag


def _apply_hilbert_transform(signals: np.ndarray) -> np.ndarray:
    """Return the circular Hilbert transform along the last axis."""
    return fft.irfft(fft.rfft(signals) * np.complex64(-1j), signals.shape[-1])


def _compute_band_edges(fs: int) -> np.ndarray:
    """Return edges in Hz from 300 to `fs / 2 - 600`, evenly spaced on Greenwood's cochlear map."""
    offset = GREENWOOD_OFFSET_HZ
    return np.geomspace(300 + offset, fs / 2 - 600 + offset, BAND_COUNT + 1) - offset


@cache
def _design_filter_bank(fs: int) -> np.ndarray:
    """Design the Butterworth band-pass filters, of prototype order 4, by the bilinear transform.

    Returns:
        g, a1, a2 of each section g (1 - z⁻²) / (1 + a1 z⁻¹ + a2 z⁻²), shape (sections, 3, lanes).
    """
    warped_edges = np.tan(np.pi * _compute_band_edges(fs) / fs)
    low, high = warped_edges[:-1], warped_edges[1:]
    prototype_poles = np.exp(1j * np.pi * np.array([[5], [7]]) / 8)  # The upper half-plane.
    scaled_poles = prototype_poles * (high - low) / 2
    pole_offsets = np.sqrt(scaled_poles**2 - low * high)
    analog_poles = np.vstack([scaled_poles + pole_offsets, scaled_poles - pole_offsets])
    poles = (1 + analog_poles) / (1 - analog_poles)
    a1 = -2 * poles.real
    a2 = np.abs(poles) ** 2
    g = (1 - a2) / 2
    sections = np.stack([g, a1, a2], axis=1)
    padded_sections = np.pad(sections, ((0, 0), (0, 0), (0, PADDED_BAND_COUNT - BAND_COUNT)))
    return np.tile(padded_sections, 2).astype(np.float32)


@cache
def _design_decimator(fs: int) -> np.ndarray:
    """Return the Kaiser-windowed sinc filter as a matrix, shape (envelope samples, block length).

    The matrix maps one block to its contributions to the 21 envelope samples around it.
    """
    block_length = fs // ENVELOPE_RATE_HZ
    half_length = DECIMATOR_HALF_LENGTH_BLOCKS * block_length
    n = np.arange(-half_length, half_length + 1)
    taps = np.pad(np.sinc(n / block_length) * np.kaiser(len(n), 5), (0, block_length - 1))
    return np.ascontiguousarray(taps.reshape(-1, block_length)[::-1], np.float32)


@cache
def _design_taper(block_length: int) -> np.ndarray:
    """Return a Tukey window of four blocks, of which the middle two are flat."""
    ramp = np.sin(np.linspace(0, np.pi / 2, block_length)) ** 2
    return np.concatenate([ramp, np.ones(2 * block_length), ramp[::-1]]).astype(np.float32)


@kernel
def _apply_filter_bank(
    real: np.ndarray, imag: np.ndarray, sections: np.ndarray, state: np.ndarray
) -> np.ndarray:
    """Filter an analytic signal in transposed direct form II.

    Args:
        real: Real part, shape (samples,).
        imag: Imaginary part, shape (samples,).
        sections: Coefficients g, a1 and a2, shape (sections, 3, lanes).
        state: Delay elements s1 and s2, shape (sections, 2, lanes). Updated in place.

    Returns:
        The analytic band signals, shape (samples, lanes).
    """
    # Coefficients and state share one local array with constant offsets, so that the compiler can
    # vectorize without alias checks. g, a1, a2, s1 and s2 below are indices of its rows' elements.
    table = np.concatenate((sections, state), axis=1).ravel()
    band_signals = np.empty((len(real), LANE_COUNT), np.float32)
    for n in range(len(real)):
        real_sample, imag_sample = real[n], imag[n]
        for lane in range(LANE_COUNT):
            y = real_sample if lane < PADDED_BAND_COUNT else imag_sample
            for section in range(SECTION_COUNT):
                g = np.uint64(5 * LANE_COUNT * section + lane)
                a1 = g + np.uint64(LANE_COUNT)
                a2 = g + np.uint64(2 * LANE_COUNT)
                s1 = g + np.uint64(3 * LANE_COUNT)
                s2 = g + np.uint64(4 * LANE_COUNT)
                x = table[g] * y + SUBNORMAL_GUARD
                y = x + table[s1]
                table[s1] = table[s2] - table[a1] * y
                table[s2] = -x - table[a2] * y
            band_signals[n, lane] = y
    for section in range(SECTION_COUNT):
        state_offset = (5 * section + 3) * LANE_COUNT
        for i in range(2 * LANE_COUNT):
            state[section, i // LANE_COUNT, i % LANE_COUNT] = table[state_offset + i]
    return band_signals


@kernel
def _compute_magnitudes(band_signals: np.ndarray, out: np.ndarray) -> None:
    """Write the magnitudes of the analytic band signals to `out`, shape (samples, padded bands)."""
    for n in range(len(band_signals)):
        for band in range(out.shape[1]):
            real, imag = band_signals[n, band], band_signals[n, PADDED_BAND_COUNT + band]
            out[n, band] = np.sqrt(real * real + imag * imag)


@kernel
def _overlap_add(contributions: np.ndarray, envelopes: np.ndarray) -> None:
    """Add `contributions`, shape (blocks, envelope samples, padded bands), to `envelopes`."""
    for block in range(len(contributions)):
        for offset in range(contributions.shape[1]):
            for band in range(BAND_COUNT):
                envelopes[block + offset, band] += contributions[block, offset, band]


NCM = Measure(
    name="ncm",
    label="NCM",
    summary="Intelligibility, from the covariance of band envelopes",
    direction=Direction.HIGHER,
    range=(0.0, 1.0),
    margin=0.02,
    needs_reference=True,
    min_seconds=MIN_DURATION_S,
    rates=(8_000, 16_000),
    prepare=create_scorer,
)
