"""Hilbert envelopes of SRMR's 23 gammatone bands, computed at a reduced sample rate.

The filters are those of Slaney, "An Efficient Implementation of the Patterson-Holdsworth Auditory
Filter Bank" (1993), spaced on the ERB scale from 125 Hz.

A band occupies only a few ERB, so its analytic signal is a short inverse FFT of the bins around its
center frequency, weighted by the filter's frequency response. Overlap-save blocks of a fixed size
let signals of any length share one table of frequency responses.

The inverse FFTs are compiled here, with one block in each SIMD lane and with the filter and the
magnitude in the same pass. That is three times faster than SciPy's FFT between two array passes.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from optenh._internal.jit import kernel
from optenh._internal.simd import LANES, compute_sqrt, fill_vector, load_vector, store_vector
from optenh.audio import Signal
from optenh.audio.signals import compute_peak

BAND_COUNT = 23
PADDED_BAND_COUNT = 24  # A multiple of LANES.
LOWEST_CENTER_HZ = 125
# Glasberg and Moore's parameters: ERB = f / EAR_Q + MIN_BANDWIDTH_HZ.
EAR_Q = 9.26449
MIN_BANDWIDTH_HZ = 24.7
MIN_SPAN_ERB = 4.0  # Each band's inverse FFT covers at least this bandwidth.

BLOCK_MS = 512
OVERLAP_MS = 56  # The impulse response of the lowest filter decays by 54 dB in this time.
HOP_MS = 448  # The valid part of a block, after the overlap. A multiple of SRMR's 64 ms hop.


class BandGroup(NamedTuple):
    """Adjacent bands whose analytic signals are computed at the same sample rate.

    Attributes:
        first_band: Index of the group's lowest band.
        first_bins: Index of each band's lowest FFT bin, shape (bands,).
        frequency_responses: Each band's response from that bin upwards, shape (bands, bins).
        twiddles: The inverse FFT's factors exp(2πi k / bins), shape (bins / 2,).
        reversed_indices: The bit-reversal permutation of the bins.
    """

    first_band: int
    first_bins: np.ndarray
    frequency_responses: np.ndarray
    twiddles: np.ndarray
    reversed_indices: np.ndarray


def compute_center_frequencies(fs: int) -> np.ndarray:
    """Return the bands' center frequencies in Hz, shape (bands,), for audio at `fs` Hz."""
    corner_hz = EAR_Q * MIN_BANDWIDTH_HZ
    frequency_ratio = (fs / 2 + corner_hz) / (LOWEST_CENTER_HZ + corner_hz)
    exponents = np.arange(BAND_COUNT) / BAND_COUNT
    return (LOWEST_CENTER_HZ + corner_hz) * frequency_ratio**exponents - corner_hz


def compute_bandwidths(fs: int) -> np.ndarray:
    """Return the bands' ERBs in Hz, shape (bands,), for audio at `fs` Hz."""
    return compute_center_frequencies(fs) / EAR_Q + MIN_BANDWIDTH_HZ


