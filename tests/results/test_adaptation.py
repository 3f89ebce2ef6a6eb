"""Parameters that depend on the acoustic condition: tuned per condition, or selected blindly."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

import optenh
from optenh.hearing import Listener
from optenh.measures import parse_measure_config
from optenh.results.adaptation import ParameterSelector, score_trials
from optenh.scenes.clips import DATA_DIRECTORY
from optenh.search.trial import TrialRecord, TrialState
from optenh.study.config import load_study_config
from optenh.study.preset import Preset
from tests.support import COMMAND, FS, add_white_noise, load_speech, run_cli


def create_trial(number, *, is_feasible=True, params=None, scores=None):
    return TrialRecord(
        enhancer="se",
        number=number,
        state=TrialState.COMPLETE,
        is_feasible=is_feasible,
        params=params or {},
        scores=scores or {},
    )


def test_selector_returns_feasible_trial_with_significant_predicted_improvement():
    snr_db = np.linspace(0, 30, 16)
    improvements = [
        np.zeros(16),  # The exported trial.
        (10 - snr_db) / 50,  # Better below 10 dB.
        (snr_db - 20) / 50,  # Better above 20 dB.
        np.resize([0.3, -0.28, -0.28, 0.3], 16),  # Better on average, within its standard error.
        np.ones(16),  # Always better, but infeasible.
    ]
    trials = [
        create_trial(number, is_feasible=number < 4, scores={"pesq": list(2 + improvement)})
        for number, improvement in enumerate(improvements)
    ]
    selector = ParameterSelector(
        load_study_config({"enhancer": "se", "objective": "pesq"}),
        trials=trials,
        exported_trial=trials[0],
        scene_features=[{"t60": 0.5, "snr": value} for value in snr_db],
    )

    choices = [selector.select_by_features({"t60": 0.5, "snr": value}) for value in (-40, 15, 25)]

    assert [choice.trial for choice in choices] == [1, 0, 2]
    # -40 dB is clipped to the lowest tuning SNR, 0 dB, where the improvement is 10 / 50.
    assert "to gain 0.200 PESQ" in choices[0].reason


def return_input(signal, fs):
    return signal


def compute_rms(signal, fs):
    return float(np.sqrt(np.mean(signal**2)))


def test_score_trials_averages_a_monaural_measure_over_both_ears():
    speech = load_speech()[:FS]
    excerpt = np.column_stack([speech, 3 * speech])
    preset = Preset(enhancer={"function": f"{__file__}:return_input"}, binaural=True)
    measure = parse_measure_config(f"{__file__}:compute_rms").measure

    (score,) = score_trials(
        [create_trial(0)], excerpt, fs=FS, preset=preset, measure=measure, listener=Listener()
    )

    # The ears have 1 and 3 times the RMS of the speech.
    assert score == pytest.approx(2 * compute_rms(speech, FS), rel=1e-4)


@pytest.fixture(scope="module")
def per_condition_study(tmp_path_factory):
    """A causal study whose two conditions have opposite optimal parameters."""
    room = {"t60": 0.1, "distance": 0.2}
    # Four test talkers cannot show this gain, so each bundled utterance counts as a talker.
    speech_directory = tmp_path_factory.mktemp("speech")
    for index, path in enumerate(sorted(DATA_DIRECTORY.glob("speech/*/*.flac"))):
        (speech_directory / f"talker-{index}").mkdir()
        shutil.copy(path, speech_directory / f"talker-{index}")
    conditions = [room | {"name": "loud", "snr": -5}, room | {"name": "quiet", "snr": 40}]
    study = {
        "enhancer": "se",
        "objective": "si_sdr",
        "guards": "none",
        "report": "none",
        "trials": 16,
        "causal": True,
        "per_condition": True,
        "tracking": "none",
        # The fitted defaults' low cut would dominate the error in the quiet condition.
        "start_from": "former-defaults",
        "search": {"se.noise_weight": 2, "se.reverb_weight": 2, "se.gain_floor_db": {}},
        "search_others": False,
        "scenes": {
            "array": {"mics": 1},
            "speech": str(speech_directory),
            "noise": "pink",
            "conditions": conditions,
            "tune": 8,
            "test": 24,
        },
    }
    return optenh.run(study, tmp_path_factory.mktemp("runs"), debug=True)


@pytest.mark.slow
def test_per_condition_study_tunes_each_condition(per_condition_study):
    per_condition = per_condition_study.summary["per_condition"]
    params = per_condition["params"]

    assert per_condition["beats_shared"]
    assert "over one shared set" in per_condition["reason"]
    assert params["loud"]["se.gain_floor_db"] < params["quiet"]["se.gain_floor_db"]
    trial_counts = per_condition_study.trials.condition.value_counts().to_dict()
    assert trial_counts == {"": 16, "loud": 16, "quiet": 16}


@pytest.mark.slow
def test_enhance_applies_the_parameters_of_the_condition(per_condition_study):
    signal = add_white_noise(load_speech(), 0)
    params = per_condition_study.summary["per_condition"]["params"]["quiet"]
    expected = optenh.enhance(signal, FS, "se", params=params, causal=True)

    output = per_condition_study.enhance(signal, FS, condition="quiet")

    np.testing.assert_array_equal(output, expected)


@pytest.mark.slow
def test_adapt_command_matches_result_adapt(per_condition_study, tmp_path):
    signal = add_white_noise(load_speech(), 40)
    soundfile.write(tmp_path / "in.wav", signal, FS, "DOUBLE")
    expected_output, expected_choice = per_condition_study.adapt(signal, FS)

    process = run_cli(
        "adapt", per_condition_study.folder, "in.wav", "-o", "out.wav", "--json", cwd=tmp_path
    )

    (choice,) = json.loads(process.stdout)["choices"]
    assert choice["trial"] == expected_choice.trial
    assert choice["reason"] == expected_choice.reason
    output, _ = soundfile.read(tmp_path / "out.wav")
    np.testing.assert_allclose(output, expected_output, atol=1e-5)


def test_adapt_command_streams_pcm_before_the_input_ends(completed_study):
    speech = np.tile(load_speech(), 2)
    channels = [add_white_noise(speech, 10, seed) for seed in range(3)]
    samples = np.round(np.column_stack(channels) * 2**13).astype("<i2")
    pcm_bytes = samples.tobytes()
    split_index = (1024 * 3 + 1) * 2  # After 1024 frames and one sample: inside a frame.
    command = [*COMMAND, "adapt", completed_study.folder, "-", "-o", "-", "--stream"]

    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(pcm_bytes[:split_index])
        early_output = process.stdout.read(1024)  # Blocks unless the command streams.
        remaining_output, _ = process.communicate(pcm_bytes[split_index:])

    output = np.frombuffer(early_output + remaining_output, "<i2") / 2**15
    expected = np.concatenate(list(completed_study.stream(adapt=True).process_blocks([samples])))
    np.testing.assert_allclose(output, expected, atol=2**-15)
