"""Speech transmission index (IEC 60268-16), with male weights and without masking or thresholds.

The standard uses a modulated test signal. This module estimates the modulation transfer from speech
as |Sxy| / Sxx, where Sxy and Sxx are the cross-spectrum and the power spectrum of the normalized
intensity envelopes, each summed over a third octave around the modulation frequency.
"""

import numpy as np
from scipy import fft

from optenh.audio import Signal
from optenh.audio.signals import compute_peak
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.dsp.band_energy import iterate_cumulative_energies
from optenh.measures.dsp.band_importance import compute_transmission_index

OCTAVE_CENTERS_HZ = 125 * 2.0 ** np.arange(7)
MODULATION_FREQUENCIES_HZ = np.array(
    [0.63, 0.8, 1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8, 10, 12.5]
)
OCTAVE_WEIGHTS = np.array([0.085, 0.127, 0.230, 0.233, 0.309, 0.224, 0.173])  # α
REDUNDANCY_WEIGHTS = np.array([0.085, 0.078, 0.065, 0.011, 0.047, 0.095])  # β
ENVELOPE_RATE_HZ = 100
MIN_FFT_SIZE = 2_048  # Gives the lowest third octave of modulation frequencies several bins.
EPSILON = 1e-30


def compute_sti(modulation_transfer: np.ndarray) -> float:
    """Return the STI, Σ α M[k] - Σ β √(M[k] M[k + 1]), where M is the modulation transfer index.

    Args:
        modulation_transfer: Values from 0 to 1, shape (7 octaves, 14 modulation frequencies).
    """
    mti = compute_transmission_index(modulation_transfer, 1 - modulation_transfer).mean(axis=1)
    return min(OCTAVE_WEIGHTS @ mti - REDUNDANCY_WEIGHTS @ np.sqrt(mti[1:] * mti[:-1]), 1.0)


def create_scorer(reference: Signal, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples,), to its speech-based STI.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
    """
    envelope_length = len(reference) * ENVELOPE_RATE_HZ // fs
    fft_size = max(fft.next_fast_len(envelope_length, real=True), MIN_FFT_SIZE)
    third_octave_filters = _design_third_octave_filters(fft_size)
    reference_spectra = _compute_modulation_spectra(reference, fs, fft_size)
    reference_powers = np.abs(reference_spectra) ** 2 @ third_octave_filters + EPSILON

    def compute_speech_based_sti(signal: Signal) -> float:
        signal_spectra = _compute_modulation_spectra(signal, fs, fft_size)
        cross_powers = (signal_spectra * reference_spectra.conj()) @ third_octave_filters
        return compute_sti(np.minimum(np.abs(cross_powers) / reference_powers, 1))

    return compute_speech_based_sti


def _design_third_octave_filters(fft_size: int) -> np.ndarray:
    """Return rectangular filters around the modulation frequencies, shape (bins, frequencies)."""
    ratios = fft.rfftfreq(fft_size, 1 / ENVELOPE_RATE_HZ)[:, None] / MODULATION_FREQUENCIES_HZ
    return ((ratios >= 2 ** (-1 / 6)) & (ratios < 2 ** (1 / 6))).astype(float)


def _compute_modulation_spectra(signal: Signal, fs: int, fft_size: int) -> np.ndarray:
    """Return the spectra of intensity / mean intensity - 1, shape (octaves, bins).

    The spectrum of an octave above the Nyquist frequency is zero.
    """
    frame_edges = np.arange(0, len(signal) + 1, fs / ENVELOPE_RATE_HZ).astype(int)
    frame_edges = frame_edges.clip(max=len(signal))
    modulations = np.zeros((len(OCTAVE_CENTERS_HZ), len(frame_edges) - 1))
    cumulative_energies = iterate_cumulative_energies(
        signal / compute_peak(signal),
        fs,
        lower_edges_hz=OCTAVE_CENTERS_HZ / 2**0.5,
        upper_edges_hz=OCTAVE_CENTERS_HZ * 2**0.5,
    )
    for octave, cumulative_energy in enumerate(cumulative_energies):
        intensity = np.diff(cumulative_energy[frame_edges]) / np.diff(frame_edges) + EPSILON
        modulations[octave] = intensity / intensity.mean() - 1
    return fft.rfft(modulations, fft_size)


STI = Measure(
    name="sti",
    label="STI",
    summary="Transfer of slow modulations through noise and reverberation",
    direction=Direction.HIGHER,
    range=(0.0, 1.0),
    margin=0.03,
    needs_reference=True,
    is_fast=True,
    min_seconds=1.0,
    prepare=create_scorer,
)
