"""Speech intelligibility index (ANSI S3.5-1997), and the extended SII for fluctuating noise
(Rhebergen and Versfeld, JASA 2005).

The standard requires separate speech and noise spectra. To score a signal against a reference, this
module treats the part that is coherent with the reference as speech, and the remainder as noise.
That step is not part of the standard. Frames in which the reference is all zero are dropped.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from optenh.audio import Signal
from optenh.audio.stft import get_bin_frequencies, get_hop_length
from optenh.errors import InputError
from optenh.hearing import UNIT_RMS_DB_SPL, Ear
from optenh.hearing.sii_bands import load_band_table
from optenh.measures.adapters.hearing_loss import EarScorer, create_better_ear_scorer
from optenh.measures.base import Direction, Measure
from optenh.measures.dsp.band_energy import iterate_cumulative_energies

POWER_FLOOR = 1e-20
# Independent signals have a coherent-to-incoherent power ratio of about 1 / frames. A bin's
# coherence is significant if its ratio is this many times as high.
COHERENCE_SIGNIFICANCE_FACTOR = 8

ESII_HOP_S = 0.0094
ESII_LOWEST_BAND_WINDOW_S = 0.035
ESII_HIGHEST_BAND_WINDOW_S = 0.0094
ESII_FRAMES_PER_BATCH = 1_000  # Limits the memory for the (frames, bands, bands) masking array.


def compute_sii(
    speech_db: ArrayLike,
    noise_db: ArrayLike,
    threshold_db: ArrayLike = 0,
    procedure: str = "third_octave",
) -> np.ndarray:
    """Compute the SII from spectrum levels, as the standard defines it.

    Args:
        speech_db: Speech spectrum levels in dB SPL per Hz, shape (..., bands).
        noise_db: Noise spectrum levels in dB SPL per Hz, shape (..., bands).
        threshold_db: Hearing thresholds in dB HL, a scalar or shape (bands,).
        procedure: "third_octave", "critical" or "octave".

    Returns:
        The SII, from 0 to 1, shape (...).
    """
    bands = load_band_table(procedure)
    speech_db = np.asarray(speech_db, float)
    masking_db = _compute_masking_levels(speech_db, np.asarray(noise_db, float), procedure)
    disturbance_db = np.maximum(masking_db, bands["internal_noise_db"] + threshold_db)
    level_distortion = np.clip(1 - (speech_db - bands["speech_normal_db"] - 10) / 160, 0, 1)
    audibility = np.clip((speech_db - disturbance_db + 15) / 30, 0, 1)
    return (level_distortion * audibility) @ bands["importance"]


def _compute_masking_levels(
    speech_db: np.ndarray, noise_db: np.ndarray, procedure: str
) -> np.ndarray:
    """Return the equivalent masking spectrum level Z, which includes upward spread of masking.

    Z[i] = 10 log10(10^(N[i] / 10) + Σ 10^((B[k] + 3.32 C[k] log10(f[i] / h[k])) / 10)), over the
    bands k < i. N is the noise, B the masker, C its slope, f the center and h the upper edge.
    """
    if procedure == "octave":
        return noise_db
    bands = load_band_table(procedure)
    centers_hz = bands["centre_hz"]
    masker_db = np.maximum(noise_db, speech_db - 24)  # Speech masks itself 24 dB below its level.
    if procedure == "critical":
        upper_edges_hz = bands["high_hz"]
        masker_band_db = masker_db + 10 * np.log10(bands["high_hz"] - bands["low_hz"])
    else:
        upper_edges_hz = centers_hz / 0.89
        masker_band_db = masker_db + 10 * np.log10(centers_hz) - 6.353
    slopes_db_per_octave = -80 + 0.6 * masker_band_db

    # The last two axes are (masked band, masking band). Only lower bands mask.
    distances_octaves = np.tril(3.32 * np.log10(centers_hz[:, None] / upper_edges_hz), -1)
    spread_db = masker_db[..., None, :] + slopes_db_per_octave[..., None, :] * distances_octaves
    spread_powers = np.tril(10 ** (spread_db / 10), -1).sum(axis=-1)
    masking_db = 10 * np.log10(10 ** (noise_db / 10) + spread_powers)
    masking_db[..., 0] = masker_db[..., 0]
    return masking_db


class _Decomposition(NamedTuple):
    """The parts of a signal that are coherent and incoherent with the reference.

    Attributes:
        speech_db: Spectrum levels of the coherent part in dB SPL per Hz, shape (bands,).
        noise_db: The same for the incoherent part.
        transfer_function: Sxy / Sxx, from the reference to the coherent part, shape (bins,).
    """

    speech_db: np.ndarray
    noise_db: np.ndarray
    transfer_function: np.ndarray


class _CoherenceAnalyzer:
    """Decomposes signals into speech and noise, from Welch spectra with a calibrated reference."""

    def __init__(self, reference: Signal, fs: int, bands: np.ndarray) -> None:
        self._bands = bands
        self._hop_length = get_hop_length(fs)
        spectra = self._compute_spectra(reference)
        self._is_nonsilent = spectra.any(axis=1)
        self._reference_spectra = spectra[self._is_nonsilent]
        self._reference_power = np.mean(np.abs(self._reference_spectra) ** 2, axis=0, dtype=float)
        self._bin_weights = self._compute_bin_weights(fs)

    def decompose_signal(self, signal: Signal) -> _Decomposition:
        """Decompose a calibrated signal, shape (samples,), that is aligned with the reference."""
        spectra = self._compute_spectra(signal)[self._is_nonsilent]
        sxx = self._reference_power
        sxy = np.mean(spectra * self._reference_spectra.conj(), axis=0, dtype=complex)
        syy = np.mean(np.abs(spectra) ** 2, axis=0, dtype=float)
        transfer_function = sxy / (sxx + 1e-12 * sxx.max() + POWER_FLOOR)
        speech_power = np.abs(transfer_function) ** 2 * sxx
        noise_power = (syy - speech_power).clip(0)
        # Chance coherence in a weak bin gives a very large gain, which would leak into other bins.
        is_significant = speech_power * len(spectra) > COHERENCE_SIGNIFICANCE_FACTOR * noise_power
        return _Decomposition(
            speech_db=_compute_spectrum_levels(self._bin_weights @ speech_power, self._bands),
            noise_db=_compute_spectrum_levels(self._bin_weights @ noise_power, self._bands),
            transfer_function=np.where(is_significant, transfer_function, 0),
        )

    def _compute_spectra(self, signal: Signal) -> np.ndarray:
        """Return spectra, shape (frames, bins), whose squared magnitudes sum to a frame's power."""
        window = np.hanning(2 * self._hop_length + 1)[:-1]
        window /= np.sqrt(self._hop_length * window @ window)
        frames = sliding_window_view(signal, len(window))[:: self._hop_length]
        return fft.rfft(np.multiply(frames, window, dtype=np.float32))

    def _compute_bin_weights(self, fs: int) -> np.ndarray:
        """Return the fraction of each bin that lies in each band, shape (bands, bins)."""
        bin_centers_hz = get_bin_frequencies(self._hop_length + 1, fs)
        bin_width_hz = fs / self._hop_length / 2
        band_low_hz = self._bands["low_hz"][:, None]
        band_high_hz = self._bands["high_hz"][:, None].clip(max=fs / 2)
        overlap_low_hz = np.maximum(bin_centers_hz - bin_width_hz / 2, band_low_hz)
        overlap_high_hz = np.minimum(bin_centers_hz + bin_width_hz / 2, band_high_hz)
        return (overlap_high_hz - overlap_low_hz).clip(0) / bin_width_hz


