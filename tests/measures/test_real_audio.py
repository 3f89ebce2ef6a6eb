"""Scores do not depend on the sample rate, data type, file format, delay or length of the input."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import fftconvolve, resample_poly

import optenh
from tests.support import FS, add_white_noise, load_speech, render_default_scenes

MEASURE_NAMES = [
    "pesq",
    "stoi",
    "ncm",
    "csii_mid",
    "llr",
    "cepstral_distance",
    "fwsegsnr",
    "si_sdr",
]
REFERENCE = load_speech()
SIGNAL = add_white_noise(REFERENCE, snr_db=10)


@pytest.fixture(scope="module")
def baseline_scores():
    """The scores of the aligned float64 pair at FS."""
    return optenh.score(SIGNAL, FS, REFERENCE, MEASURE_NAMES, align=False)


def resample_to(signal, fs):
    """Resample with scipy, which is independent of optenh's resampler."""
    return resample_poly(signal, fs, FS, window=("kaiser", 10))


def compute_stoi(signal, reference, align=True):
    return optenh.score(signal, FS, reference, "stoi", align=align)["stoi"]


@pytest.mark.parametrize(
    ("fs", "reference_fs"), [(22_050, 22_050), (44_100, 44_100), (48_000, FS), (FS, 44_100)]
)
def test_scores_are_independent_of_sample_rates(fs, reference_fs, baseline_scores):
    names = ["pesq", "stoi", "ncm", "csii_mid"]
    signal = resample_to(SIGNAL, fs)
    reference = resample_to(REFERENCE, reference_fs)

    scores = optenh.score(signal, fs, reference, names, reference_fs=reference_fs)

    assert scores.delay_ms == 0
    assert scores == pytest.approx({name: baseline_scores[name] for name in names}, abs=0.01)


def test_narrow_band_signal_defaults_to_narrow_band_pesq():
    scores = optenh.score(resample_to(SIGNAL, 8000), 8000, REFERENCE, reference_fs=FS)

    assert list(scores) == ["pesq_nb", "stoi"]


def test_wide_band_pesq_rejects_narrow_band_signal_with_wide_band_reference():
    with pytest.raises(optenh.InputError, match="pesq_nb"):
        optenh.score(resample_to(SIGNAL, 8000), 8000, REFERENCE, "pesq", reference_fs=FS)


def test_monaural_measures_use_first_channel_of_int16_signal(baseline_scores):
    stereo = np.stack([np.round(SIGNAL * 2**14), np.ones(len(SIGNAL))], axis=1).astype(np.int16)

    scores = optenh.score(stereo, FS, REFERENCE[:, None], MEASURE_NAMES)

    assert scores == pytest.approx(baseline_scores, abs=2e-3)


def test_int16_signal_is_scaled_to_full_scale():
    signal = np.round(REFERENCE * 2**15).astype(np.int16)

    # Itakura-Saito depends on level: it is 0 only at a gain of 1.
    scores = optenh.score(signal, FS, REFERENCE, "itakura_saito")

    assert scores == pytest.approx({"itakura_saito": 0}, abs=1e-3)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_score_is_independent_of_file_format(suffix, tmp_path, baseline_scores):
    path = tmp_path / f"signal.{suffix}"
    soundfile.write(path, SIGNAL / 2, FS)

    assert compute_stoi(path, REFERENCE) == pytest.approx(baseline_scores["stoi"], abs=0.015)


@pytest.mark.parametrize("gain", [1, -1, 0.01])
def test_scores_are_independent_of_delay_padding_and_gain(gain, baseline_scores):
    scores = optenh.score(gain * np.pad(SIGNAL, (160, 1200)), FS, REFERENCE, MEASURE_NAMES)

    assert scores.delay_ms == 10
    assert scores == pytest.approx(baseline_scores, abs=1e-4)


def test_reference_is_trimmed_to_slightly_shorter_signal():
    overlap = slice(300, -900)
    expected = compute_stoi(SIGNAL[overlap], REFERENCE[overlap], align=False)

    assert compute_stoi(SIGNAL[overlap], REFERENCE) == expected


def test_much_shorter_signal_is_padded_with_zeros():
    half_length = len(SIGNAL) // 2
    first_half = SIGNAL[:half_length]
    expected = compute_stoi(np.pad(first_half, (0, half_length + 1)), REFERENCE, align=False)

    assert compute_stoi(first_half, REFERENCE) == expected


@given(delay_samples=st.integers(-4000, 24_000), snr_db=st.integers(-5, 30))
def test_delay_estimate_is_exact_to_the_sample(delay_samples, snr_db):
    if delay_samples >= 0:
        delayed = np.pad(REFERENCE, (delay_samples, 0))
    else:
        delayed = REFERENCE[-delay_samples:]

    scores = optenh.score(add_white_noise(delayed, snr_db), FS, REFERENCE, "si_sdr")

    assert scores.delay_ms == 1000 * delay_samples / FS


def test_delay_estimate_ignores_reflection_stronger_than_direct_path():
    rir = np.zeros(800)
    rir[[0, 200, 530]] = 0.6, 1.0, -0.5

    assert optenh.score(fftconvolve(REFERENCE, rir), FS, REFERENCE, "si_sdr").delay_ms == 0


def test_delay_estimate_is_zero_for_simulated_scenes():
    for scene in render_default_scenes():
        assert optenh.score(scene.mixture, FS, scene.reference, "si_sdr").delay_ms == 0


@pytest.mark.slow
def test_scores_of_five_minutes_equal_scores_of_repeated_segment():
    names = ["pesq", "stoi", "ncm", "csii_mid", "llr", "fwsegsnr"]
    reference = np.resize(np.concatenate([load_speech(index=index) for index in range(3)]), 20 * FS)
    signal = add_white_noise(reference, snr_db=10)
    expected = optenh.score(signal, FS, reference, names)

    scores = optenh.score(np.tile(signal, 15), FS, np.tile(reference, 15), names)

    assert scores == pytest.approx(expected, rel=0.01)
