"""Distill-MOS, with the distillmos package as the oracle."""

import json

import numpy as np
import pytest
import soundfile
from pytest import approx

import optenh
from optenh.audio import resample
from optenh.measures.builtin.distill_mos import resample_to_model_rate, split_into_windows
from tests.support import FS, add_white_noise, load_speech, run_cli

SPEECH = add_white_noise(load_speech(), 30)


@pytest.fixture(scope="module")
def compute_expected_score():
    """A function that scores a signal as the package's command does."""
    import distillmos
    import torch
    from torchaudio.transforms import Resample

    model = distillmos.ConvTransformerSQAModel().eval()

    def compute_score(signal, fs):
        with torch.no_grad():
            return model(Resample(fs, FS)(torch.tensor(signal[None], dtype=torch.float32))).item()

    return compute_score


@pytest.mark.neural
@pytest.mark.parametrize(
    ("duration_s", "fs"), [(0.1, FS), (2.25, 8_000), (3, 44_100), (7.6, FS), (8.7, FS)]
)
def test_score_matches_package(duration_s, fs, compute_expected_score):
    signal = resample(np.resize(SPEECH, round(duration_s * FS)), FS, fs)
    signal = signal * np.linspace(1, 0.1, len(signal))  # Each window has a different peak.

    score = optenh.score(signal, fs, measures="distill_mos")["distill_mos"]

    assert score == approx(compute_expected_score(signal, fs), abs=1e-3)


@pytest.mark.neural
@pytest.mark.parametrize("nonzero_frame_count", [0, 2, 3, 34, 64])
def test_omitting_zero_frames_preserves_features(nonzero_frame_count):
    import torch

    from optenh.neural.distill_mos import load_model

    convolutions = load_model().cnn.cnn
    spectrogram = torch.randn(1, 2, 161, 64, generator=torch.Generator().manual_seed(0))
    spectrogram[..., nonzero_frame_count:] = 0

    with torch.no_grad():
        expected = convolutions.layers(spectrogram)
        torch.testing.assert_close(convolutions(spectrogram), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.neural
@pytest.mark.parametrize("fs", [8_000, 11_025, 44_100, 48_000])
def test_resampling_matches_torchaudio(fs):
    import torch
    from torchaudio.functional import resample as resample_with_torchaudio

    signal = np.random.default_rng(0).standard_normal(1_001)
    expected = resample_with_torchaudio(torch.tensor(signal), fs, FS).numpy()

    np.testing.assert_allclose(resample_to_model_rate(signal, fs), expected, atol=1e-9)


@pytest.mark.neural
def test_model_loads_once_and_json_output_is_valid(tmp_path):
    from optenh.neural.distill_mos import load_model

    soundfile.write(tmp_path / "speech.wav", SPEECH[:FS], FS)
    load_model.cache_clear()

    for _ in range(2):
        process = run_cli("score", tmp_path / "speech.wav", "-m", "distill_mos", "--json")
        assert process.returncode == 0, process.stderr
        assert json.loads(process.stdout)
    assert load_model.cache_info().misses == 1


@pytest.mark.parametrize(("length", "window_count"), [(122_880, 1), (122_881, 2), (960_000, 54)])
def test_windows_cover_every_sample(length, window_count):
    is_scored = np.zeros(length, bool)

    windows = split_into_windows(is_scored)
    for window in windows:
        window[:] = True

    assert is_scored.all()
    assert len(windows) == window_count
