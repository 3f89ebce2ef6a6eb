"""Hearing-aid speech perception index, version 2 (Kates and Arehart, Speech Communication, 2021).

The reference passes through a normal ear model, and the signal through the listener's. Their
cepstral coefficients are correlated in ten modulation bands, and an ensemble of neural networks
maps the correlations to intelligibility. The published dither is omitted, so scores are
deterministic.
"""

import json
from functools import cache, partial
from importlib.resources import files

import numpy as np
from scipy import fft
from scipy.special import expit

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.errors import InputError
from optenh.hearing import NORMAL_AUDIOGRAM, Ear
from optenh.hearing.ear_model import (
    CEPSTRAL_BASIS,
    MAX_DURATION_S,
    EarModel,
    find_audible_frames,
    normalize_rows,
)
from optenh.measures.adapters.hearing_loss import EarScorer, create_better_ear_scorer
from optenh.measures.base import Direction, Measure

DECIMATION_FACTOR = 9
SMOOTHING_WINDOW = (np.hanning(54)[1:-1] / np.hanning(54).sum()).astype(np.float32)
MIN_AUDIBLE_FRAME_COUNT = 2

MODULATION_FREQUENCIES_HZ = (2, 6, 10, 16, 25, 40, 64, 100, 160, 256)
# The networks were fitted with filters designed for this rate, not for the actual 2,667 Hz.
FILTER_DESIGN_RATE_HZ = 2_560
MAX_FILTER_HALF_LENGTH = 307


def create_ear_scorer(reference: Signal, fs: int) -> EarScorer:
    """Return a function from one ear's calibrated signal and thresholds to its HASPI.

    Args:
        reference: Clean speech, shape (samples,), where an RMS of 1 is `UNIT_RMS_DB_SPL`.
        fs: Sample rate in Hz.

    Raises:
        InputError: If `reference` is inaudible with normal hearing.
    """
    ear_model = EarModel(reference, fs)
    reference_response = ear_model.process_reference(NORMAL_AUDIOGRAM.ears[0])
    reference_levels_db = _decimate_envelope(reference_response.envelope, SMOOTHING_WINDOW)
    is_audible = find_audible_frames(reference_levels_db)
    audible_frame_count = np.count_nonzero(is_audible)
    if audible_frame_count < MIN_AUDIBLE_FRAME_COUNT:
        raise InputError(
            f"the reference is too quiet for HASPI: {audible_frame_count} frames are audible, and "
            f"at least {MIN_AUDIBLE_FRAME_COUNT} are required; check its level in dB SPL"
        )
    reference_modulations = _compute_cepstral_modulations(reference_levels_db[is_audible])

    def compute_haspi(signal: Signal, ear: Ear) -> float:
        levels_db = _decimate_envelope(
            ear_model.process_signal(signal, ear).envelope, SMOOTHING_WINDOW
        )
        signal_modulations = _compute_cepstral_modulations(levels_db[is_audible])
        correlations = np.einsum("mcn,mcn->mc", reference_modulations, signal_modulations)
        return predict_intelligibility(np.abs(correlations).mean(axis=1))

    return compute_haspi


def predict_intelligibility(correlations: np.ndarray) -> float:
    """Return the normalized mean output of the published network ensemble, from 0 to 1.

    Args:
        correlations: Mean absolute cepstral correlation in each modulation band, shape (10,).
    """
    hidden_weights, output_weights, normalization = _load_ensemble()
    # Index 0 of the second axis holds the biases.
    activations = expit(hidden_weights[:, 0] + correlations @ hidden_weights[:, 1:])
    outputs = expit(output_weights[:, 0] + (activations * output_weights[:, 1:]).sum(axis=1))
    return outputs.mean() / normalization


@cache
def _load_ensemble() -> tuple[np.ndarray, np.ndarray, float]:
    """Return the hidden and output weights, with networks on the first axis, and the divisor."""
    weights = json.loads((files("optenh.hearing") / "data/haspi_network.json").read_bytes())
    return np.array(weights["hidden"]), np.array(weights["output"]), weights["normalisation"]


@cache
def _design_modulation_filters() -> np.ndarray:
    """Return Hann-windowed cosines, zero-padded to equal length: shape (modulation bands, taps)."""
    lags = np.arange(-MAX_FILTER_HALF_LENGTH, MAX_FILTER_HALF_LENGTH + 1)
    filters = []
    for band, frequency_hz in enumerate(MODULATION_FREQUENCIES_HZ):
        half_length = int(307.2 * min(1, 10 / frequency_hz))  # Constant Q above 10 Hz.
        taps = np.pad(np.hanning(2 * half_length + 1), MAX_FILTER_HALF_LENGTH - half_length)
        if band > 0:  # The lowest band is a low-pass filter.
            taps *= np.cos(2 * np.pi * frequency_hz * lags / FILTER_DESIGN_RATE_HZ)
        filters.append(taps)
    return np.array(filters, np.float32)


def _compute_cepstral_modulations(levels_db: np.ndarray) -> np.ndarray:
    """Filter the cepstral coefficients of `levels_db`, shape (frames, bands), by modulation band.

    Returns:
        Sequences with zero mean and unit norm, shape (modulation bands, coefficients, frames).
    """
    frame_count = len(levels_db)
    cepstra = normalize_rows(CEPSTRAL_BASIS.T @ levels_db.T)
    fft_size = fft.next_fast_len(frame_count + 2 * MAX_FILTER_HALF_LENGTH, real=True)
    filtered = fft.irfft(
        fft.rfft(_design_modulation_filters(), fft_size)[:, None] * fft.rfft(cepstra, fft_size),
        fft_size,
    )
    delay = MAX_FILTER_HALF_LENGTH
    return normalize_rows(filtered[..., delay : delay + frame_count])


@kernel
def _decimate_envelope(envelope: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Smooth `envelope`, shape (samples, bands), with `window`, and keep every ninth sample."""
    sample_count, band_count = envelope.shape
    frame_count = (sample_count + DECIMATION_FACTOR - 1) // DECIMATION_FACTOR
    decimated = np.zeros((frame_count, band_count), np.float32)
    for frame in range(frame_count):
        start = frame * DECIMATION_FACTOR + 1 - len(window) // 2
        for n in range(max(start, 0), min(start + len(window), sample_count)):
            weight = window[n - start]
            for band in range(band_count):
                decimated[frame, band] += weight * envelope[n, band]
    return decimated


HASPI = Measure(
    name="haspi",
    label="HASPI",
    summary="Intelligibility for an audiogram, at the better ear",
    direction=Direction.HIGHER,
    range=(0.0, 1.0),
    margin=0.02,
    needs_reference=True,
    needs_audiogram=True,
    is_binaural=True,
    max_seconds=MAX_DURATION_S,
    prepare=partial(create_better_ear_scorer, create_ear_scorer),
)
