"""Distances between all-pole models: log-likelihood ratio, Itakura-Saito and cepstral distance.

The definitions are those of Loizou, "Speech Enhancement: Theory and Practice". For each frame, r is
the autocorrelation, R its Toeplitz matrix, a the prediction-error filter, and g = aᵀRa the energy
of the prediction error.

Arrays have shape (order + 1, frames), so that the recursions vectorize over frames.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.dsp import framing

RETAINED_FRAME_FRACTION = 0.95  # The frames with the largest distances are excluded from the mean.


class AllPoleModel:
    """Linear prediction of each frame of a signal, after scaling the signal to a peak of 1.

    Args:
        signal: Shape (samples,).
        frame_starts: Index of each frame's first sample, shape (frames,).
        fs: Sample rate in Hz. The order is 10 below 10 kHz, and otherwise 16.

    Attributes:
        peak: Peak magnitude of the signal before scaling.
        autocorrelation: r, shape (order + 1, frames).
        coefficients: a, shape (order + 1, frames), with a[0] = 1.
        is_valid: False for all-zero frames, which have no model. Shape (frames,).
    """

    def __init__(self, signal: Signal, frame_starts: np.ndarray, fs: int) -> None:
        order = 10 if fs < 10_000 else 16
        self.peak = compute_peak(signal)
        scaled_window = framing.get_window(fs) / self.peak
        self.autocorrelation = _compute_autocorrelation(signal, frame_starts, scaled_window, order)
        self.coefficients = _solve_levinson_durbin(self.autocorrelation)
        self.is_valid = self.autocorrelation[0] > 0

    @cached_property
    def error_energy(self) -> np.ndarray:
        """The prediction error energy g, shape (frames,)."""
        return _compute_residual_energy(self.coefficients, self.autocorrelation)

    @cached_property
    def cepstrum(self) -> np.ndarray:
        """The LPC cepstrum c, shape (order + 1, frames), with c[0] = 0."""
        return _compute_cepstrum(self.coefficients)


type FrameDistance = Callable[[AllPoleModel, AllPoleModel], np.ndarray]


def create_scorer(
    reference: Signal, fs: int, compute_distances: FrameDistance, max_distance: float
) -> Scorer:
    """Return a function from a signal, shape (samples,), to its trimmed mean frame distance.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
        compute_distances: Maps the models of reference and signal to a distance for each frame.
        max_distance: Upper limit of a frame's distance, and its value where it is undefined.
    """
    frame_starts, _ = framing.find_nonsilent_frames(reference, fs)
    reference_model = AllPoleModel(reference, frame_starts, fs)
    # Halves round up, as in MATLAB.
    retained_count = int(RETAINED_FRAME_FRACTION * len(frame_starts) + 0.5)

    def compute_mean_distance(signal: Signal) -> float:
        signal_model = AllPoleModel(signal, frame_starts, fs)
        with np.errstate(all="ignore"):  # np.fmin replaces NaN with the limit.
            distances = np.fmin(compute_distances(reference_model, signal_model), max_distance)
        distances[~signal_model.is_valid] = max_distance
        return np.sort(distances)[:retained_count].clip(0).mean()

    return compute_mean_distance


def _compute_llr(x: AllPoleModel, y: AllPoleModel) -> np.ndarray:
    """Return ln(a_yᵀ R_x a_y / g_x)."""
    return np.log(_compute_residual_energy(y.coefficients, x.autocorrelation) / x.error_energy)


def _compute_itakura_saito(x: AllPoleModel, y: AllPoleModel) -> np.ndarray:
    """Return a_yᵀ R_x a_y / g_y + ln(g_y / g_x) - 1."""
    g_x = x.error_energy
    g_y = y.error_energy * np.square(y.peak / x.peak)  # Restores the signals' relative level.
    return _compute_residual_energy(y.coefficients, x.autocorrelation) / g_y + np.log(g_y / g_x) - 1


def _compute_cepstral_distance(x: AllPoleModel, y: AllPoleModel) -> np.ndarray:
    """Return (10 / ln 10) √(2 Σ (c_x - c_y)²), in dB."""
    return 10 / np.log(10) * np.sqrt(2 * np.square(x.cepstrum - y.cepstrum).sum(axis=0))


@kernel
def _compute_autocorrelation(
    signal: np.ndarray, frame_starts: np.ndarray, window: np.ndarray, order: int
) -> np.ndarray:
    """Return r[lag] = Σ s[n] s[n + lag] for each windowed frame s."""
    frame_length = len(window)
    r = np.empty((order + 1, len(frame_starts)))
    # The lag loop is unrolled by four to share the loads of s[n], so the buffers are padded.
    s = np.zeros(frame_length + order + 4)
    lag_sums = np.empty(order + 4)
    for frame in range(len(frame_starts)):
        samples = signal[frame_starts[frame] :]
        for n in range(frame_length):
            s[n] = window[n] * samples[n]
        for lag in range(0, order + 1, 4):
            shifted = s[lag:]
            sum_0 = sum_1 = sum_2 = sum_3 = 0.0
            for n in range(frame_length):
                sum_0 += s[n] * shifted[n]
                sum_1 += s[n] * shifted[n + 1]
                sum_2 += s[n] * shifted[n + 2]
                sum_3 += s[n] * shifted[n + 3]
            lag_sums[lag] = sum_0
            lag_sums[lag + 1] = sum_1
            lag_sums[lag + 2] = sum_2
            lag_sums[lag + 3] = sum_3
        for lag in range(order + 1):
            r[lag, frame] = lag_sums[lag]
    return r


@kernel
def _solve_levinson_durbin(r: np.ndarray) -> np.ndarray:
    """Return the prediction-error filters a that minimize aᵀRa.

    The recursion stops early for a frame that a lower order predicts exactly, such as a pure tone.
    """
    coefficient_count, frame_count = r.shape
    a = np.zeros((coefficient_count, frame_count))
    previous_a = np.zeros((coefficient_count, frame_count))
    error = r[0].copy()
    reflection = np.empty(frame_count)
    for frame in range(frame_count):
        a[0, frame] = 1
    for order in range(1, coefficient_count):
        for frame in range(frame_count):
            reflection[frame] = 0
        for i in range(order):
            for frame in range(frame_count):
                reflection[frame] -= a[i, frame] * r[order - i, frame]
                previous_a[i, frame] = a[i, frame]
        for frame in range(frame_count):
            is_stable = error[frame] > max(1e-13 * r[0, frame], abs(reflection[frame]))
            reflection[frame] = reflection[frame] / error[frame] if is_stable else 0.0
            error[frame] = error[frame] * (1 - reflection[frame] ** 2) if is_stable else 0.0
        for i in range(order):
            for frame in range(frame_count):
                a[order - i, frame] += reflection[frame] * previous_a[i, frame]
    return a


@kernel
def _compute_residual_energy(a: np.ndarray, r: np.ndarray) -> np.ndarray:
    """Return aᵀRa: the energy of a frame with autocorrelation `r` after the filter `a`."""
    coefficient_count, frame_count = a.shape
    energy = np.zeros(frame_count)
    for lag in range(coefficient_count):
        diagonal_count = 1.0 if lag == 0 else 2.0  # R is symmetric.
        for i in range(coefficient_count - lag):
            for frame in range(frame_count):
                energy[frame] += diagonal_count * a[i, frame] * a[i + lag, frame] * r[lag, frame]
    for frame in range(frame_count):  # Smaller values are rounding error.
        energy[frame] = max(energy[frame], 1e-15 * r[0, frame])
    return energy


@kernel
def _compute_cepstrum(a: np.ndarray) -> np.ndarray:
    """Return c[m] = -a[m] - Σ (i / m) c[i] a[m - i], where i runs from 1 to m - 1."""
    c = np.zeros(a.shape)
    for m in range(1, len(a)):
        for frame in range(a.shape[1]):
            c[m, frame] = -a[m, frame]
        for i in range(1, m):
            for frame in range(a.shape[1]):
                c[m, frame] -= i / m * c[i, frame] * a[m - i, frame]
    return c


_define_measure = partial(
    Measure,
    direction=Direction.LOWER,
    needs_reference=True,
    is_fast=True,
    rates=framing.SAMPLE_RATES_HZ,
)
LLR = _define_measure(
    name="llr",
    label="LLR",
    summary="Mismatch of the spectral envelopes",
    range=(0.0, 2.0),
    margin=0.05,
    prepare=partial(create_scorer, compute_distances=_compute_llr, max_distance=2),
)
ITAKURA_SAITO = _define_measure(
    name="itakura_saito",
    label="Itakura-Saito",
    summary="Mismatch of the spectral envelopes and their levels",
    range=(0.0, 100.0),
    margin=0.5,
    prepare=partial(create_scorer, compute_distances=_compute_itakura_saito, max_distance=100),
)
CEPSTRAL_DISTANCE = _define_measure(
    name="cepstral_distance",
    label="Cepstral distance",
    summary="Distance between the log spectral envelopes",
    range=(0.0, 10.0),
    unit="dB",
    margin=0.2,
    prepare=partial(create_scorer, compute_distances=_compute_cepstral_distance, max_distance=10),
)
