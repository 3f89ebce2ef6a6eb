"""STOI (Taal et al., IEEE TASLP 2011) and ESTOI (Jensen and Taal, IEEE/ACM TASLP 2016).

Both compare the third-octave envelopes of the reference, x, and of the signal, y, in segments of
30 frames. Envelopes have shape (bands, frames). A correlation with a constant envelope, such as
that of digital silence, is undefined and counts as 0.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.errors import InputError
from optenh.measures.base import Direction, Measure, Scorer

SAMPLE_RATE_HZ = 10_000
HOP_LENGTH = 128
FRAME_LENGTH = 2 * HOP_LENGTH
FFT_SIZE = 2 * FRAME_LENGTH
WINDOW = np.hanning(FRAME_LENGTH + 2)[1:-1].astype(np.float32)
FRAMES_PER_SEGMENT = 30
FRAMES_PER_BATCH = 256
MIN_DURATION_S = 0.41  # The shortest signal that has a complete segment.
SPEECH_DYNAMIC_RANGE_DB = 40
CLIPPING_FACTOR = 1 + 10 ** (15 / 20)  # Limits a frame's signal-to-distortion ratio to -15 dB.

BAND_COUNT = 15
LOWEST_CENTER_HZ = 150
BAND_EDGES_HZ = LOWEST_CENTER_HZ * 2 ** ((np.arange(BAND_COUNT + 1) - 0.5) / 3)
# Band i covers the FFT bins from BAND_EDGE_BINS[i] up to, but excluding, BAND_EDGE_BINS[i + 1].
BAND_EDGE_BINS = np.rint(BAND_EDGES_HZ * FFT_SIZE / SAMPLE_RATE_HZ).astype(np.int64)


class ResamplingFilter(NamedTuple):
    """A polyphase anti-aliasing filter.

    Attributes:
        phases: Time-reversed taps of each phase, shape (upsampling factor, taps).
        delay: Group delay in samples at the upsampled rate.
        downsampling_factor: The factor by which the filtered signal is decimated.
    """

    phases: np.ndarray
    delay: int
    downsampling_factor: int


def create_scorer(
    reference: Signal, fs: int, correlate_envelopes: Callable[[np.ndarray, np.ndarray], float]
) -> Scorer:
    """Return a function from a signal, shape (samples,), to its STOI or ESTOI.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
        correlate_envelopes: Maps the envelopes of reference and signal to the score.

    Raises:
        InputError: If `reference` has less than one segment of active speech.
    """
    resampled_reference = _resample_signal(reference, fs)
    frame_starts = find_speech_frames(resampled_reference)
    check_speech_duration(frame_starts, "STOI and ESTOI")
    reference_envelopes = _compute_envelopes(resampled_reference, frame_starts)

    def compute_score(signal: Signal) -> float:
        signal_envelopes = _compute_envelopes(_resample_signal(signal, fs), frame_starts)
        return correlate_envelopes(reference_envelopes, signal_envelopes)

    return compute_score


def find_speech_frames(reference: Signal) -> np.ndarray:
    """Return the index of the first sample of each frame within 40 dB of the maximum energy.

    Args:
        reference: Clean speech at 10 kHz, shape (samples,).
    """
    frames = _split_into_frames(reference)
    energies = np.einsum("fn,fn,n->f", frames, frames, WINDOW.astype(float) ** 2)
    threshold = energies.max() * 10 ** (-SPEECH_DYNAMIC_RANGE_DB / 10)
    return HOP_LENGTH * np.flatnonzero(energies > threshold)


def check_speech_duration(frame_starts: np.ndarray, measure_label: str) -> None:
    """Raise InputError, naming `measure_label`, unless `frame_starts` gives a complete segment."""
    if len(frame_starts) <= FRAMES_PER_SEGMENT:
        raise InputError(
            f"the reference has {len(frame_starts)} active frames; expected at least "
            f"{FRAMES_PER_SEGMENT + 1} ({1000 * MIN_DURATION_S:.0f} ms of speech) "
            f"for {measure_label}"
        )


def remove_silent_frames(signal: Signal, frame_starts: np.ndarray) -> np.ndarray:
    """Overlap-add the windowed speech frames, and split the result into frames again.

    Args:
        signal: At 10 kHz, shape (samples,).
        frame_starts: Index of the first sample of each speech frame, shape (frames,).

    Returns:
        Unwindowed float32 frames, shape (frames - 1, FRAME_LENGTH).
    """
    speech = np.zeros((len(frame_starts) + 1) * HOP_LENGTH, np.float32)
    _overlap_add_frames(signal, frame_starts, WINDOW, speech)
    return _split_into_frames(speech)


def _split_into_frames(signal: Signal) -> np.ndarray:
    """Return a view of the frames. As in the published code, none includes the last sample."""
    return sliding_window_view(signal[:-1], FRAME_LENGTH)[::HOP_LENGTH]


@cache
def _design_resampling_filter(fs: int) -> ResamplingFilter:
    """Design the Kaiser-windowed sinc filter of GNU Octave's `resample`, from `fs` to 10 kHz.

    Published scores use this filter. A sharper one changes them by more than 1e-4.
    """
    common_divisor = math.gcd(SAMPLE_RATE_HZ, fs)
    upsampling_factor = SAMPLE_RATE_HZ // common_divisor
    downsampling_factor = fs // common_divisor
    cutoff = 0.5 / max(upsampling_factor, downsampling_factor)
    attenuation_db = 60
    half_length = math.ceil((attenuation_db - 8) / (28.714 * cutoff / 10))
    taps = np.sinc(2 * cutoff * np.arange(-half_length, half_length + 1))
    taps *= np.kaiser(len(taps), 0.1102 * (attenuation_db - 8.7))
    taps = taps * upsampling_factor / taps.sum()
    # Pad each phase to a multiple of 32 taps, so that it fills complete SIMD vectors.
    taps = np.pad(taps, (0, -len(taps) % (32 * upsampling_factor)))
    phases = np.ascontiguousarray(taps.reshape(-1, upsampling_factor)[::-1].T, np.float32)
    return ResamplingFilter(phases, half_length, downsampling_factor)


def _resample_signal(signal: Signal, fs: int) -> Signal:
    """Return `signal` at 10 kHz as float32, scaled to a peak of about 1."""
    if fs == SAMPLE_RATE_HZ:
        return (signal / compute_peak(signal)).astype(np.float32)
    phases, delay, downsampling_factor = _design_resampling_filter(fs)
    upsampling_factor, tap_count = phases.shape
    padded = np.zeros(len(signal) + 2 * tap_count, np.float32)
    np.divide(signal, compute_peak(signal), out=padded[tap_count - 1 :][: len(signal)])
    output_length = math.ceil(len(signal) * upsampling_factor / downsampling_factor)
    resampled = np.empty(output_length, np.float32)
    _apply_polyphase_filter(padded, phases, delay, downsampling_factor, resampled)
    return resampled


def _compute_envelopes(signal: Signal, frame_starts: np.ndarray) -> np.ndarray:
    """Return the third-octave envelopes of the speech frames of a signal at 10 kHz."""
    frames = remove_silent_frames(signal, frame_starts)
    envelopes = np.empty((BAND_COUNT, len(frames)))
    for first_frame in range(0, len(frames), FRAMES_PER_BATCH):
        spectra = fft.rfft(frames[first_frame : first_frame + FRAMES_PER_BATCH] * WINDOW, FFT_SIZE)
        # In the float32 view, real and imaginary parts alternate, so bin indices double.
        _compute_band_norms(spectra.view(np.float32), 2 * BAND_EDGE_BINS, first_frame, envelopes)
    return envelopes


@kernel
def _apply_polyphase_filter(
    padded: np.ndarray, phases: np.ndarray, delay: int, downsampling_factor: int, out: np.ndarray
) -> None:
    """Resample `padded`, which starts with taps - 1 zeros, into `out`, one phase at a time."""
    upsampling_factor, tap_count = phases.shape
    for first_output in range(min(upsampling_factor, len(out))):
        start, phase = divmod(delay + first_output * downsampling_factor, upsampling_factor)
        taps = phases[phase]
        for n in range(first_output, len(out), upsampling_factor):
            sample = np.float32(0)
            for i in range(tap_count):
                # An unsigned index avoids numba's wraparound check, which prevents vectorization.
                sample += taps[i] * padded[np.uint64(start + i)]
            out[n] = sample
            start += downsampling_factor


@kernel
def _overlap_add_frames(
    signal: np.ndarray, frame_starts: np.ndarray, window: np.ndarray, out: np.ndarray
) -> None:
    """Add the windowed frames at `frame_starts` to `out`, one hop apart."""
    for frame in range(len(frame_starts)):
        source = signal[frame_starts[frame] :]
        destination = out[frame * HOP_LENGTH :]
        for n in range(FRAME_LENGTH):
            destination[n] += window[n] * source[n]


@kernel
def _compute_band_norms(
    spectra: np.ndarray, band_edges: np.ndarray, first_frame: int, out: np.ndarray
) -> None:
    """Write each band's norm in the real-valued `spectra` to `out`, from column `first_frame`."""
    for frame in range(len(spectra)):
        for band in range(len(out)):
            power = np.float32(0)
            for k in range(np.uint64(band_edges[band]), np.uint64(band_edges[band + 1])):
                power += spectra[frame, k] * spectra[frame, k]
            out[band, first_frame + frame] = np.sqrt(power)


