"""Modified binaural STOI (Andersen et al., Speech Communication 102, 2018).

An equalization-cancellation (EC) stage subtracts one ear from the other, after a level difference γ
and a delay τ, both with random jitter. For each band and segment, the score is the correlation of
the power envelopes of reference (x) and signal (y), at the EC parameters or the single ear that
maximizes E(x, x) / E(y, y). The signals must already be aligned.

With L and R the band powers of the ears, C their cross-spectrum, and ⟨u, v⟩ the sum of u v over a
segment after removing the means, the expected covariance after the EC stage is

    E(a, b) = (g² ⟨La, Lb⟩ + ⟨Ra, Rb⟩ / g²) exp(2s²) + ⟨La, Rb⟩ + ⟨Ra, Lb⟩ + 2 Re⟨Ca, Cb*⟩
        - 2 exp((s² - t²) / 2) Re{exp(-jωτ) [g (⟨La, Cb⟩ + ⟨Lb, Ca⟩) + (⟨Ra, Cb⟩ + ⟨Rb, Ca⟩) / g]}
        + 2 exp(-2t²) Re{exp(-2jωτ) ⟨Ca, Cb⟩}

where g = 10^(γ / 20), and s and t are the standard deviations of the level and phase jitter.
"""

from functools import cache

import numpy as np
from scipy import fft

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.builtin import stoi

# As in STOI. It is repeated because numba's cache does not track constants from other files.
FRAMES_PER_SEGMENT = 30
# The grid of EC parameters.
INTERAURAL_DELAYS_S = np.linspace(-0.001, 0.001, 100)
LEVEL_DIFFERENCES_DB = np.linspace(-20, 20, 40)
MIN_VARIANCE = 1e-12

# E(a, b) depends on the signals only through nine real inner products, stored at these indices.
LL = 0  # ⟨La, Lb⟩
RR = 1  # ⟨Ra, Rb⟩
LR = 2  # ⟨La, Rb⟩ + ⟨Ra, Lb⟩ + 2 Re⟨Ca, Cb*⟩
LC_REAL = 3  # ⟨La, Cb⟩ + ⟨Lb, Ca⟩
LC_IMAG = 4
RC_REAL = 5  # ⟨Ra, Cb⟩ + ⟨Rb, Ca⟩
RC_IMAG = 6
CC_REAL = 7  # ⟨Ca, Cb⟩
CC_IMAG = 8
PRODUCT_COUNT = 9


