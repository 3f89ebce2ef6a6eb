"""The parameters of `se` for each band, and its effect on clean speech."""

import numpy as np
import pytest
from scipy.signal import welch

import optenh
from tests.support import FS, add_white_noise, compute_energy_ratio_db, load_speech

FLAT_PARAMS = {
    f"se.{name}_{band}_db": 0 for name in ("floor", "suppression") for band in ("low", "high")
} | {"se.low_cut_hz": 0}


def compute_noise_gains_db(params):
    """Return the gain for stationary noise at 125 Hz, 1 kHz and 6 kHz."""
    noise = np.random.default_rng(0).standard_normal(4 * FS)
    output = optenh.enhance(noise, FS, "se", params=FLAT_PARAMS | params)
    _, (input_psd, output_psd) = welch(np.stack([noise, output])[:, FS:], nperseg=256)
    return 10 * np.log10(output_psd / input_psd)[[2, 16, 96]]


def test_floor_offsets_set_gain_of_suppressed_noise():
    # With the noise overestimated fourfold, the gain is at its floor.
    params = {"se.noise_weight": 4, "se.gain_floor_db": -12, "se.xi_min_db": -40}

    gains_db = compute_noise_gains_db(params | {"se.floor_low_db": 6, "se.floor_high_db": -5})

    np.testing.assert_allclose(gains_db, [-6, -12, -17], atol=0.5)


@pytest.mark.parametrize(("band", "index"), [("low", 0), ("high", 2)])
def test_suppression_offset_changes_only_its_band(band, index):
    params = {"se.noise_weight": 1, "se.gain_floor_db": -30, "se.snr_method": "dd"}

    offset_gains_db = compute_noise_gains_db(params | {f"se.suppression_{band}_db": -9})

    changes_db = offset_gains_db - compute_noise_gains_db(params)
    assert changes_db[index] > 6
    assert abs(changes_db[2 - index]) < 0.1


@pytest.mark.parametrize("causal", [False, True])
def test_defaults_pass_clean_male_speech_nearly_unchanged(causal):
    speech = np.tile(load_speech("nsh"), 2)
    second_half = slice(len(speech) // 2, None)  # A stream needs speech to classify.

    output = optenh.enhance(speech, FS, "se", causal=causal)

    assert compute_energy_ratio_db((output - speech)[second_half], speech[second_half]) < -25


def test_clean_bypass_has_no_effect_on_noisy_speech():
    signal = add_white_noise(load_speech("nsh"), 20)

    output = optenh.enhance(signal, FS, "se")

    expected = optenh.enhance(signal, FS, "se", params={"se.clean_bypass": 0})
    np.testing.assert_array_equal(output, expected)
