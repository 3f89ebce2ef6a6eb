"""Hearing-aid speech quality index, version 2 (Kates and Arehart, J. Audio Eng. Soc. 2014).

The reference, after NAL-R amplification, and the signal both pass through the listener's ear model.

    HASQI = c² s (0.579 loudness + 0.421 slope)

c is the cepstral correlation of the envelopes, and s the correlation of the basilar-membrane
vibrations. The other two terms compare the long-term spectra. The model's internal noise has a
fixed seed, so scores are deterministic.
"""

from functools import cache, partial

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.hearing import Ear
from optenh.hearing.cochlea import BAND_COUNT, CENTER_FREQUENCIES_HZ
from optenh.hearing.ear_model import (
    AUDIBILITY_THRESHOLD_DB,
    CEPSTRAL_BASIS,
    MAX_DURATION_S,
    EarModel,
    find_audible_frames,
    normalize_rows,
    quantize_to_int16,
)
from optenh.measures.adapters.hearing_loss import EarScorer, create_better_ear_scorer
from optenh.measures.base import Direction, Measure

# Lengths are in samples at the ear model's 24 kHz. The first and last segment are half segments.
HOP_LENGTH = 192
SEGMENT_LENGTH = 2 * HOP_LENGTH
MAX_LAG = 24
LAG_COUNT = 2 * MAX_LAG + 1
WINDOW = np.hanning(SEGMENT_LENGTH).astype(np.float32)
# Models the loss of inner-hair-cell synchronization above 3.5 kHz.
SYNCHRONIZATION_WEIGHTS = (1 + (CENTER_FREQUENCIES_HZ / 3_500) ** 10) ** -0.5

NOISE_LEVEL_DB = -75
NOISE_LENGTH = 2**17
NOISE_OFFSET_PER_BAND = 7_919  # Each band reads a different part of one noise sequence.


def create_ear_scorer(reference: Signal, fs: int) -> EarScorer:
    """Return a function from one ear's calibrated signal and thresholds to its HASQI.

    Args:
        reference: Clean speech, shape (samples,), where an RMS of 1 is `UNIT_RMS_DB_SPL`.
        fs: Sample rate in Hz.
    """

    @cache
    def get_scorer(ear: Ear) -> _HasqiScorer:
        return _HasqiScorer(reference, fs, ear)

    return lambda signal, ear: get_scorer(ear).score(signal)


class _HasqiScorer:
    """Holds one ear's response to the reference, and compares signals with it."""

    def __init__(self, reference: Signal, fs: int, ear: Ear) -> None:
        self._ear = ear
        self._ear_model = EarModel(reference, fs, for_quality=True)
        response = self._ear_model.process_reference(ear)
        segment_levels_db = _average_segments(response.envelope)
        self._is_audible = find_audible_frames(segment_levels_db)
        self._segment_levels_db = segment_levels_db[self._is_audible]
        self._long_term_levels_db = response.levels_db
        self._vibration, self._quantization_steps = quantize_to_int16(response.vibration)

    def score(self, signal: Signal) -> float:
        """Return the HASQI of a calibrated signal, shape (samples,)."""
        if len(self._segment_levels_db) < 2:  # The reference itself is inaudible to this ear.
            return 0.0
        response = self._ear_model.process_signal(signal, self._ear)
        cepstral_correlation = self._correlate_cepstra(response.envelope)
        vibration_correlation = self._correlate_vibrations(response.vibration)
        linear_term = _compare_long_term_spectra(self._long_term_levels_db, response.levels_db)
        return cepstral_correlation**2 * vibration_correlation * linear_term

    def _correlate_cepstra(self, envelope: np.ndarray) -> float:
        """Return c, the cepstral coefficients' mean absolute correlation in audible segments."""
        segment_levels_db = _average_segments(envelope)[self._is_audible]
        reference_cepstra = normalize_rows(CEPSTRAL_BASIS.T @ self._segment_levels_db.T)
        signal_cepstra = normalize_rows(CEPSTRAL_BASIS.T @ segment_levels_db.T)
        return np.abs((reference_cepstra * signal_cepstra).sum(axis=1)).mean()

    def _correlate_vibrations(self, vibration: np.ndarray) -> float:
        """Return s, the weighted mean of the vibration correlations where they are audible."""
        correlations, levels_db = _correlate_segments(
            reference_vibration=self._vibration,
            quantization_steps=self._quantization_steps,
            signal_vibration=vibration,
            window=WINDOW,
            noise=_generate_internal_noise(),
        )
        is_audible = (levels_db > AUDIBILITY_THRESHOLD_DB) & find_audible_frames(levels_db)[:, None]
        if not is_audible.any():
            return 0.0
        weights = np.where(is_audible, SYNCHRONIZATION_WEIGHTS, 0)
        return (weights * correlations).sum() / weights.sum()


def _compare_long_term_spectra(reference_db: np.ndarray, signal_db: np.ndarray) -> float:
    """Return 0.579 loudness + 0.421 slope, from long-term levels in dB SL, shape (bands,)."""
    x = 10 ** (reference_db / 20)
    y = 10 ** (signal_db / 20)
    difference = x / x.sum() - y / y.sum()
    loudness = np.clip(1 - BAND_COUNT * (difference.std() / 2.5), 0, 1)
    slope = np.clip(1 - BAND_COUNT * np.diff(difference).std(), 0, 1)
    return 0.579 * loudness + 0.421 * slope