def create_scorer(reference: Signal, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples, 1 or 2), to its MBSTOI.

    Args:
        reference: Clean speech, shape (samples, 1 or 2). A single channel goes to both ears.
        fs: Sample rate in Hz.

    Raises:
        InputError: If `reference` has less than one segment of active speech.
    """
    reference_ears = _resample_ears(reference, fs)
    left, right = reference_ears
    frame_starts = np.union1d(stoi.find_speech_frames(left), stoi.find_speech_frames(right))
    stoi.check_speech_duration(frame_starts, "MBSTOI")
    reference_envelopes = _compute_envelopes(reference_ears, frame_starts)

    def compute_mbstoi(signal: Signal) -> float:
        signal_envelopes = _compute_envelopes(_resample_ears(signal, fs), frame_starts)
        return _correlate_envelopes(
            reference_envelopes,
            signal_envelopes,
            _compute_level_factors(),
            _compute_delay_factors(),
        )

    return compute_mbstoi


def _resample_ears(signal: Signal, fs: int) -> np.ndarray:
    """Return the left and right ear at 10 kHz, shape (2, samples), scaled to a peak of about 1.

    The published code uses FFT resampling. Another resampler changes scores by up to 0.006.
    """
    from scipy.signal import resample

    channels = (signal.T / compute_peak(signal)).astype(np.float32, order="C")
    if fs != stoi.SAMPLE_RATE_HZ:
        channels = resample(channels, int(len(signal) * stoi.SAMPLE_RATE_HZ / fs + 1), axis=1)
    return channels[[0, -1]]


def _compute_envelopes(ears: np.ndarray, frame_starts: np.ndarray) -> np.ndarray:
    """Return L, R, Re C and Im C of the speech frames, shape (bands, 4, frames)."""
    left_frames, right_frames = (stoi.remove_silent_frames(ear, frame_starts) for ear in ears)
    batch_envelopes = []
    for first_frame in range(0, len(left_frames), stoi.FRAMES_PER_BATCH):
        batch = slice(first_frame, first_frame + stoi.FRAMES_PER_BATCH)
        left = _transform_frames(left_frames[batch])
        right = _transform_frames(right_frames[batch])
        cross = left * right.conj()
        spectra = [(left * left.conj()).real, (right * right.conj()).real, cross.real, cross.imag]
        band_sums = np.add.reduceat(spectra, stoi.BAND_EDGE_BINS[:-1], axis=2, dtype=float)
        batch_envelopes.append(band_sums)
    return np.ascontiguousarray(np.concatenate(batch_envelopes, axis=1).transpose(2, 0, 1))


def _transform_frames(frames: np.ndarray) -> np.ndarray:
    """Return the spectra of the windowed frames, up to the upper edge of the highest band."""
    return fft.rfft(frames * stoi.WINDOW, stoi.FFT_SIZE)[:, : stoi.BAND_EDGE_BINS[-1]]


@cache
def _compute_level_factors() -> np.ndarray:
    """Return gⁿ exp(n² s² / 2) for n = 2, -2, 1, -1, shape (4, levels)."""
    g = 10 ** (LEVEL_DIFFERENCES_DB / 20)
    s = 2**0.5 * 1.5 * (1 + (np.abs(LEVEL_DIFFERENCES_DB) / 13) ** 1.6) * np.log(10) / 20
    return np.array([g**n * np.exp(n**2 * s**2 / 2) for n in (2, -2, 1, -1)])


@cache
def _compute_delay_factors() -> np.ndarray:
    """Return the factors of E that depend on τ, shape (bands, 4, delays).

    They multiply the real and imaginary part of the square bracket, then those of ⟨Ca, Cb⟩.
    """
    tau = INTERAURAL_DELAYS_S
    omega = 2 * np.pi * stoi.LOWEST_CENTER_HZ * 2 ** (np.arange(stoi.BAND_COUNT)[:, None] / 3)
    t = omega * 2**0.5 * 65e-6 * (1 + np.abs(tau) / 0.0016)
    first, second = (np.exp(-(n**2) * t**2 / 2 - 1j * n * omega * tau) for n in (1, 2))
    return np.stack([-2 * first.real, 2 * first.imag, 2 * second.real, -2 * second.imag], axis=1)


@kernel
def _normalize_segment(envelopes: np.ndarray, first_frame: int, out: np.ndarray) -> None:
    """Write one segment of a band to `out`, shape (4, frames), with zero-mean rows and unit norm.

    The unit norm keeps the inner products within the range of float32.
    """
    for row in range(4):
        mean = envelopes[row, first_frame : first_frame + FRAMES_PER_SEGMENT].sum()
        mean /= FRAMES_PER_SEGMENT
        for n in range(FRAMES_PER_SEGMENT):
            out[row, n] = envelopes[row, first_frame + n] - mean
    out /= np.sqrt((out * out).sum()) + 1e-100


@kernel
def _compute_inner_products(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """Write the nine inner products of two segments, each of shape (4, frames), to `out`."""
    out[:] = 0
    for n in range(FRAMES_PER_SEGMENT):
        la, ra, ca_real, ca_imag = a[0, n], a[1, n], a[2, n], a[3, n]
        lb, rb, cb_real, cb_imag = b[0, n], b[1, n], b[2, n], b[3, n]
        out[LL] += la * lb
        out[RR] += ra * rb
        out[LR] += la * rb + ra * lb + 2 * (ca_real * cb_real + ca_imag * cb_imag)
        out[LC_REAL] += la * cb_real + lb * ca_real
        out[LC_IMAG] += la * cb_imag + lb * ca_imag
        out[RC_REAL] += ra * cb_real + rb * ca_real
        out[RC_IMAG] += ra * cb_imag + rb * ca_imag
        out[CC_REAL] += ca_real * cb_real - ca_imag * cb_imag
        out[CC_IMAG] += ca_real * cb_imag + ca_imag * cb_real


@kernel
def _apply_level_factors(
    products: np.ndarray, level_factors: np.ndarray, level: int
) -> tuple[float, float, float]:
    """Return the first line of E, and the real and imaginary part of its square bracket."""
    left_gain, right_gain = level_factors[2, level], level_factors[3, level]
    constant = (
        level_factors[0, level] * products[LL]
        + level_factors[1, level] * products[RR]
        + products[LR]
    )
    real = left_gain * products[LC_REAL] + right_gain * products[RC_REAL]
    imag = left_gain * products[LC_IMAG] + right_gain * products[RC_IMAG]
    return constant, real, imag


@kernel
def _compute_expected_covariance(
    products: np.ndarray,
    level_factors: np.ndarray,
    delay_factors: np.ndarray,
    level: int,
    delay: int,
) -> float:
    """Return E for one band at the grid indices `level` and `delay`."""
    constant, real, imag = _apply_level_factors(products, level_factors, level)
    return (
        constant
        + real * delay_factors[0, delay]
        + imag * delay_factors[1, delay]
        + products[CC_REAL] * delay_factors[2, delay]
        + products[CC_IMAG] * delay_factors[3, delay]
    )


@kernel
def _find_maximum_index(float_bits: np.ndarray) -> int:
    """Return the index of the first maximum of float32 values, given their int32 view.

    Positive floats are ordered like their bit patterns, and an integer maximum vectorizes.
    """
    maximum = np.int32(-(2**31))
    for i in range(len(float_bits)):
        maximum = max(maximum, float_bits[i])
    index = 0
    while float_bits[index] != maximum:
        index += 1
    return index


@kernel
def _correlate_envelopes(
    reference_envelopes: np.ndarray,
    signal_envelopes: np.ndarray,
    level_factors: np.ndarray,
    delay_factors: np.ndarray,
) -> float:
    """Return the mean over bands and segments of E(x, y) / √(E(x, x) E(y, y))."""
    band_count = len(reference_envelopes)
    segment_count = reference_envelopes.shape[2] - FRAMES_PER_SEGMENT + 1
    level_count = level_factors.shape[1]
    delay_count = delay_factors.shape[2]
    x = np.empty((4, FRAMES_PER_SEGMENT))
    y = np.empty((4, FRAMES_PER_SEGMENT))
    xx = np.empty(PRODUCT_COUNT)
    yy = np.empty(PRODUCT_COUNT)
    xy = np.empty(PRODUCT_COUNT)
    # The last line of E(x, x) and E(y, y), which does not depend on the level difference.
    x_cc_term = np.empty(delay_count, np.float32)
    y_cc_term = np.empty(delay_count, np.float32)
    ratios = np.empty((level_count, delay_count), np.float32)
    ratio_bits = ratios.view(np.int32).ravel()
    correlation_sum = 0.0

    for band in range(band_count):
        factors = delay_factors[band]
        real_factors = factors[0].astype(np.float32)
        imag_factors = factors[1].astype(np.float32)
        for first_frame in range(segment_count):
            _normalize_segment(reference_envelopes[band], first_frame, x)
            _normalize_segment(signal_envelopes[band], first_frame, y)
            _compute_inner_products(x, x, xx)
            _compute_inner_products(y, y, yy)
            _compute_inner_products(x, y, xy)

            # Search the grid for the maximum of E(x, x) / E(y, y), in float32 for speed.
            for i in range(delay_count):
                x_cc_term[i] = xx[CC_REAL] * factors[2, i] + xx[CC_IMAG] * factors[3, i]
                y_cc_term[i] = yy[CC_REAL] * factors[2, i] + yy[CC_IMAG] * factors[3, i]
            for level in range(level_count):
                x_constant, x_real, x_imag = _apply_level_factors(xx, level_factors, level)
                y_constant, y_real, y_imag = _apply_level_factors(yy, level_factors, level)
                for i in range(delay_count):
                    numerator = (
                        np.float32(x_constant)
                        + np.float32(x_real) * real_factors[i]
                        + np.float32(x_imag) * imag_factors[i]
                        + x_cc_term[i]
                    )
                    denominator = (
                        np.float32(y_constant)
                        + np.float32(y_real) * real_factors[i]
                        + np.float32(y_imag) * imag_factors[i]
                        + y_cc_term[i]
                    )
                    ratios[level, i] = numerator / max(denominator, np.float32(MIN_VARIANCE))
            level, delay = divmod(_find_maximum_index(ratio_bits), delay_count)
            x_variance = _compute_expected_covariance(xx, level_factors, factors, level, delay)
            y_variance = _compute_expected_covariance(yy, level_factors, factors, level, delay)
            covariance = _compute_expected_covariance(xy, level_factors, factors, level, delay)

            # A single ear replaces the EC stage if its ratio of variances is higher.
            for ear in range(LL, RR + 1):
                if yy[ear] > MIN_VARIANCE and xx[ear] * y_variance > x_variance * yy[ear]:
                    x_variance = xx[ear]
                    y_variance = yy[ear]
                    covariance = xy[ear]
            if min(x_variance, y_variance) > MIN_VARIANCE:
                correlation_sum += covariance / np.sqrt(x_variance * y_variance)
    return min(correlation_sum / (band_count * segment_count), 1.0)


MBSTOI = Measure(
    name="mbstoi",
    label="MBSTOI",
    summary="Binaural intelligibility",
    direction=Direction.HIGHER,
    range=(-1.0, 1.0),
    margin=0.01,
    needs_reference=True,
    is_binaural=True,
    min_seconds=stoi.MIN_DURATION_S,
    prepare=create_scorer,
)