@kernel
def _invert_centered_norm(sum_x: float, sum_xx: float, length: int) -> float:
    """Return 1 / ‖x - mean(x)‖ from Σx and Σx², or 0 if x is constant."""
    squared_norm = sum_xx - sum_x * sum_x / length
    return 1 / np.sqrt(squared_norm) if squared_norm > 1e-12 * sum_xx else 0.0


@kernel
def _compute_stoi(reference_envelopes: np.ndarray, signal_envelopes: np.ndarray) -> float:
    """Return the mean over bands and segments of the correlation of x with z = min(α y, c x).

    α = ‖x‖ / ‖y‖ equalizes the energies in a segment, and c is CLIPPING_FACTOR.
    """
    # Segments start one frame apart, so the inner loops run over segments i, and vectorize.
    band_count, frame_count = reference_envelopes.shape
    segment_count = frame_count - FRAMES_PER_SEGMENT + 1
    correlation_sum = 0.0
    for band in range(band_count):
        sums = np.zeros((7, segment_count))
        sum_x, sum_xx, sum_yy = sums[0], sums[1], sums[2]
        sum_z, sum_zz, sum_xz = sums[3], sums[4], sums[5]
        alpha = sums[6]
        for n in range(FRAMES_PER_SEGMENT):
            x, y = reference_envelopes[band, n:], signal_envelopes[band, n:]
            for i in range(segment_count):
                sum_x[i] += x[i]
                sum_xx[i] += x[i] * x[i]
                sum_yy[i] += y[i] * y[i]
        for i in range(segment_count):
            alpha[i] = np.sqrt(sum_xx[i] / sum_yy[i]) if sum_yy[i] > 0 else 0.0
        for n in range(FRAMES_PER_SEGMENT):
            x, y = reference_envelopes[band, n:], signal_envelopes[band, n:]
            for i in range(segment_count):
                z = min(alpha[i] * y[i], CLIPPING_FACTOR * x[i])
                sum_z[i] += z
                sum_zz[i] += z * z
                sum_xz[i] += z * x[i]
        for i in range(segment_count):
            x_scale = _invert_centered_norm(sum_x[i], sum_xx[i], FRAMES_PER_SEGMENT)
            z_scale = _invert_centered_norm(sum_z[i], sum_zz[i], FRAMES_PER_SEGMENT)
            covariance = sum_xz[i] - sum_x[i] * sum_z[i] / FRAMES_PER_SEGMENT
            correlation_sum += x_scale * z_scale * covariance
    return min(correlation_sum / (band_count * segment_count), 1.0)


