import numpy as np
import pesq
import pytest

import optenh
from tests.support import FS, add_white_noise, load_speech


@pytest.mark.parametrize(("name", "mode"), [("pesq", "wb"), ("pesq_nb", "nb")])
def test_pesq_equals_result_of_pesq_package(name, mode):
    reference = load_speech()
    signal = add_white_noise(reference, snr_db=25)

    scores = optenh.score(signal, FS, reference, name)

    assert scores[name] == pesq.pesq(FS, reference, signal, mode)


def test_pesq_of_60_utterances_equals_pesq_of_20():
    # The pesq package has a buffer for 50 utterances, and crashes on these 60.
    utterance = np.concatenate([load_speech()[FS : FS + 6400], np.zeros(6400)])
    noisy_utterance = add_white_noise(utterance, snr_db=25)
    expected = pesq.pesq(FS, np.tile(utterance, 20), np.tile(noisy_utterance, 20), "nb")

    scores = optenh.score(np.tile(noisy_utterance, 60), FS, np.tile(utterance, 60), "pesq_nb")

    assert scores["pesq_nb"] == pytest.approx(expected, abs=0.01)


def test_pesq_assigns_minimum_score_to_muted_segment():
    reference = np.resize(load_speech(), 30 * FS)
    signal = reference.copy()
    signal[15 * FS :] = 0

    scores = optenh.score(signal, FS, reference, "pesq")

    # The first segment equals the reference and scores 4.64. The second scores the minimum, 1.
    assert scores["pesq"] == pytest.approx(2.82, abs=0.01)


def test_wide_band_pesq_rejects_8_khz_audio():
    signal = load_speech()[::2]

    with pytest.raises(optenh.InputError, match="pesq_nb"):
        optenh.score(signal, 8000, signal, "pesq")