def compute_band_rates(fs: int, envelope_rate: int) -> np.ndarray:
    """Return the sample rate in Hz of each band's analytic signal, shape (bands,).

    Args:
        fs: Sample rate of the audio in Hz.
        envelope_rate: Sample rate of the envelopes in Hz. Each result is this times a power of two.
    """
    min_rates = MIN_SPAN_ERB * compute_bandwidths(fs)
    exponents = np.maximum(np.ceil(np.log2(min_rates / envelope_rate)), 0).astype(int)
    return np.minimum(envelope_rate * 2**exponents, fs // 2)


def iterate_envelopes(signal: Signal, fs: int, envelope_rate: int) -> Iterator[np.ndarray]:
    """Yield consecutive segments of the band envelopes of `signal`, scaled to a peak of 1.

    Args:
        signal: Shape (samples,).
        fs: Sample rate of `signal` in Hz.
        envelope_rate: Sample rate of the envelopes in Hz. A band that is computed at a multiple of
            this rate is decimated by averaging.

    Yields:
        float32 envelopes, shape (samples, PADDED_BAND_COUNT), with zeros in the padding. The last
        segment extends past the signal's end. Each segment overwrites the previous one.
    """
    block_length = BLOCK_MS * fs // 1000
    overlap_length = OVERLAP_MS * fs // 1000
    hop_length = HOP_MS * fs // 1000
    block_count = math.ceil(len(signal) / hop_length)
    padded = np.zeros((block_count - 1) * hop_length + block_length, np.float32)
    np.divide(signal, compute_peak(signal), out=padded[overlap_length:][: len(signal)])
    blocks = sliding_window_view(padded, block_length)[::hop_length]

    lane_spectra = np.zeros((block_length // 2 + 1, 2, LANES), np.float32)
    envelopes = np.zeros((LANES, HOP_MS * envelope_rate // 1000, PADDED_BAND_COUNT), np.float32)
    for first_block in range(0, block_count, LANES):
        spectra = fft.rfft(blocks[first_block : first_block + LANES])
        _transpose_to_lanes(spectra.view(np.float32), lane_spectra.reshape(-1, LANES))
        batch_envelopes = envelopes[: len(spectra)]
        for group in _design_band_groups(fs, envelope_rate):
            _compute_envelopes(lane_spectra, *group, batch_envelopes)
        yield batch_envelopes.reshape(-1, PADDED_BAND_COUNT)


@cache
def _design_band_groups(fs: int, envelope_rate: int) -> list[BandGroup]:
    """Group the bands by sample rate, and tabulate their frequency responses."""
    fft_size = BLOCK_MS * fs // 1000
    band_rates = compute_band_rates(fs, envelope_rate)
    groups = []
    for band_rate in np.unique(band_rates):
        bands = np.flatnonzero(band_rates == band_rate)
        center_hz = compute_center_frequencies(fs)[bands, None]
        erb_hz = compute_bandwidths(fs)[bands, None]
        bin_count = BLOCK_MS * band_rate // 1000
        first_bins = np.rint(center_hz * fft_size / fs - bin_count / 2)
        first_bins = np.clip(first_bins, 0, fft_size // 2 - bin_count).astype(int)
        frequencies_hz = (first_bins + np.arange(bin_count)) * fs / fft_size

        center_gains = np.abs(_compute_frequency_response(center_hz, center_hz, erb_hz, fs))
        responses = _compute_frequency_response(frequencies_hz, center_hz, erb_hz, fs)
        responses /= center_gains
        responses[frequencies_hz == 0] /= 2  # The analytic signal doubles every bin but DC.
        # Delay each band, so that a mean of its samples is centered on the start of their interval.
        responses *= np.exp(-1j * np.pi * frequencies_hz * (1 / envelope_rate - 1 / band_rate))
        twiddles = np.exp(2j * np.pi * np.arange(bin_count // 2) / bin_count)
        index_bits = np.arange(bin_count).reshape([2] * int(math.log2(bin_count)))
        groups.append(
            BandGroup(
                first_band=int(bands[0]),
                first_bins=first_bins.ravel(),
                frequency_responses=(responses / fft_size).astype(np.complex64),
                twiddles=twiddles.astype(np.complex64),
                reversed_indices=index_bits.T.ravel(),
            )
        )
    return groups


def _compute_frequency_response(
    frequencies_hz: np.ndarray, center_hz: np.ndarray, erb_hz: np.ndarray, fs: int
) -> np.ndarray:
    """Return the unnormalized frequency response of Slaney's four-section gammatone filter.

    Each section is (1 - (cos θ + s sin θ) r/z) / (1 - 2 cos θ r/z + r²/z²), with s = ±(√2 ± 1).
    With u = 1 - cos θ r/z and v = sin θ r/z, that is (u - s v) / (u² + v²).
    """
    theta = 2 * np.pi * center_hz / fs
    r = np.exp(-2 * np.pi * 1.019 * erb_hz / fs)
    r_over_z = r * np.exp(-2j * np.pi * frequencies_hz / fs)
    u = 1 - r_over_z * np.cos(theta)
    v = r_over_z * np.sin(theta)
    numerator = u**4 - 6 * u**2 * v**2 + v**4  # The product of the four (u - s v).
    return numerator / (u**2 + v**2) ** 4


@kernel
def _transpose_to_lanes(rows: np.ndarray, out: np.ndarray) -> None:
    """Write up to LANES `rows` to the first columns of `out`, shape (row length, LANES)."""
    for n in range(len(out)):
        for lane in range(len(rows)):
            out[n, lane] = rows[lane, n]


@kernel
def _compute_envelopes(
    spectra: np.ndarray,
    first_band: int,
    first_bins: np.ndarray,
    frequency_responses: np.ndarray,
    twiddles: np.ndarray,
    reversed_indices: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write one group's magnitudes, without the blocks' overlap, averaged to the envelope rate.

    Args:
        spectra: Real and imaginary parts, with one block in each lane, shape (bins, 2, LANES).
        first_band: See `BandGroup`.
        first_bins: See `BandGroup`.
        frequency_responses: See `BandGroup`.
        twiddles: See `BandGroup`.
        reversed_indices: See `BandGroup`.
        out: Envelopes of all bands, shape (blocks, samples, bands).
    """
    size = len(reversed_indices)
    block_count, output_length, _ = out.shape
    first_sample = size * OVERLAP_MS // BLOCK_MS
    decimation_factor = (size - first_sample) // output_length
    scale = fill_vector(np.float32(1 / decimation_factor))
    z = np.empty((size, 2, LANES), np.float32)
    for band in range(len(first_bins)):
        for k in range(size):
            response = frequency_responses[band, k]
            h_real, h_imag = fill_vector(response.real), fill_vector(response.imag)
            x_real = load_vector(spectra, (first_bins[band] + k, 0))
            x_imag = load_vector(spectra, (first_bins[band] + k, 1))
            store_vector(z, (reversed_indices[k], 0), h_real * x_real - h_imag * x_imag)
            store_vector(z, (reversed_indices[k], 1), h_real * x_imag + h_imag * x_real)
        _apply_butterflies(z, twiddles)
        for n in range(output_length):
            start = first_sample + n * decimation_factor
            magnitude_sum = fill_vector(np.float32(0))
            for i in range(start, start + decimation_factor):
                real, imag = load_vector(z, (i, 0)), load_vector(z, (i, 1))
                magnitude_sum = magnitude_sum + compute_sqrt(real * real + imag * imag)
            store_vector(z, (n, 0), scale * magnitude_sum)  # Sample n < start is no longer needed.
        for block in range(block_count):
            for n in range(output_length):
                out[block, n, first_band + band] = z[n, 0, block]


@kernel
def _apply_butterflies(z: np.ndarray, twiddles: np.ndarray) -> None:
    """Compute a radix-2 FFT in place. `z`, shape (size, 2, LANES), is in bit-reversed order."""
    size = len(z)
    half_span = 1
    while half_span < size:
        twiddle_step = size // (2 * half_span)
        for span_index in range(twiddle_step):
            start = 2 * half_span * span_index
            for k in range(half_span):
                twiddle = twiddles[np.uint64(k * twiddle_step)]
                w_real, w_imag = fill_vector(twiddle.real), fill_vector(twiddle.imag)
                even, odd = start + k, start + k + half_span
                even_real, even_imag = load_vector(z, (even, 0)), load_vector(z, (even, 1))
                odd_real, odd_imag = load_vector(z, (odd, 0)), load_vector(z, (odd, 1))
                real = w_real * odd_real - w_imag * odd_imag
                imag = w_real * odd_imag + w_imag * odd_real
                store_vector(z, (even, 0), even_real + real)
                store_vector(z, (even, 1), even_imag + imag)
                store_vector(z, (odd, 0), even_real - real)
                store_vector(z, (odd, 1), even_imag - imag)
        half_span *= 2
