"""The MSBG hearing-loss simulation of Moore, Stone, Baer and Glasberg.

It smears the spectrum to simulate broadened auditory filters, and expands the envelope in each band
to simulate loudness recruitment. The output, presented to a normal ear, approximates what the
impaired ear perceives. The filter coefficients are pyclarity's (see data/NOTICE.txt).
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from optenh._internal.jit import kernel
from optenh.audio import Signal, resample
from optenh.audio.signals import pad_or_truncate
from optenh.errors import InputError
from optenh.hearing.audiogram import NORMAL_AUDIOGRAM, Audiogram, Ear
from optenh.hearing.listener import UNIT_RMS_DB_SPL, Listener

SAMPLE_RATE_HZ = 44_100
EQUAL_LOUDNESS_DB_SPL = 105  # At this level, recruitment gives an impaired ear normal loudness.
FRAME_SAMPLES = 256
HOP_SAMPLES = 64
FFT_BATCH_FRAMES = 256
ENVELOPE_DECIMATION = 16  # The envelopes are limited to 100 Hz, so they are processed downsampled.
TAIL_SAMPLES = 4_096  # Zero padding for the decay of the filters.


class _Broadening(NamedTuple):
    """The bandwidth of the auditory filters' lower and upper skirts, relative to normal."""

    lower: float
    upper: float


class _SeverityClass(NamedTuple):
    """The simulation's settings for a degree of hearing loss."""

    filterbank_name: str
    broadening: _Broadening | None


@dataclass(frozen=True, kw_only=True)
class _BandFilters:
    """The filters of one recruitment band, as second-order sections (b0, b1, b2, a0, a1, a2)."""

    gammatone_section: np.ndarray  # It is applied four times.
    high_pass_section: np.ndarray
    smoothing_section: np.ndarray  # For the downsampled envelope.
    delay_samples: int


def simulate_hearing_loss(signal: Signal, fs: int, listener: Listener) -> Signal:
    """Apply the listener's hearing loss to a signal.

    Args:
        signal: Shape (samples, channels).
        fs: The sample rate in Hz.
        listener: Provides the audiogram and the calibration.

    Returns:
        Shape (samples, ears), on the scale of `signal` and aligned with it. There is one column
        for each entry of `listener.assign_channels(signal)`.
    """
    check_audiogram(listener.audiogram or NORMAL_AUDIOGRAM)
    gain = listener.compute_calibration_gain(signal)
    outputs = []
    for ear, channel in listener.assign_channels(signal):
        calibrated = (gain * signal[:, channel]).astype(np.float32)
        simulated = _simulate_ear(resample(calibrated, fs, SAMPLE_RATE_HZ), ear)
        outputs.append(pad_or_truncate(resample(simulated, SAMPLE_RATE_HZ, fs), len(signal)))
    return np.stack(outputs, axis=1) / np.float64(gain)


def supports_audiogram(audiogram: Audiogram) -> bool:
    """Return whether all thresholds are below the limit of the recruitment model."""
    return max(audiogram.left + audiogram.right) < EQUAL_LOUDNESS_DB_SPL


def check_audiogram(audiogram: Audiogram) -> None:
    """Raise InputError unless the simulation supports `audiogram`."""
    if not supports_audiogram(audiogram):
        raise InputError(
            f"the hearing-loss simulation requires thresholds below {EQUAL_LOUDNESS_DB_SPL} dB HL, "
            f"but the audiogram {audiogram.name} reaches {max(audiogram.left + audiogram.right):g}"
        )


def _simulate_ear(signal: Signal, ear: Ear) -> Signal:
    """Process a calibrated float32 signal, shape (samples,), at SAMPLE_RATE_HZ."""
    from scipy.signal import oaconvolve

    severity = _classify_severity(ear)
    to_cochlea_taps, from_cochlea_taps = _load_ear_filters()
    padding = TAIL_SAMPLES + -len(signal) % HOP_SAMPLES  # To a multiple of the hop.
    samples = oaconvolve(np.pad(signal, (0, padding)), to_cochlea_taps, "same")
    if severity.broadening:
        samples = _smear_spectrum(samples, _compute_smearing_matrix(severity.broadening))
    samples = _apply_recruitment(samples, severity.filterbank_name, ear)
    return oaconvolve(samples, from_cochlea_taps, "same")[: len(signal)]


def _classify_severity(ear: Ear) -> _SeverityClass:
    """Select the settings by the mean threshold from 2 to 8 kHz."""
    thresholds_db = [
        threshold_db
        for frequency_hz, threshold_db in zip(ear.frequencies, ear.levels, strict=True)
        if 2_000 <= frequency_hz <= 8_000
    ]
    mean_threshold_db = np.mean(thresholds_db or ear.interpolate_thresholds([4_000]))
    if mean_threshold_db > 56:
        return _SeverityClass("severe", _Broadening(lower=4.0, upper=2.0))
    if mean_threshold_db > 35:
        return _SeverityClass("moderate", _Broadening(lower=2.4, upper=1.6))
    if mean_threshold_db > 15:
        return _SeverityClass("mild", _Broadening(lower=1.6, upper=1.1))
    return _SeverityClass("mild", broadening=None)


