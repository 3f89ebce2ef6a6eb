"""A trained predictor as a measure: in `score`, in a study, in `adapt` and in `validate`."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import optenh
from optenh.audio import resample
from tests.support import FS, ROOT, add_white_noise, load_speech

NOISY_SPEECH = add_white_noise(load_speech(), 5)
# The weights are all 0 except the last bias, which is 1. So the score is mean + spread.
FORMAT_1_MODEL = ROOT / "tests/data/model-format-1"
FORMAT_1_SCORE = 0.6 + 0.1


def predict_score(model_directory, signal=NOISY_SPEECH, fs=FS):
    (score,) = optenh.score(signal, fs, measures=str(model_directory)).values()
    return score


@pytest.mark.neural
def test_score_is_independent_of_level(model_directory):
    score = predict_score(model_directory, 1e-4 * NOISY_SPEECH)

    assert score == pytest.approx(predict_score(model_directory), abs=1e-4)


@pytest.mark.neural
def test_score_is_nearly_independent_of_sample_rate(model_directory):
    score = predict_score(model_directory, resample(NOISY_SPEECH, FS, 48_000), 48_000)

    assert score == pytest.approx(predict_score(model_directory), abs=0.01)


@pytest.mark.neural
def test_score_is_nearly_unchanged_when_signal_is_repeated(model_directory):
    score = predict_score(model_directory, np.tile(NOISY_SPEECH, 12))

    assert score == pytest.approx(predict_score(model_directory), abs=0.02)


@pytest.mark.neural
@pytest.mark.parametrize(
    ("signal", "fs", "message"),
    [
        (0 * NOISY_SPEECH, FS, "silent"),
        (NOISY_SPEECH[:4_000], FS, "500 ms"),
        (NOISY_SPEECH, 8_000, "wide-band"),
    ],
)
def test_score_rejects_silent_short_or_narrow_band_audio(model_directory, signal, fs, message):
    with pytest.raises(optenh.InputError, match=message):
        predict_score(model_directory, signal, fs)


def test_score_rejects_directory_without_model(tmp_path):
    with pytest.raises(optenh.InputError, match="contains no trained model"):
        predict_score(tmp_path)


@pytest.mark.neural
def test_score_rejects_corrupt_weights(model_directory_copy):
    (model_directory_copy / "model.safetensors").write_bytes(b"truncated")

    with pytest.raises(optenh.InputError, match=r"model\.safetensors is corrupt"):
        predict_score(model_directory_copy)


def test_score_without_neural_extra_reports_install_command(monkeypatch):
    monkeypatch.setattr("optenh.errors.find_spec", lambda name: None)

    with pytest.raises(optenh.InputError, match=r"pip install .*\[neural\]"):
        predict_score(FORMAT_1_MODEL)


@pytest.mark.neural  # It can fail only where PyTorch is installed.
def test_core_modules_do_not_import_torch():
    code = (
        "import sys, optenh.cli, optenh.study.runner, optenh.report.study; "
        "sys.exit('torch' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.neural
def test_format_1_model_loads_and_scores():
    scores = optenh.score(NOISY_SPEECH, FS, measures=str(FORMAT_1_MODEL))

    assert scores == {"model_format_1": pytest.approx(FORMAT_1_SCORE)}


@pytest.fixture
def predictor_study(model_directory_copy, training_config, tmp_path):
    """A completed study whose objective is `model_directory_copy`."""
    study = {
        "enhancer": "se",
        "objective": str(model_directory_copy),
        "guards": "none",
        "report": "none",
        "trials": 5,
        "tracking": "none",
        "scenes": training_config["data"]["scenes"] | {"tune": 2, "test": 2},
    }
    return optenh.run(study, tmp_path, workers=1)


@pytest.mark.neural
def test_adapt_selects_trial_with_highest_predicted_score(predictor_study, model_directory_copy):
    output, choice = predictor_study.adapt(NOISY_SPEECH, FS, measure=model_directory_copy)

    trials = [trial for trial in predictor_study.get_trial_records() if trial.is_feasible]
    outputs = [optenh.enhance(NOISY_SPEECH, FS, "se", params=trial.params) for trial in trials]
    scores = [predict_score(model_directory_copy, signal) for signal in outputs]
    assert choice.trial == trials[np.argmax(scores)].number
    assert predict_score(model_directory_copy, output) == pytest.approx(max(scores))


@pytest.mark.neural
def test_study_and_deployment_bundle_work_after_model_is_deleted(
    predictor_study, model_directory, model_directory_copy, tmp_path
):
    from optenh.evaluation.deployment import DeploymentBundle

    bundle = DeploymentBundle.from_config(predictor_study.study.create_evaluation_config())

    shutil.rmtree(model_directory_copy)

    assert optenh.load(predictor_study.folder).held_out.index[0] == "small"
    deployed_measure = bundle.extract_files(tmp_path / "worker").measures["small"].measure
    deployed_score = deployed_measure.create_scorer(None, FS)(NOISY_SPEECH)
    assert deployed_score == pytest.approx(predict_score(model_directory))


@pytest.mark.neural
def test_validate_correlates_predictor_with_ratings_that_follow_snr(model_directory, tmp_path):
    lines = ["file,rating"]
    for snr_db in range(-10, 25, 5):
        soundfile.write(tmp_path / f"{snr_db}.wav", add_white_noise(load_speech(), snr_db) / 4, FS)
        lines.append(f"{snr_db}.wav,{3 + snr_db / 12}")
    (tmp_path / "ratings.csv").write_text("\n".join(lines))

    validation = optenh.validate(tmp_path / "ratings.csv", [model_directory])

    assert validation.table.spearman["small"] > 0.9