@kernel
def _normalize_segment(envelopes: np.ndarray, first_frame: int, out: np.ndarray) -> None:
    """Write one segment to `out`, shape (bands, frames), with zero mean and unit norm per band."""
    for band in range(len(out)):
        x = envelopes[band, first_frame:]
        sum_x = sum_xx = 0.0
        for n in range(FRAMES_PER_SEGMENT):
            sum_x += x[n]
            sum_xx += x[n] * x[n]
        scale = _invert_centered_norm(sum_x, sum_xx, FRAMES_PER_SEGMENT)
        for n in range(FRAMES_PER_SEGMENT):
            out[band, n] = scale * (x[n] - sum_x / FRAMES_PER_SEGMENT)


@kernel
def _compute_estoi(reference_envelopes: np.ndarray, signal_envelopes: np.ndarray) -> float:
    """Return the mean correlation across bands, over all frames of all normalized segments."""
    band_count, frame_count = reference_envelopes.shape
    segment_count = frame_count - FRAMES_PER_SEGMENT + 1
    x = np.empty((band_count, FRAMES_PER_SEGMENT))
    y = np.empty((band_count, FRAMES_PER_SEGMENT))
    correlation_sum = 0.0
    for first_frame in range(segment_count):
        _normalize_segment(reference_envelopes, first_frame, x)
        _normalize_segment(signal_envelopes, first_frame, y)
        for n in range(FRAMES_PER_SEGMENT):
            sum_x = sum_xx = sum_y = sum_yy = sum_xy = 0.0
            for band in range(band_count):
                sum_x += x[band, n]
                sum_xx += x[band, n] * x[band, n]
                sum_y += y[band, n]
                sum_yy += y[band, n] * y[band, n]
                sum_xy += x[band, n] * y[band, n]
            x_scale = _invert_centered_norm(sum_x, sum_xx, band_count)
            y_scale = _invert_centered_norm(sum_y, sum_yy, band_count)
            correlation_sum += x_scale * y_scale * (sum_xy - sum_x * sum_y / band_count)
    return min(correlation_sum / (FRAMES_PER_SEGMENT * segment_count), 1.0)


_define_measure = partial(
    Measure,
    direction=Direction.HIGHER,
    range=(-1.0, 1.0),
    needs_reference=True,
    is_fast=True,
    min_seconds=MIN_DURATION_S,
)
STOI = _define_measure(
    name="stoi",
    label="STOI",
    summary="Intelligibility, from band envelopes",
    margin=0.01,
    prepare=partial(create_scorer, correlate_envelopes=_compute_stoi),
)
ESTOI = _define_measure(
    name="estoi",
    label="ESTOI",
    summary="Intelligibility, also in fluctuating noise",
    margin=0.02,
    prepare=partial(create_scorer, correlate_envelopes=_compute_estoi),
)
