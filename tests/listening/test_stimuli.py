import numpy as np

from optenh.listening.stimuli import create_anchor
from tests.support import FS


def test_anchor_meets_bs1534_filter_specification():
    impulse = np.zeros(FS)  # One second, so a bin's index is its frequency in Hz.
    impulse[FS // 2] = 1

    response_db = 20 * np.log10(np.abs(np.fft.rfft(create_anchor(impulse, FS))) + 1e-12)

    assert np.abs(response_db[:3501]).max() < 0.1
    assert response_db[4000:].max() < -50