@cache
def _load_coefficients() -> dict[str, Any]:
    return json.loads((Path(__file__).with_name("data") / "msbg.json").read_bytes())


@cache
def _load_ear_filters() -> tuple[np.ndarray, np.ndarray]:
    """Return the FIR filter from free field to the cochlea, and its inverse with a low-pass."""
    from scipy.signal import firwin

    coefficients = _load_coefficients()
    low_pass_taps = firwin(133, 18_000, window=("kaiser", 8), fs=SAMPLE_RATE_HZ)
    to_cochlea_taps = np.array(coefficients["fir_to_cochlea"], np.float32)
    from_cochlea_taps = np.convolve(coefficients["fir_from_cochlea"], low_pass_taps)
    return to_cochlea_taps, from_cochlea_taps.astype(np.float32)


@cache
def _compute_smearing_matrix(broadening: _Broadening) -> np.ndarray:
    """Return the matrix, (bins, bins), that smears a power spectrum given as a row vector.

    Normal filters respond to the smeared spectrum as the broadened filters do to the original.
    """
    normal_filters = _compute_roex_filters(_Broadening(lower=1, upper=1))
    matrix = np.linalg.solve(normal_filters, _compute_roex_filters(broadening)).T
    # Negligible values would become subnormal numbers, which are slow.
    return np.where(np.abs(matrix) > 1e-15, matrix, 0).astype(np.float32)


def _compute_roex_filters(broadening: _Broadening) -> np.ndarray:
    """Return rounded-exponential auditory filters, one row for each centre bin."""
    frequencies_hz = np.arange(FRAME_SAMPLES) * SAMPLE_RATE_HZ / (2 * FRAME_SAMPLES)
    offsets_hz = frequencies_hz - frequencies_hz[:, None]
    erb_hz = 24.7 * (0.00437 * frequencies_hz[:, None] + 1)
    bandwidths_hz = erb_hz * np.where(offsets_hz < 0, broadening.lower, broadening.upper)
    normalized_offsets = 4 * np.abs(offsets_hz) / bandwidths_hz
    weights = (1 + normalized_offsets) * np.exp(-normalized_offsets) * 24.7 / erb_hz
    weights[0] = np.where(frequencies_hz == 0, 1, 0)
    return weights * 2 / (broadening.lower + broadening.upper)


