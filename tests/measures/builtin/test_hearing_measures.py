"""Calibration, ear selection and hearing-loss simulation, which the hearing measures share."""

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

import optenh
from optenh.hearing import Listener, msbg
from tests.support import FS, add_white_noise, compute_energy_ratio_db, load_speech, run_cli

CLEAN = load_speech()[: 3 * FS]
NOISY = add_white_noise(CLEAN, snr_db=3)
DEAF_LEFT_AUDIOGRAM = {"frequencies": [250, 8000], "left": [90, 90], "right": [0, 0]}
AUDIOGRAM_MEASURES = ["haspi", "hasqi", "sii", "esii"]


def compute_score(name, signal=NOISY, reference=CLEAN, audiogram="moderate", **options):
    return optenh.score(signal, FS, reference, name, audiogram=audiogram, **options)[name]


@pytest.mark.parametrize("name", AUDIOGRAM_MEASURES)
def test_score_is_invariant_to_common_gain(name):
    score = compute_score(name, NOISY / 300, CLEAN / 300)

    assert score == pytest.approx(compute_score(name), abs=1e-3)


@pytest.mark.parametrize("name", AUDIOGRAM_MEASURES)
def test_default_calibration_sets_reference_to_65_db_spl(name):
    full_scale_db = 65 - 20 * np.log10(np.sqrt(np.mean(CLEAN**2)))

    score = compute_score(name, full_scale=full_scale_db)

    assert score == pytest.approx(compute_score(name), abs=1e-3)


@pytest.mark.parametrize("name", AUDIOGRAM_MEASURES)
def test_attenuating_only_signal_lowers_score(name):
    assert compute_score(name, NOISY / 300) < compute_score(name) - 0.02


# HASQI applies NAL-R to its reference, so even a deaf ear has a nonzero score.
@pytest.mark.parametrize("name", ["haspi", "sii", "esii"])
def test_each_channel_is_scored_with_thresholds_of_its_ear(name):
    clean_left_noisy_right = np.stack([CLEAN, NOISY], axis=1)

    score = compute_score(name, clean_left_noisy_right, audiogram=DEAF_LEFT_AUDIOGRAM)

    assert score == pytest.approx(compute_score(name, NOISY, audiogram="normal"))


@pytest.mark.parametrize("name", AUDIOGRAM_MEASURES)
def test_score_is_that_of_better_ear(name):
    noisy_left_clean_right = np.stack([NOISY, CLEAN], axis=1)

    score = compute_score(name, noisy_left_clean_right, audiogram="normal")

    assert score == pytest.approx(compute_score(name, CLEAN, audiogram="normal"), abs=1e-3)


@pytest.mark.parametrize("name", [*AUDIOGRAM_MEASURES, "mbstoi", "msbg_mbstoi"])
def test_score_is_defined_with_silent_right_channel(name):
    signal = np.stack([NOISY, np.zeros_like(NOISY)], axis=1)

    assert 0 < compute_score(name, signal) < 1


def test_haspi_rejects_audio_longer_than_180_seconds():
    signal = np.resize(CLEAN, 181 * FS)

    with pytest.raises(optenh.InputError, match="180 s"):
        compute_score("haspi", signal, signal, align=False)


def simulate_flat_35_db_loss(signal, level_db):
    audiogram = {"frequencies": [250, 8000], "left": [35, 35], "right": [35, 35]}
    return msbg.simulate_hearing_loss(signal, FS, Listener(audiogram=audiogram, level=level_db))


def test_msbg_simulates_loudness_recruitment():
    noise = np.random.default_rng(0).standard_normal((FS, 1))

    soft = simulate_flat_35_db_loss(noise, level_db=60)
    loud = simulate_flat_35_db_loss(noise, level_db=80)

    # Below 105 dB SPL, the output level rises 105 / (105 - 35) = 1.5 times as fast as the input
    # level. So 20 dB more input gives 10 dB more gain.
    assert compute_energy_ratio_db(loud, soft) == pytest.approx(10, abs=0.3)


def test_msbg_output_is_aligned_with_input():
    noise = np.random.default_rng(0).standard_normal((FS, 1))

    output = simulate_flat_35_db_loss(noise, level_db=80)

    delay_samples = correlate(output[:, 0], noise[:, 0]).argmax() - (len(noise) - 1)
    assert abs(delay_samples) <= 2


@pytest.mark.parametrize("audiogram", ["mild", "moderately severe"])
def test_msbg_measure_equals_base_measure_of_simulated_signal(audiogram):
    measures = ["MSBG+STOI", {"name": "llr", "msbg": True}, "msbg_srmr_norm"]
    listener = Listener(audiogram=audiogram.replace(" ", "_")).calibrate_to(CLEAN)
    simulated = msbg.simulate_hearing_loss(NOISY[:, None], FS, listener)

    scores = optenh.score(NOISY, FS, CLEAN, measures, audiogram=audiogram)

    assert list(scores) == ["msbg_stoi", "msbg_llr", "msbg_srmr_norm"]
    for name in ("stoi", "llr", "srmr_norm"):
        assert scores[f"msbg_{name}"] == pytest.approx(compute_score(name, simulated, align=False))


def test_msbg_measure_rejects_threshold_above_105_db():
    with pytest.raises(optenh.InputError, match="105"):
        compute_score("msbg_stoi", audiogram=DEAF_LEFT_AUDIOGRAM | {"left": [90, 110]})


def test_msbg_is_rejected_for_measure_that_models_hearing_loss():
    with pytest.raises(optenh.InputError, match=r"haspi.*hearing loss"):
        compute_score("msbg_haspi")


def test_score_command_defaults_to_haspi_and_hasqi_with_audiogram(tmp_path):
    soundfile.write(tmp_path / "a.wav", NOISY, FS, "FLOAT")
    soundfile.write(tmp_path / "ref.wav", CLEAN, FS, "FLOAT")

    process = run_cli("score", "a.wav", "--ref", "ref.wav", "--audiogram", "Moderate", cwd=tmp_path)

    header, row = (line.split() for line in process.stdout.splitlines()[:2])
    assert header[1:3] == ["haspi", "hasqi"]
    assert float(row[1]) == pytest.approx(compute_score("haspi"), abs=1e-3)
