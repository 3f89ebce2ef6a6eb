"""Kates's model of a normal or impaired cochlea (Proceedings of Meetings on Acoustics, 2013).

The stages are a middle-ear filter, a gammatone filterbank, compression by the outer hair cells, and
adaptation by the inner hair cells. A second, maximally wide filterbank controls the bandwidths and
the compression.

The input is a calibrated signal at 24 kHz. Arrays are float32 with shape (samples, bands), so that
the kernels' inner loops run over the bands and are vectorised.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, Self

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.hearing.audiogram import Ear
from optenh.hearing.listener import UNIT_RMS_DB_SPL

SAMPLE_RATE_HZ = 24_000
BAND_COUNT = 32
# From 80 to 8000 Hz, equally spaced on the ERB scale.
CENTER_FREQUENCIES_HZ = np.geomspace(80 + 228.833, 8_000 + 228.833, BAND_COUNT) - 228.833
ERB_HZ = 24.7 + CENTER_FREQUENCIES_HZ / 9.26449
AUDIOGRAM_FREQUENCIES_HZ = (250, 500, 1000, 2000, 4000, 6000)
NORMAL_COMPRESSION_RATIOS = np.linspace(1.25, 3.5, BAND_COUNT)
UPPER_KNEE_DB_SPL = 100  # Above this level, the compressor's gain is constant.
LOG_POWER_TO_DB = 10 / np.log(10)  # Converts the natural logarithm of a power to dB.
EPSILON = np.float32(1e-30)  # Keeps logarithms finite.
SHIFT_BLOCK_SAMPLES = 128  # Few enough for a block of all bands to stay in the CPU cache.

# The coefficients of the first-order Butterworth low-pass at 800 Hz that smooths the gain.
_PREWARPED_CUTOFF = np.tan(np.pi * 800 / SAMPLE_RATE_HZ)
SMOOTHING_FEEDFORWARD = np.float32(_PREWARPED_CUTOFF / (1 + _PREWARPED_CUTOFF))
SMOOTHING_FEEDBACK = np.float32((1 - _PREWARPED_CUTOFF) / (1 + _PREWARPED_CUTOFF))

# Offsets of rows of BAND_COUNT values in the memory of `_apply_gammatones`. The first eight rows
# are the output of `_design_gammatones`, whose first tap is real.
_POLE_REAL = 0
_POLE_IMAG = 1 * BAND_COUNT
_TAP0_REAL = 2 * BAND_COUNT
_TAP1_REAL = 4 * BAND_COUNT
_TAP1_IMAG = 5 * BAND_COUNT
_TAP2_REAL = 6 * BAND_COUNT
_TAP2_IMAG = 7 * BAND_COUNT
_STATES = 8 * BAND_COUNT  # A real and an imaginary row for each of the four poles.
_OUTPUT_REAL = 14 * BAND_COUNT  # The state of the last pole.
_OUTPUT_POWER = 16 * BAND_COUNT
_MEMORY_SIZE = 19 * BAND_COUNT


class CochlearLoss(NamedTuple):
    """The model's parameters for one ear. Each has shape (bands,).

    Attributes:
        outer_hair_cell_db: The part of the hearing loss that is due to the outer hair cells.
        inner_hair_cell_db: The remaining loss.
        relative_bandwidth: The filters' bandwidth at low levels, relative to normal.
        knee_db: The level in dB SPL above which the compressor compresses.
        compression_ratio: The ratio above the knee.
    """

    outer_hair_cell_db: np.ndarray
    inner_hair_cell_db: np.ndarray
    relative_bandwidth: np.ndarray
    knee_db: np.ndarray
    compression_ratio: np.ndarray

    @classmethod
    def from_thresholds(cls, thresholds_db: np.ndarray) -> Self:
        """Derive the parameters from non-negative thresholds in dB HL, shape (bands,)."""
        outer_db = np.minimum(0.8 * thresholds_db, 70 * (1 - 1 / NORMAL_COMPRESSION_RATIOS))
        return cls(
            outer_hair_cell_db=outer_db,
            inner_hair_cell_db=thresholds_db - outer_db,
            relative_bandwidth=1 + outer_db / 50 + 2 * (outer_db / 50) ** 6,
            knee_db=30 + outer_db,
            compression_ratio=NORMAL_COMPRESSION_RATIOS * (70 - outer_db) / 70,
        )


MAX_RELATIVE_BANDWIDTH = CochlearLoss.from_thresholds(np.full(BAND_COUNT, 100.0)).relative_bandwidth


@dataclass(frozen=True, kw_only=True)
class BasilarMembraneResponse:
    """The compressed output of the filterbank.

    Attributes:
        envelope: The linear envelope, shape (samples, bands).
        vibration: The waveform, shape (samples, bands), or (0, bands) if it was not requested.
        levels_db: The long-term level in dB above threshold (dB SL), shape (bands,).
        delays: The samples by which to delay each band to equalise the group delays.
        work_buffer: Scratch memory like `envelope`. Allocating it costs as much as filtering.
    """

    envelope: np.ndarray
    vibration: np.ndarray
    levels_db: np.ndarray
    delays: np.ndarray
    work_buffer: np.ndarray


@lru_cache(maxsize=256)
def compute_cochlear_loss(ear: Ear) -> CochlearLoss:
    """Return the model's parameters for the audiogram of `ear`."""
    audiogram_db = ear.interpolate_thresholds(AUDIOGRAM_FREQUENCIES_HZ)
    thresholds_db = np.interp(CENTER_FREQUENCIES_HZ, AUDIOGRAM_FREQUENCIES_HZ, audiogram_db)
    return CochlearLoss.from_thresholds(thresholds_db.clip(0))


