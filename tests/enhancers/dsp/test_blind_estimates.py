import numpy as np
import pytest

from optenh.enhancers import estimate_blind_features
from tests.support import FS, add_white_noise


@pytest.mark.parametrize("t60_s", [0.4, 0.8])
def test_t60_estimate_matches_decay_of_noise_bursts(t60_s):
    times_s = np.arange(12 * FS) / FS
    envelope = 10 ** (-3 * (times_s % 1) / t60_s)  # Restarts every second; -60 dB after t60_s.
    bursts = np.random.default_rng(0).standard_normal(len(times_s)) * envelope

    features = estimate_blind_features(add_white_noise(bursts, snr_db=50, seed=1)[:, None], FS)

    assert features["t60"] == pytest.approx(t60_s, rel=0.2)
