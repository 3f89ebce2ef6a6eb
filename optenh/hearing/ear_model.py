"""The auditory front end of HASPI and HASQI (Kates, Proceedings of Meetings on Acoustics, 2013).

It passes a reference and a processed signal through the cochlear model, and aligns their responses
in each band. Everything that depends only on the reference is computed once.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from optenh.audio import Signal
from optenh.errors import InputError
from optenh.hearing import cochlea, nalr
from optenh.hearing.audiogram import Ear
from optenh.hearing.cochlea import BAND_COUNT, SAMPLE_RATE_HZ, BasilarMembraneResponse

MAX_DURATION_S = 180  # The responses take about 20 MB for each second.
SILENCE_TO_PEAK_RATIO = 0.001  # Leading and trailing samples up to this level are trimmed.
# The broadband alignment leaves this delay (2 ms), so that each band then needs only an advance.
RESIDUAL_DELAY_SAMPLES = SAMPLE_RATE_HZ // 500
MAX_BAND_DELAY_SAMPLES = SAMPLE_RATE_HZ // 10
ENVELOPE_DECIMATION = 4  # Envelopes are correlated downsampled, and the peak is interpolated.
CORRELATION_BATCH_BANDS = 8
AUDIBILITY_THRESHOLD_DB = 2.5
INT16_PEAK = 32_000
# The basis functions of cepstral coefficients 1 to 5, shape (bands, 5).
CEPSTRAL_BASIS = np.cos(np.pi * np.outer(range(BAND_COUNT), range(1, 6)) / (BAND_COUNT - 1)).astype(
    np.float32
)


@dataclass(frozen=True, kw_only=True)
class AuditoryResponse:
    """The output of the inner hair cells, with equalised group delays.

    Attributes:
        envelope: In dB SL, shape (samples, bands).
        vibration: The waveform with that envelope, shape (bands, samples). It has no samples
            unless the model is `for_quality`.
        levels_db: The long-term level in dB SL, shape (bands,).
    """

    envelope: np.ndarray
    vibration: np.ndarray
    levels_db: np.ndarray


class EarModel:
    """Computes aligned responses to one reference and any number of processed signals.

    Call `process_reference` once, and then `process_signal` for each signal.

    Args:
        reference: Calibrated clean speech, shape (samples,).
        fs: The sample rate in Hz.
        for_quality: For HASQI: apply NAL-R to the reference, and compute the vibration.

    Raises:
        InputError: If the reference is too short without its leading and trailing silence.
    """

    def __init__(self, reference: Signal, fs: int, for_quality: bool = False) -> None:
        self._fs = fs
        self._for_quality = for_quality
        self._reference = resample_to_model_rate(reference, fs)
        magnitude = np.abs(self._reference)
        active_indices = np.flatnonzero(magnitude > SILENCE_TO_PEAK_RATIO * magnitude.max())
        self._active_range = slice(active_indices[0], active_indices[-1] + 1)
        active_length = active_indices[-1] - active_indices[0]
        if active_length < MAX_BAND_DELAY_SAMPLES:
            raise InputError(
                "the reference has under 100 ms of sound: "
                f"{1000 * active_length // SAMPLE_RATE_HZ} ms without its silent start and end"
            )

    def process_reference(self, ear: Ear) -> AuditoryResponse:
        """Return the response of `ear` to the reference, and store it as the alignment target."""
        samples = self._reference[self._active_range]
        if self._for_quality:
            taps = nalr.design_filter(ear, SAMPLE_RATE_HZ)
            # The published model removes twice the filter's delay.
            samples = np.convolve(samples, taps)[len(taps) - 1 :]
        response = cochlea.compute_basilar_membrane_response(samples, ear, self._for_quality)
        self._reference_envelope = _downsample_envelope(response.envelope)
        self._equalizing_delays = response.delays
        if self._for_quality:
            vibration = _transpose_bands(response.vibration, response.work_buffer)
            self._reference_vibration, _ = quantize_to_int16(vibration)
        no_delays = np.zeros(BAND_COUNT, int)
        return self._compute_auditory_response(response, ear, no_delays, no_delays)

    def process_signal(self, signal: Signal, ear: Ear) -> AuditoryResponse:
        """Return the response of `ear` to `signal`, aligned with the response to the reference.

        `signal` is calibrated, and has the reference's shape and sample rate.
        """
        samples = self._align_broadband(resample_to_model_rate(signal, self._fs))
        response = cochlea.compute_basilar_membrane_response(
            samples[self._active_range], ear, self._for_quality
        )
        envelope_delays = _estimate_band_delays(
            self._reference_envelope, _downsample_envelope(response.envelope), ENVELOPE_DECIMATION
        )
        vibration_delays = np.zeros(BAND_COUNT, int)
        if self._for_quality:
            vibration = _transpose_bands(response.vibration, response.work_buffer)
            vibration_delays = _estimate_band_delays(
                self._reference_vibration, vibration, decimation=1
            )
        return self._compute_auditory_response(response, ear, envelope_delays, vibration_delays)

    def _align_broadband(self, samples: Signal) -> Signal:
        """Shift `samples` so that they lag the reference by RESIDUAL_DELAY_SAMPLES."""
        max_lag = len(samples) - 1
        correlation = _cross_correlate_rows(
            reference=self._reference[None] - self._reference.mean(),
            signal=samples[None] - samples.mean(),
            max_lag=max_lag,
        )
        delay = int(np.abs(correlation).argmax()) - max_lag
        advance = delay - RESIDUAL_DELAY_SAMPLES
        if advance < 0:
            return np.pad(samples, (-advance, 0))
        return np.pad(samples, (0, advance))[advance:]

    def _compute_auditory_response(
        self,
        response: BasilarMembraneResponse,
        ear: Ear,
        envelope_delays: np.ndarray,
        vibration_delays: np.ndarray,
    ) -> AuditoryResponse:
        """Remove each band's delay and apply the inner hair cells. Overwrites `response`."""
        linear_envelope = response.work_buffer
        cochlea.shift_bands(
            response.envelope, envelope_delays, self._equalizing_delays, linear_envelope
        )
        envelope_db = response.envelope
        cochlea.apply_inner_hair_cell_model(linear_envelope, ear, out=envelope_db)
        if self._for_quality:
            vibration = np.empty((BAND_COUNT, len(envelope_db)), np.float32)
            cochlea.shift_bands(
                response.vibration, vibration_delays, self._equalizing_delays, vibration.T
            )
            gain = np.divide(envelope_db, linear_envelope, out=linear_envelope)
            vibration *= _transpose_bands(gain, response.vibration)
        else:
            vibration = response.vibration.T
        return AuditoryResponse(
            envelope=envelope_db, vibration=vibration, levels_db=response.levels_db
        )