def _average_segments(envelope: np.ndarray) -> np.ndarray:
    """Return the windowed means of `envelope`, shape (samples, bands), as (segments, bands)."""
    hop_count = len(envelope) // HOP_LENGTH
    hops = envelope[: hop_count * HOP_LENGTH].reshape(-1, HOP_LENGTH, BAND_COUNT)
    rising, falling = (half / half.sum() @ hops for half in np.split(WINDOW, 2))
    return np.vstack([falling[:1], (rising[1:-1] + falling[2:]) / 2, rising[-1:]])


@cache
def _generate_internal_noise() -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal(NOISE_LENGTH + SEGMENT_LENGTH, np.float32)
    return noise * np.float32(10 ** (NOISE_LEVEL_DB / 20))


@kernel
def _autocorrelate_window(window: np.ndarray) -> np.ndarray:
    """Return the autocorrelation of `window` at lags from -MAX_LAG to MAX_LAG."""
    autocorrelation = np.empty(LAG_COUNT, np.float32)
    for i in range(LAG_COUNT):
        lag = abs(i - MAX_LAG)
        autocorrelation[i] = (window[lag:] * window[: len(window) - lag]).sum()
    return autocorrelation


@kernel
def _correlate_segments(
    reference_vibration: np.ndarray,
    quantization_steps: np.ndarray,
    signal_vibration: np.ndarray,
    window: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Cross-correlate the windowed vibrations in each segment and band.

    Args:
        reference_vibration: int16, shape (bands, samples).
        quantization_steps: The scale of each band of `reference_vibration`, shape (bands,).
        signal_vibration: Shape (bands, samples).
        window: Shape (SEGMENT_LENGTH,).
        noise: Internal noise, which is added to `signal_vibration`.

    Returns:
        The maximum over lags of the absolute normalized cross-covariance, and the level of the
        reference in dB SL. Both have shape (segments, bands).
    """
    band_count = len(reference_vibration)
    segment_count = reference_vibration.shape[1] // HOP_LENGTH
    correlations = np.zeros((segment_count, band_count))
    levels_db = np.zeros((segment_count, band_count))
    full_autocorrelation = _autocorrelate_window(window)
    half_autocorrelation = _autocorrelate_window(window[HOP_LENGTH:])
    x = np.zeros(SEGMENT_LENGTH, np.float32)
    padded_y = np.zeros(SEGMENT_LENGTH + 2 * MAX_LAG, np.float32)
    y = padded_y[MAX_LAG:]

    for band in range(band_count):
        step = quantization_steps[band]
        for segment in range(segment_count):
            if segment == 0 or segment == segment_count - 1:
                length = HOP_LENGTH
                window_autocorrelation = half_autocorrelation
            else:
                length = SEGMENT_LENGTH
                window_autocorrelation = full_autocorrelation
            window_start = HOP_LENGTH if segment == 0 else 0  # The first half segment falls.
            weights = window[window_start:]
            start = segment * HOP_LENGTH
            reference_samples = reference_vibration[band, start:]
            signal_samples = signal_vibration[band, start:]
            noise_samples = noise[(start + NOISE_OFFSET_PER_BAND * band) % NOISE_LENGTH :]

            x_mean = y_mean = x_energy = y_energy = np.float32(0)
            for n in range(length):
                x_sample = weights[n] * step * np.float32(reference_samples[n])
                y_sample = weights[n] * (signal_samples[n] + noise_samples[n])
                x[n] = x_sample
                y[n] = y_sample
                x_mean += x[n] / np.float32(length)
                y_mean += y[n] / np.float32(length)
            for n in range(length):
                x[n] -= x_mean
                y[n] -= y_mean
                x_energy += x[n] * x[n]
                y_energy += y[n] * y[n]
            y[length:] = 0
            window_energy = window_autocorrelation[MAX_LAG]
            # Computed apart from the division, which fastmath would otherwise merge with it into
            # an approximate reciprocal square root.
            norm_product = np.sqrt(x_energy * y_energy)

            # The ear model scales the vibration so that its amplitude is the level in dB SL.
            levels_db[segment, band] = np.sqrt(2 * x_energy / window_energy)
            if levels_db[segment, band] > 1:  # Lower levels are inaudible, and have no weight.
                max_covariance = np.float32(0)
                for i in range(LAG_COUNT):
                    shifted_y = padded_y[i:]
                    covariance = np.float32(0)
                    for n in range(length):
                        covariance += x[n] * shifted_y[n]
                    max_covariance = max(
                        max_covariance, abs(covariance) / window_autocorrelation[i]
                    )
                correlation = max_covariance * window_energy / norm_product
                correlations[segment, band] = min(correlation, 1)
    return correlations, levels_db


HASQI = Measure(
    name="hasqi",
    label="HASQI",
    summary="Quality for an audiogram, at the better ear",
    direction=Direction.HIGHER,
    range=(0.0, 1.0),
    margin=0.01,
    needs_reference=True,
    needs_audiogram=True,
    is_binaural=True,
    max_seconds=MAX_DURATION_S,
    prepare=partial(create_better_ear_scorer, create_ear_scorer),
)