def _compute_spectrum_levels(band_powers: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Convert calibrated powers, shape (..., bands), to spectrum levels in dB SPL per Hz."""
    return UNIT_RMS_DB_SPL + 10 * np.log10(band_powers + POWER_FLOOR) - bands["bandwidth_db"]


def create_sii_ear_scorer(reference: Signal, fs: int) -> EarScorer:
    """Return a function from one ear's calibrated signal and thresholds to its third-octave SII.

    Args:
        reference: Clean speech, shape (samples,), where an RMS of 1 is `UNIT_RMS_DB_SPL`.
        fs: Sample rate in Hz.
    """
    bands = load_band_table("third_octave")
    analyzer = _CoherenceAnalyzer(reference, fs, bands)

    def compute_ear_sii(signal: Signal, ear: Ear) -> float:
        parts = analyzer.decompose_signal(signal)
        thresholds_db = ear.interpolate_thresholds(bands["centre_hz"])
        return float(compute_sii(parts.speech_db, parts.noise_db, thresholds_db))

    return compute_ear_sii


def create_esii_ear_scorer(reference: Signal, fs: int) -> EarScorer:
    """Return a function from one ear's calibrated signal and thresholds to its ESII.

    The ESII is the mean of the critical-band SII over frames, with the long-term speech spectrum
    and the short-term noise spectrum.

    Args:
        reference: Clean speech, shape (samples,), where an RMS of 1 is `UNIT_RMS_DB_SPL`.
        fs: Sample rate in Hz.

    Raises:
        InputError: If `reference` is all zero in every frame.
    """
    from scipy.signal import oaconvolve

    bands = load_band_table("critical")
    analyzer = _CoherenceAnalyzer(reference, fs, bands)
    window_lengths = _compute_window_lengths(bands["centre_hz"], fs)
    frame_ends = _find_nonsilent_frame_ends(reference, fs, window_lengths[0])
    batch_count = math.ceil(len(frame_ends) / ESII_FRAMES_PER_BATCH)

    def compute_noise_levels(noise: Signal) -> np.ndarray:
        """Return short-term spectrum levels, shape (frames, bands). All windows end together."""
        powers = np.zeros((len(frame_ends), len(bands)))
        energies = iterate_cumulative_energies(noise, fs, bands["low_hz"], bands["high_hz"])
        for band, energy in enumerate(energies):
            length = window_lengths[band]
            powers[:, band] = (energy[frame_ends] - energy[frame_ends - length]) / length
        return _compute_spectrum_levels(powers, bands)

    def compute_ear_esii(signal: Signal, ear: Ear) -> float:
        parts = analyzer.decompose_signal(signal)
        # The appended zero makes the length odd, so that mode "same" adds no delay.
        impulse_response = np.append(fft.fftshift(fft.irfft(parts.transfer_function)), 0)
        noise = signal - oaconvolve(reference, impulse_response, "same")
        thresholds_db = ear.interpolate_thresholds(bands["centre_hz"])
        frame_scores = [
            compute_sii(parts.speech_db, noise_db, thresholds_db, "critical")
            for noise_db in np.array_split(compute_noise_levels(noise), batch_count)
        ]
        return np.concatenate(frame_scores).mean()

    return compute_ear_esii


def _compute_window_lengths(centers_hz: np.ndarray, fs: int) -> np.ndarray:
    """Return each band's ESII window length in samples.

    The paper gives the first and last duration. The others are interpolated over log frequency.
    """
    end_durations_s = [ESII_LOWEST_BAND_WINDOW_S, ESII_HIGHEST_BAND_WINDOW_S]
    durations_s = np.interp(np.log(centers_hz), np.log(centers_hz[[0, -1]]), end_durations_s)
    return np.rint(durations_s * fs).astype(int)


def _find_nonsilent_frame_ends(reference: Signal, fs: int, frame_length: int) -> np.ndarray:
    """Return the exclusive end index of each ESII frame in which `reference` is not all zero."""
    frame_ends = np.arange(frame_length, len(reference) + 1, round(ESII_HOP_S * fs))
    nonzero_counts = np.r_[0, np.cumsum(reference != 0)]
    is_nonsilent = nonzero_counts[frame_ends] > nonzero_counts[frame_ends - frame_length]
    if not is_nonsilent.any():
        raise InputError(
            f"the reference is silent in all {len(frame_ends)} complete frames; "
            "expected at least one frame with nonzero samples"
        )
    return frame_ends[is_nonsilent]


_define_measure = partial(
    Measure,
    direction=Direction.HIGHER,
    range=(0.0, 1.0),
    margin=0.02,
    needs_reference=True,
    needs_audiogram=None,
    is_binaural=True,
    min_seconds=0.4,
)
SII = _define_measure(
    name="sii",
    label="SII",
    summary="The fraction of speech that is audible, at the better ear",
    is_fast=True,
    prepare=partial(create_better_ear_scorer, create_sii_ear_scorer),
)
ESII = _define_measure(
    name="esii",
    label="ESII",
    summary="The SII, extended to fluctuating noise",
    prepare=partial(create_better_ear_scorer, create_esii_ear_scorer),
)