def compute_basilar_membrane_response(
    signal: Signal, ear: Ear, with_vibration: bool = False
) -> BasilarMembraneResponse:
    """Pass a signal through the middle ear, the filterbank and the compressor.

    Args:
        signal: Calibrated, at SAMPLE_RATE_HZ, shape (samples,).
        ear: The thresholds of the ear.
        with_vibration: Whether to compute each band's waveform in addition to its envelope.
    """
    from scipy.signal import sosfilt

    loss = compute_cochlear_loss(ear)
    samples = sosfilt(_design_middle_ear_filter(), signal).astype(np.float32)
    # For speed, the steps below convert these two arrays in place: `control` from power to gain,
    # and `envelope` from power to compressed magnitude.
    control = np.empty((len(samples), BAND_COUNT), np.float32)
    envelope = np.empty_like(control)
    no_vibration = np.empty((0, BAND_COUNT), np.float32)
    vibration = np.empty_like(control) if with_vibration else no_vibration

    control_filters = _design_gammatones(MAX_RELATIVE_BANDWIDTH)
    mean_control_power = _apply_gammatones(samples, control_filters, control, no_vibration)
    # The filters broaden to their maximum as the control level rises from 50 to 100 dB SPL.
    broadening = np.clip(_convert_power_to_db_spl(mean_control_power) / 50 - 1, 0, 1)
    bandwidths = loss.relative_bandwidth + broadening * (
        MAX_RELATIVE_BANDWIDTH - loss.relative_bandwidth
    )
    mean_power = _apply_gammatones(samples, _design_gammatones(bandwidths), envelope, vibration)

    np.log(control, out=control)
    _convert_to_log_gain(control, loss)
    np.exp(control, out=control)
    _apply_compression(control, envelope, vibration)

    return BasilarMembraneResponse(
        envelope=envelope,
        vibration=vibration,
        levels_db=_compute_long_term_levels(mean_power, mean_control_power, loss),
        delays=_compute_equalizing_delays(bandwidths),
        work_buffer=control,
    )


def apply_inner_hair_cell_model(envelope: np.ndarray, ear: Ear, out: np.ndarray) -> None:
    """Convert a linear envelope to dB SL with the inner hair cells' loss and adaptation.

    Args:
        envelope: Shape (samples, bands).
        ear: The thresholds of the ear.
        out: Receives the result. It has the shape of `envelope`.
    """
    offsets_db = UNIT_RMS_DB_SPL - compute_cochlear_loss(ear).inner_hair_cell_db
    np.log(envelope, out=out)
    _apply_adaptation(out, offsets_db.astype(np.float32))


