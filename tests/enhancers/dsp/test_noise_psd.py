import numpy as np

from optenh.audio.stft import stft
from optenh.enhancers.dsp.noise_psd import NoiseTracker
from optenh.enhancers.dsp.power import compute_mean_power
from tests.support import add_white_noise, load_speech


def test_noise_tracker_estimates_white_noise_psd_during_speech():
    speech = np.tile(load_speech(), 2)
    power = compute_mean_power(stft(add_white_noise(speech, snr_db=10)[:, None], hop=256))
    expected_psd = 256 * speech.var() / 10  # The squared window sums to 256.

    noise_psd = NoiseTracker(power[1]).step(power, window_s=3.0)

    # Minimum statistics underestimates by about 1 dB. The speech is 10 dB above the noise.
    errors_db = 10 * np.log10(noise_psd[200:, 1:-1] / expected_psd)
    assert -1.5 < np.median(errors_db) < 0