def _smear_spectrum(signal: Signal, smearing_matrix: np.ndarray) -> Signal:
    """Smear each frame's power spectrum, keep its phase, and resynthesise by overlap-add."""
    hann_window = np.sin(np.pi * (np.arange(FRAME_SAMPLES) + 0.5) / FRAME_SAMPLES) ** 2
    window = (hann_window / 1.5**0.5).astype(np.float32)  # Its overlapping squares sum to 1.
    padding = FRAME_SAMPLES - HOP_SAMPLES
    fft_size = 2 * FRAME_SAMPLES
    padded = np.pad(signal, padding)
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME_SAMPLES)[::HOP_SAMPLES]
    output_hops = np.zeros_like(padded).reshape(-1, HOP_SAMPLES)
    for first_frame in range(0, len(frames), FFT_BATCH_FRAMES):
        batch = frames[first_frame : first_frame + FFT_BATCH_FRAMES]
        spectra = fft.rfft(batch * window, fft_size)[:, :FRAME_SAMPLES]
        magnitude = np.abs(spectra) + np.float32(1e-10)
        smeared_power = np.square(magnitude) @ smearing_matrix
        # The smeared power can be negative; the reference takes its complex square root.
        spectra *= np.sqrt(np.abs(smeared_power)) / magnitude
        spectra[smeared_power < 0] *= 1j
        smeared_frames = fft.irfft(spectra, fft_size)[:, :FRAME_SAMPLES] * window
        for hop_index in range(FRAME_SAMPLES // HOP_SAMPLES):
            first_hop = first_frame + hop_index
            columns = slice(hop_index * HOP_SAMPLES, (hop_index + 1) * HOP_SAMPLES)
            output_hops[first_hop : first_hop + len(batch)] += smeared_frames[:, columns]
    return output_hops.ravel()[padding : padding + len(signal)]


@cache
def _design_filterbank(filterbank_name: str) -> list[_BandFilters]:
    from scipy.signal import ellip

    filterbank = _load_coefficients()["banks"][filterbank_name]
    bands = []
    for band_index, erb_hz in enumerate(filterbank["erb_hz"]):
        gammatone_section = filterbank["b"][band_index] + filterbank["a"][band_index]
        high_pass_index = band_index - filterbank["first_highpass_band"]
        if high_pass_index >= 0:
            high_pass_section = (
                filterbank["highpass_b"][high_pass_index]
                + filterbank["highpass_a"][high_pass_index]
            )
        else:
            high_pass_section = [1, 0, 0, 1, 0, 0]  # The identity.
        (smoothing_section,) = ellip(
            N=2,
            rp=0.25,
            rs=35,
            Wn=0.75 * min(100, erb_hz),
            fs=SAMPLE_RATE_HZ / ENVELOPE_DECIMATION,
            output="sos",
        )
        bands.append(
            _BandFilters(
                gammatone_section=np.array(gammatone_section, float),
                high_pass_section=np.array(high_pass_section, float),
                smoothing_section=smoothing_section,
                delay_samples=filterbank["advance_samples"][band_index],
            )
        )
    return bands


def _apply_recruitment(signal: Signal, filterbank_name: str, ear: Ear) -> Signal:
    """Expand the envelope of each band according to the threshold at its centre frequency."""
    filterbank = _load_coefficients()["banks"][filterbank_name]
    max_amplitude = 10 ** ((EQUAL_LOUDNESS_DB_SPL - UNIT_RMS_DB_SPL) / 20)
    thresholds_db = np.interp(filterbank["centre_hz"], ear.frequencies, ear.levels)
    output = np.zeros_like(signal)
    band_signal = np.empty_like(signal)
    for band, threshold_db in zip(_design_filterbank(filterbank_name), thresholds_db, strict=True):
        envelope = _filter_band(
            signal, band.gammatone_section, band.high_pass_section, band.delay_samples, band_signal
        )
        _filter_forward_backward(envelope, band.smoothing_section)
        exponent = threshold_db / (EQUAL_LOUDNESS_DB_SPL - threshold_db)
        gain = (envelope.clip(1e-9, max_amplitude) / max_amplitude) ** exponent
        _accumulate_band(band_signal, gain.astype(np.float32), output)
    return output * np.float32(10 ** (-filterbank["recombination_db"] / 20))


@kernel
def _filter_band(
    signal: np.ndarray,
    gammatone_section: np.ndarray,
    high_pass_section: np.ndarray,
    delay: int,
    out: np.ndarray,
) -> np.ndarray:
    """Write one band, advanced by `delay` samples, to `out`; return its downsampled magnitude.

    The five sections are in transposed direct form II, unrolled so that their state stays in
    registers. Section i has the output `yi` and the state variables `zi_1` and `zi_2`.
    """
    b0, b1, _, _, a1, a2 = gammatone_section
    high_b0, high_b1, high_b2, _, high_a1, high_a2 = high_pass_section
    z1_1 = z1_2 = z2_1 = z2_2 = z3_1 = z3_2 = z4_1 = z4_2 = z5_1 = z5_2 = 0.0
    for n in range(len(signal) + delay):
        # The offset keeps the state from decaying to subnormal numbers, which are slow.
        x = signal[n] + 1e-20 if n < len(signal) else 0.0
        y1 = b0 * x + z1_1
        z1_1 = b1 * x + z1_2 - a1 * y1
        z1_2 = -a2 * y1
        y2 = b0 * y1 + z2_1
        z2_1 = b1 * y1 + z2_2 - a1 * y2
        z2_2 = -a2 * y2
        y3 = b0 * y2 + z3_1
        z3_1 = b1 * y2 + z3_2 - a1 * y3
        z3_2 = -a2 * y3
        y4 = b0 * y3 + z4_1
        z4_1 = b1 * y3 + z4_2 - a1 * y4
        z4_2 = -a2 * y4
        if n >= delay:
            y5 = high_b0 * y4 + z5_1
            z5_1 = high_b1 * y4 + z5_2 - high_a1 * y5
            z5_2 = high_b2 * y4 - high_a2 * y5
            out[np.uint64(n - delay)] = y5  # An unsigned index skips numba's wraparound check.
    envelope = np.empty(len(signal) // ENVELOPE_DECIMATION)
    for block_index in range(len(envelope)):
        total = np.float32(0)
        for n in range(ENVELOPE_DECIMATION):
            total += abs(out[np.uint64(block_index * ENVELOPE_DECIMATION + n)])
        envelope[block_index] = total / ENVELOPE_DECIMATION
    return envelope


@kernel
def _filter_forward_backward(envelope: np.ndarray, section: np.ndarray) -> None:
    """Apply a second-order section in both directions, in place, for zero phase."""
    b0, b1, b2, _, a1, a2 = section
    for samples in (envelope[::1], envelope[::-1]):  # numba needs two views of the same type.
        z1 = z2 = 0.0
        for n in range(len(samples)):
            x = samples[n]
            y = b0 * x + z1
            samples[n] = y
            z1 = b1 * x + z2 - a1 * y
            z2 = b2 * x - a2 * y


@kernel
def _accumulate_band(band_signal: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    """Add the band times the downsampled `gain`, interpolated between block centres, to `out`."""
    for block_index in range(len(gain) - 1):
        start = block_index * ENVELOPE_DECIMATION + ENVELOPE_DECIMATION // 2
        slope = (gain[block_index + 1] - gain[block_index]) / np.float32(ENVELOPE_DECIMATION)
        for n in range(ENVELOPE_DECIMATION):
            index = np.uint64(start + n)
            out[index] += (gain[block_index] + np.float32(n) * slope) * band_signal[index]