@kernel
def shift_bands(
    bands: np.ndarray, advances: np.ndarray, delays: np.ndarray, out: np.ndarray
) -> None:
    """Advance and then delay each band, filling the gaps with EPSILON.

    Args:
        bands: Shape (samples, bands).
        advances: In samples, shape (bands,). May be negative.
        delays: In samples, shape (bands,).
        out: Receives the result. It has the shape of `bands`.
    """
    sample_count = len(bands)
    for block_start in range(0, sample_count, SHIFT_BLOCK_SAMPLES):
        block_end = min(block_start + SHIFT_BLOCK_SAMPLES, sample_count)
        for band in range(np.uint64(BAND_COUNT)):  # Unsigned indices skip the wraparound check.
            net_advance = advances[band] - delays[band]
            copy_start = min(max(block_start, delays[band], -net_advance), block_end)
            copy_end = max(min(block_end, sample_count - net_advance), copy_start)
            for n in range(block_start, copy_start):
                out[n, band] = EPSILON
            for n in range(copy_start, copy_end):
                out[np.uint64(n), band] = bands[np.uint64(n + net_advance), band]
            for n in range(copy_end, block_end):
                out[n, band] = EPSILON


@cache
def _design_middle_ear_filter() -> np.ndarray:
    from scipy.signal import butter

    low_pass = butter(1, 5_000, "lowpass", fs=SAMPLE_RATE_HZ, output="sos")
    high_pass = butter(2, 350, "highpass", fs=SAMPLE_RATE_HZ, output="sos")
    return np.vstack([low_pass, high_pass])


def _convert_power_to_db_spl(power: np.ndarray) -> np.ndarray:
    return UNIT_RMS_DB_SPL + 10 * np.log10(power)


def _compute_long_term_levels(
    mean_power: np.ndarray, mean_control_power: np.ndarray, loss: CochlearLoss
) -> np.ndarray:
    """Return each band's mean level after compression and inner-hair-cell loss, in dB SL."""
    log_gain = np.log(mean_control_power, dtype=np.float32)[None]
    _convert_to_log_gain(log_gain, loss)
    gain_db = 2 * LOG_POWER_TO_DB * log_gain[0]
    levels_db_spl = _convert_power_to_db_spl(mean_power).clip(0)
    return (levels_db_spl + gain_db - loss.inner_hair_cell_db).clip(0)


def _compute_pole_radii(relative_bandwidths: np.ndarray) -> np.ndarray:
    return np.exp(-2 * np.pi * 1.019 * relative_bandwidths * ERB_HZ / SAMPLE_RATE_HZ)


def _compute_equalizing_delays(relative_bandwidths: np.ndarray) -> np.ndarray:
    """Return the samples by which each band's group delay is shorter than the longest."""
    radii = _compute_pole_radii(relative_bandwidths)
    group_delays = np.rint(4 * radii / (1 - radii) + 4 * radii / (1 + 2 * radii)).astype(int)
    return group_delays.max() - group_delays


def _design_gammatones(relative_bandwidths: np.ndarray) -> np.ndarray:
    """Return the pole p and the three taps of (1 + 2p/z)² / (1 - p/z)⁴ for each band.

    The pole is rotated to the band's centre frequency, so the signal needs no demodulation. The
    result is flat: a real and an imaginary row of BAND_COUNT values for each coefficient.
    """
    radii = _compute_pole_radii(relative_bandwidths)
    poles = radii * np.exp(2j * np.pi * CENTER_FREQUENCIES_HZ / SAMPLE_RATE_HZ)
    gains = 2 * (1 - radii) ** 4 / (1 + 2 * radii) ** 2
    coefficients = np.array([poles, gains, 4 * gains * poles, 4 * gains * poles**2])
    return np.stack([coefficients.real, coefficients.imag], axis=1).astype(np.float32).ravel()


@kernel
def _apply_gammatones(
    signal: np.ndarray, coefficients: np.ndarray, power: np.ndarray, vibration: np.ndarray
) -> np.ndarray:
    """Write each band's `power` and, unless it is empty, `vibration`. Return the mean power."""
    # With the coefficients and the state in one array of constant size, the compiler can rule out
    # aliasing, and vectorises the loop over the bands.
    memory = np.zeros(_MEMORY_SIZE, np.float32)
    memory[:_STATES] = coefficients
    power_sum = np.zeros(BAND_COUNT)
    x0 = x1 = x2 = np.float32(0)  # The input, delayed by 0, 1 and 2 samples.
    for n in range(len(signal)):
        x0, x1, x2 = signal[n], x0, x1
        for band in range(BAND_COUNT):
            pole_real = memory[_POLE_REAL + band]
            pole_imag = memory[_POLE_IMAG + band]
            real = (
                memory[_TAP0_REAL + band] * x0
                + memory[_TAP1_REAL + band] * x1
                + memory[_TAP2_REAL + band] * x2
            )
            # The offset keeps the state from decaying to subnormal numbers, which are slow.
            imag = (
                memory[_TAP1_IMAG + band] * x1 + memory[_TAP2_IMAG + band] * x2 + np.float32(1e-18)
            )
            for pole_index in range(4):
                real_index = _STATES + 2 * pole_index * BAND_COUNT + band
                imag_index = real_index + BAND_COUNT
                real = real + pole_real * memory[real_index] - pole_imag * memory[imag_index]
                imag = imag + pole_real * memory[imag_index] + pole_imag * memory[real_index]
                memory[real_index] = real
                memory[imag_index] = imag
            memory[_OUTPUT_POWER + band] = real * real + imag * imag + EPSILON
        for band in range(BAND_COUNT):
            power[n, band] = memory[_OUTPUT_POWER + band]
            power_sum[band] += memory[_OUTPUT_POWER + band]
        if len(vibration):
            for band in range(BAND_COUNT):
                vibration[n, band] = memory[_OUTPUT_REAL + band]
    return power_sum / len(signal)


