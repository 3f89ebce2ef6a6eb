import numpy as np

import optenh
from tests.support import FS, add_white_noise, load_speech


def test_mbstoi_increases_when_noise_has_interaural_delay():
    reference = load_speech()[: 3 * FS]
    noise = add_white_noise(reference, snr_db=-8) - reference

    def compute_mbstoi(noise_delay_samples):
        left = reference + noise
        right = reference + np.roll(noise, noise_delay_samples)
        return optenh.score(np.stack([left, right], axis=1), FS, reference, "mbstoi")["mbstoi"]

    assert compute_mbstoi(noise_delay_samples=10) > compute_mbstoi(noise_delay_samples=0) + 0.1