def quantize_to_int16(bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Quantise each row of `bands`, which halves the memory that a study needs for it.

    Returns:
        The int16 array, and each row's quantisation step, by which to multiply it.
    """
    peaks = np.maximum(bands.max(axis=1), -bands.min(axis=1))
    steps = peaks.clip(1e-20) / INT16_PEAK
    quantized = np.empty(bands.shape, np.int16)
    np.divide(bands, steps[:, None], out=quantized, casting="unsafe")
    return quantized, steps


def resample_to_model_rate(signal: Signal, fs: int) -> Signal:
    """Resample `signal`, shape (samples,), to 24 kHz as float32, preserving its in-band RMS.

    This follows the published model, which rounds `fs` to a multiple of 1 kHz. Another resampler
    changes HASPI by up to 0.02.
    """
    from scipy.signal import cheby2, lfilter, resample_poly

    input_rate_khz = round(fs / 1000)
    model_rate_khz = SAMPLE_RATE_HZ // 1000

    def compute_in_band_rms(samples: Signal, rate_khz: int) -> float:
        if input_rate_khz > model_rate_khz:  # Ignore everything above 10.5 kHz.
            samples = lfilter(*cheby2(7, 30, 21 / rate_khz), samples)
        return float(np.sqrt(samples @ samples / len(samples)))

    resampled = resample_poly(signal, model_rate_khz, input_rate_khz)
    input_rms = compute_in_band_rms(signal, input_rate_khz)
    output_rms = compute_in_band_rms(resampled, model_rate_khz)
    return (resampled * (input_rms / output_rms)).astype(np.float32)


def find_audible_frames(levels_db: np.ndarray) -> np.ndarray:
    """Return a mask of the audible frames, for levels in dB SL of shape (frames, bands)."""
    amplitudes = np.exp(levels_db.clip(max=200) * np.float32(np.log(10) / 20))
    return amplitudes.mean(axis=1) > 10 ** (AUDIBILITY_THRESHOLD_DB / 20)


def normalize_rows(series: np.ndarray) -> np.ndarray:
    """Give `series` zero mean and unit norm along its last axis. A constant row becomes zero."""
    centered = series - series.mean(axis=-1, keepdims=True)
    return centered / np.maximum(np.linalg.norm(centered, axis=-1, keepdims=True), 1e-12)


def _transpose_bands(bands: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """Transpose (samples, bands) into `buffer`'s memory, several times faster than NumPy does."""
    transposed = buffer.reshape(BAND_COUNT, -1)
    no_shift = np.zeros(BAND_COUNT, int)
    cochlea.shift_bands(bands, no_shift, no_shift, transposed.T)
    return transposed


def _downsample_envelope(envelope: np.ndarray) -> np.ndarray:
    """Sum (samples, bands) over blocks of ENVELOPE_DECIMATION samples; return (bands, blocks)."""
    length = len(envelope) // ENVELOPE_DECIMATION * ENVELOPE_DECIMATION
    blocks = envelope[:length].reshape(-1, ENVELOPE_DECIMATION, BAND_COUNT)
    return np.ascontiguousarray(np.einsum("nsk->nk", blocks).T)


def _cross_correlate_rows(reference: np.ndarray, signal: np.ndarray, max_lag: int) -> np.ndarray:
    """Return each row's cross-correlation for signal delays from -`max_lag` to `max_lag`."""
    fft_size = fft.next_fast_len(reference.shape[1] + max_lag, real=True)
    cross_spectrum = fft.rfft(reference, fft_size).conj()
    cross_spectrum *= fft.rfft(signal, fft_size)
    lags = np.arange(-max_lag, max_lag + 1)
    return fft.irfft(cross_spectrum, fft_size).take(lags, axis=1, mode="wrap")


def _estimate_band_delays(reference: np.ndarray, signal: np.ndarray, decimation: int) -> np.ndarray:
    """Return the delay of each band of `signal`, in samples at the model's rate.

    Both arrays have shape (bands, samples), and are downsampled by `decimation`.
    """
    max_lag = MAX_BAND_DELAY_SAMPLES // decimation
    delays = np.empty(BAND_COUNT, int)
    for first_band in range(0, BAND_COUNT, CORRELATION_BATCH_BANDS):
        batch = slice(first_band, first_band + CORRELATION_BATCH_BANDS)
        correlation = _cross_correlate_rows(
            reference[batch].astype(np.float32), signal[batch], max_lag
        )
        peak_indices = correlation.argmax(axis=1).clip(1, 2 * max_lag - 1)
        # Refine each peak by parabolic interpolation.
        neighborhoods = np.take_along_axis(correlation, peak_indices[:, None] + [-1, 0, 1], axis=1)
        left, peak, right = neighborhoods.T.astype(float)
        offsets = 0.5 * (right - left) / np.maximum(2 * peak - left - right, 1e-30)
        delays[batch] = np.rint(decimation * (peak_indices - max_lag + offsets.clip(-0.5, 0.5)))
    return delays