def _convert_to_log_gain(log_power: np.ndarray, loss: CochlearLoss) -> None:
    """Replace the natural logarithm of the control power by that of the gain, in place."""
    _apply_gain_curve(
        log_power,
        knee_db=loss.knee_db.astype(np.float32),
        slope=(1 / loss.compression_ratio - 1).astype(np.float32),
        linear_gain_db=(-loss.outer_hair_cell_db).astype(np.float32),
    )


@kernel
def _apply_gain_curve(
    values: np.ndarray, knee_db: np.ndarray, slope: np.ndarray, linear_gain_db: np.ndarray
) -> None:
    """The gain is `linear_gain_db` up to the knee, and then changes by `slope` dB per dB."""
    for n in range(len(values)):
        for band in range(values.shape[1]):
            level_db = np.float32(LOG_POWER_TO_DB) * values[n, band] + np.float32(UNIT_RMS_DB_SPL)
            level_db = min(level_db, np.float32(UPPER_KNEE_DB_SPL))
            excess_db = max(level_db - knee_db[band], np.float32(0))
            gain_db = linear_gain_db[band] + slope[band] * excess_db
            values[n, band] = gain_db * np.float32(0.5 / LOG_POWER_TO_DB)


@kernel
def _apply_compression(gain: np.ndarray, power: np.ndarray, vibration: np.ndarray) -> None:
    """Convert `power` to an envelope, and scale it and `vibration` by the smoothed gain."""
    previous_gain = np.zeros(BAND_COUNT, np.float32)
    smoothed_gain = np.zeros(BAND_COUNT, np.float32)
    for n in range(len(gain)):
        for band in range(gain.shape[1]):
            smoothed_gain[band] = (
                SMOOTHING_FEEDFORWARD * (gain[n, band] + previous_gain[band])
                + SMOOTHING_FEEDBACK * smoothed_gain[band]
            )
            previous_gain[band] = gain[n, band]
        for band in range(gain.shape[1]):
            power[n, band] = smoothed_gain[band] * np.sqrt(power[n, band])
        if len(vibration):
            for band in range(gain.shape[1]):
                vibration[n, band] *= smoothed_gain[band]


@kernel
def _apply_adaptation(log_envelope: np.ndarray, offsets_db: np.ndarray) -> None:
    """Convert a log envelope to dB SL in place, with an overshoot at onsets.

    The rapid state u (2 ms) and the short-term state v (60 ms) follow the level e by

        36.75 u[n] - 0.5 v[n] = 0.25 e[n] + 36 u[n - 1]
        480.5 v[n] - 0.25 u[n] = 480 v[n - 1]

    and the output is max(2 (e - u), 0).
    """
    rapid_state = np.zeros(BAND_COUNT)
    short_term_state = np.zeros(BAND_COUNT)
    inverse_determinant = 1 / (36.75 * 480.5 - 0.5 * 0.25)
    for n in range(len(log_envelope)):
        for band in range(log_envelope.shape[1]):
            level_db = max(2 * LOG_POWER_TO_DB * log_envelope[n, band] + offsets_db[band], 1e-20)
            rapid_input = 0.25 * level_db + 36 * rapid_state[band]
            short_term_input = 480 * short_term_state[band]
            rapid_state[band] = inverse_determinant * (480.5 * rapid_input + 0.5 * short_term_input)
            short_term_state[band] = inverse_determinant * (
                0.25 * rapid_input + 36.75 * short_term_input
            )
            log_envelope[n, band] = max(2 * (level_db - rapid_state[band]), 0.0)
