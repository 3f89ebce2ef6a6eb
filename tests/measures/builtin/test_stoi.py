import numpy as np
import pystoi
import pytest
from scipy.signal import resample_poly

import optenh
from tests.support import FS, add_white_noise, load_speech


@pytest.mark.parametrize(("name", "is_extended"), [("stoi", False), ("estoi", True)])
@pytest.mark.parametrize("fs", [8000, 10000, 16000, 44100])
@pytest.mark.parametrize("snr_db", [-5, 15])
def test_stoi_matches_pystoi(name, is_extended, fs, snr_db):
    reference = resample_poly(load_speech("carlo"), fs, FS)
    signal = add_white_noise(reference, snr_db)
    expected = pystoi.stoi(reference, signal, fs, extended=is_extended)

    scores = optenh.score(signal, fs, reference, name)

    assert scores[name] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["stoi", "mbstoi"])
def test_stoi_rejects_reference_with_less_than_one_segment_of_speech(name):
    # For this input, pystoi returns 1e-5, which looks like a score.
    reference = np.concatenate([load_speech()[FS : FS + 4000], np.zeros(FS)])

    with pytest.raises(optenh.InputError, match="410 ms of speech"):
        optenh.score(add_white_noise(reference, snr_db=20), FS, reference, name)
