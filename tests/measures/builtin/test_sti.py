"""The speech-based STI matches the theoretical values.

An equal SNR in all octaves gives an STI of (SNR + 15) / 30. An exponential decay gives the
modulation transfer m = 1 / sqrt(1 + (2π F T60 / 13.82)²) at modulation frequency F.
"""

import numpy as np
import pytest
from scipy.signal import fftconvolve

import optenh
from tests.support import FS, load_speech


def compute_sti(signal, reference):
    return optenh.score(signal, FS, reference, "sti", align=False)["sti"]


def generate_rir(t60, rng):
    """Return exponentially decaying noise with unit energy, or a unit impulse if `t60` is 0."""
    t = np.arange(int(t60 * FS) + 1) / FS
    rir = rng.standard_normal(len(t))
    if t60 > 0:
        rir *= 10 ** (-3 * t / t60)
    return rir / np.linalg.norm(rir)


@pytest.mark.parametrize(("t60", "snr_db", "expected"), [(0, 0, 0.5), (0, -6, 0.3), (1, 80, 0.589)])
def test_sti_of_speech_matches_theory(t60, snr_db, expected):
    rng = np.random.default_rng(0)
    reference = np.concatenate([load_speech("nsh", index) for index in range(3)])
    reverberant = fftconvolve(reference, generate_rir(t60, rng))[: len(reference)]
    # Random phases give noise with the spectrum of the reference, so all octaves have one SNR.
    spectrum = np.fft.rfft(reference)
    noise = np.fft.irfft(spectrum * np.exp(2j * np.pi * rng.random(len(spectrum))), len(reference))

    score = compute_sti(reverberant + noise * 10 ** (-snr_db / 20), reference)

    assert score == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("t60", "expected"), [(0.5, 0.736), (1, 0.589), (2, 0.437)])
def test_sti_of_reverberant_modulated_noise_matches_theory(t60, expected):
    # Speech would score lower at a short T60, because the room weights each harmonic differently.
    rng = np.random.default_rng(0)
    reference = rng.standard_normal(20 * FS) * np.repeat(rng.random(500) ** 4, FS // 25)

    score = compute_sti(fftconvolve(reference, generate_rir(t60, rng)), reference)

    assert score == pytest.approx(expected, abs=0.05)
