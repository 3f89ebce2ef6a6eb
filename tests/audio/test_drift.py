"""Clock drift is simulated by Fourier resampling, which is independent of optenh's resampler."""

import numpy as np
import pytest
from pytest import approx
from scipy.signal import fftconvolve, resample

import optenh
from optenh.audio.drift import estimate_drift
from tests.support import FS, add_white_noise, load_speech

SPEECH = np.concatenate(
    [load_speech(talker, index) for talker in ("nsh", "allison") for index in range(5)]
)
REFERENCE = np.resize(SPEECH, 20 * FS)


def add_drift(signal, drift_ppm, delay=0.0):
    """Stretch `signal` by `drift_ppm`, a multiple of 2.5, and then delay it by `delay` samples."""
    length = 400_000
    new_length = length + round(length * drift_ppm / 1e6)
    stretched = resample(np.pad(signal, (0, length - len(signal))), new_length)
    phase_shifts = np.exp(-2j * np.pi * np.fft.rfftfreq(new_length) * delay)
    return np.fft.irfft(np.fft.rfft(stretched) * phase_shifts, new_length)[: len(signal) + FS // 2]


def add_reverberation(signal, t60, seed=0):
    """Convolve with a direct sound and an exponential decay that has 6 dB more energy."""
    length = round(t60 * FS)
    rir = np.random.default_rng(seed).standard_normal(length) * np.logspace(0, -3, length)
    rir *= 2 / np.linalg.norm(rir)
    rir[0] = 1
    return fftconvolve(signal, rir)[: len(signal)]


@pytest.mark.parametrize(("drift_ppm", "delay"), [(100, 0), (-1000, 800.5), (2.5, 4000.3)])
def test_score_removes_and_reports_drift(drift_ppm, delay):
    names = ["si_sdr", "csii"]
    expected = optenh.score(add_white_noise(REFERENCE, 20), FS, REFERENCE, names, align=False)
    signal = add_drift(add_white_noise(REFERENCE, 20), drift_ppm, delay)

    scores = optenh.score(signal, FS, REFERENCE, names)

    assert scores.drift_ppm == approx(drift_ppm, abs=0.2)
    assert scores.delay_ms == approx(1000 * delay / FS, abs=0.1)
    assert scores["si_sdr"] == approx(20, abs=0.5)
    assert scores["csii"] == approx(expected["csii"], abs=0.005)


def test_drift_is_kept_without_alignment():
    scores = optenh.score(add_drift(REFERENCE, 100), FS, REFERENCE, "si_sdr", align=False)

    assert scores.drift_ppm == 0
    assert scores["si_sdr"] < 0


def test_drift_is_estimated_across_sample_rates():
    signal = add_drift(REFERENCE[: 5 * FS], -50)
    signal = resample(signal, 3 * len(signal))

    scores = optenh.score(signal, 3 * FS, REFERENCE[: 5 * FS], "si_sdr", reference_fs=FS)

    assert scores.drift_ppm == approx(-50, abs=0.5)


def test_drift_is_estimated_in_reverberation_and_noise():
    signal = add_white_noise(add_drift(add_reverberation(REFERENCE, t60=0.8), 60, 1234), 0)

    assert estimate_drift(signal, REFERENCE, FS) == approx(60, abs=1)


@pytest.mark.parametrize("seconds", [0.5, 1.2, 3, 10])
@pytest.mark.parametrize("snr_db", [-10, 30])
def test_reverberant_and_noisy_audio_has_no_drift(seconds, snr_db):
    reference = REFERENCE[: round(seconds * FS)]
    for seed, t60 in enumerate([0.3, 0.7, 1.5]):
        signal = add_white_noise(add_reverberation(reference, t60, seed), snr_db, seed)

        assert estimate_drift(signal, reference, FS) == 0


def test_unrelated_audio_has_no_drift():
    assert estimate_drift(load_speech("allison"), load_speech("nsh"), FS) == 0


@pytest.mark.parametrize("jump_length", [1, 3, 320])
def test_jump_in_delay_is_not_drift(jump_length):
    reference = REFERENCE[: 8 * FS]
    signal = np.insert(reference, 4 * FS, np.zeros(jump_length))

    assert estimate_drift(add_white_noise(signal, 20), reference, FS) == 0
