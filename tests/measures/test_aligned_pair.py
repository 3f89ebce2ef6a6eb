"""Selection of the channel that is scored."""

import numpy as np
import pytest
import soundfile
from pytest import approx

import optenh
from tests.support import FS, add_white_noise, load_speech

REFERENCE = load_speech() / 2
SIGNAL = np.pad(add_white_noise(REFERENCE, 10), (160, 0))
HISS = np.random.default_rng(1).standard_normal(len(SIGNAL))


@pytest.mark.parametrize("channel_count", [2, 4])
@pytest.mark.parametrize(
    "dead_channel",
    [1e-5 * HISS, 1e-3 * HISS, 0.1 + 1e-5 * HISS, 0 * HISS],
    ids=["-100 dBFS", "-60 dBFS", "offset", "zeros"],
)
def test_first_live_channel_is_scored(dead_channel, channel_count, tmp_path):
    samples = np.column_stack([dead_channel, SIGNAL, SIGNAL[::-1], HISS / 10][:channel_count])
    soundfile.write(tmp_path / "signal.wav", samples, FS, "FLOAT")

    for signal in (samples, tmp_path / "signal.wav"):
        scores = optenh.score(signal, FS, REFERENCE, "si_sdr")

        assert scores["si_sdr"] == approx(10, abs=0.2)
        assert scores.delay_ms == 10


def test_live_channel_of_reference_is_used():
    reference = np.column_stack([1e-5 * HISS[: len(REFERENCE)], REFERENCE])

    assert optenh.score(SIGNAL, FS, reference, "si_sdr")["si_sdr"] == approx(10, abs=0.2)


def test_quiet_speech_in_first_channel_is_scored():
    samples = np.column_stack([SIGNAL / 100, HISS / 10])

    assert optenh.score(samples, FS, REFERENCE, "si_sdr")["si_sdr"] == approx(10, abs=0.2)


def test_binaural_measure_scores_right_ear_if_left_channel_is_silent():
    expected = optenh.score(SIGNAL, FS, REFERENCE, "sii")

    assert optenh.score(np.column_stack([0 * SIGNAL, SIGNAL]), FS, REFERENCE, "sii") == expected
