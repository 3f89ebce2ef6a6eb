"""The saved configuration and provenance of a study, and moving it."""

import shutil
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest
import soundfile

import optenh
from optenh._internal.worker_process import WorkerTimeoutError
from optenh.config.yaml_io import dump_yaml
from optenh.evaluation.executor import LocalExecutor
from optenh.evaluation.tasks import FeatureTask
from optenh.measures import MEASURES
from optenh.study.config import load_study_config
from optenh.study.preset import Preset
from optenh.study.provenance import Provenance
from optenh.study.resume import save_study_config
from tests.study.support import TINY_STUDY
from tests.support import FS, add_white_noise, load_speech, sample_splits

FUNCTION_SOURCE = "def scale(signal, fs, gain): return gain * signal"
SEARCH = {"gain": {"low": 0.1, "high": 1, "default": 0.5}}
PLACEHOLDERS = ["{input}", "{output}", "{gain}"]
ENHANCERS = {
    "function": "code/mine.py:scale",
    "chain": {"chain": ["se", "code/mine.py:scale"]},
    "script": {"command": ["python3", "code/mine.py", *PLACEHOLDERS]},
    "program": {"command": ["./code/mine.py", *PLACEHOLDERS]},
}


def write_project(directory, enhancer):
    """Write a project with the user's code and audio directories, and return its study file."""
    for name in ("code", "speech", "rooms", "tv"):
        (directory / name).mkdir(parents=True)
    (directory / "code" / "mine.py").write_text(FUNCTION_SOURCE)
    path = directory / "mine.yaml"
    path.write_text(dump_yaml(TINY_STUDY | {"enhancer": enhancer, "search": SEARCH, "trials": 2}))
    return path


def save_study(study, study_directory):
    study_directory.mkdir(parents=True)
    (study_directory / "ledger.jsonl").touch()
    save_study_config(study_directory, study, Provenance())
    Preset(enhancer=study.enhancer[0], params={"gain": 0.5}).write_file(
        study_directory / "best.yaml"
    )


@pytest.mark.parametrize("kind", ENHANCERS)
def test_saved_files_follow_a_moved_project(tmp_path, kind):
    study = load_study_config(write_project(tmp_path / "old", ENHANCERS[kind]))
    save_study(study, tmp_path / "old" / "runs" / "tiny")

    # The original stays, so that a path to it would go unnoticed if it were only checked to exist.
    project = shutil.copytree(tmp_path / "old", tmp_path / "deeper" / "new")

    expected = load_study_config(project / "mine.yaml")
    study_directory = project / "runs" / "tiny"
    assert load_study_config(study_directory / "study.yaml").to_dict() == expected.to_dict()
    assert Preset.load(study_directory).enhancer == expected.enhancer[0]
    assert str(project / "code") in str(expected.to_dict()["enhancer"])
    assert str(tmp_path) not in (study_directory / "best.yaml").read_text()
    (study_directory / "study.yaml").unlink()
    assert Preset.load(study_directory / "best.yaml").enhancer == expected.enhancer[0]


@pytest.mark.parametrize("kind", ENHANCERS)
def test_study_directory_that_is_moved_alone_keeps_its_original_paths(tmp_path, kind):
    study = load_study_config(write_project(tmp_path / "project", ENHANCERS[kind]))
    save_study(study, tmp_path / "project" / "runs" / "tiny")

    study_directory = (tmp_path / "project" / "runs" / "tiny").rename(tmp_path / "archive")

    assert load_study_config(study_directory / "study.yaml").to_dict() == study.to_dict()
    assert Preset.load(study_directory).enhancer == study.enhancer[0]


def test_audio_paths_follow_a_moved_project(tmp_path):
    path = write_project(tmp_path / "old", ENHANCERS["function"])
    scenes = {
        "speech": "speech",
        "responses": {"path": "rooms", "room": r"/(\w+)_"},
        "conditions": [{"snr": 5, "interferer": "tv", "sir": 0}],
    }
    path.write_text(dump_yaml(TINY_STUDY | {"scenes": scenes}))
    save_study_config(tmp_path / "old", load_study_config(path), Provenance())

    project = (tmp_path / "old").rename(tmp_path / "new")

    expected = load_study_config(project / "mine.yaml").scenes
    assert load_study_config(project / "study.yaml").scenes == expected


def test_path_outside_the_project_stays_absolute(tmp_path):
    command = ["/bin/sh", *PLACEHOLDERS]

    Preset(enhancer={"command": command}, params={"gain": 1}).write_file(tmp_path / "best.yaml")

    assert f"[{command[0]}," in (tmp_path / "best.yaml").read_text()


@pytest.mark.slow
def test_moved_project_enhances_and_extends(tmp_path):
    path = write_project(tmp_path / "old", ENHANCERS["function"])
    optenh.run(path, tmp_path / "old" / "runs", debug=True)

    study_directory = (tmp_path / "old").rename(tmp_path / "new") / "runs" / "tiny"

    preset = Preset.load(study_directory / "best.yaml")
    signal = load_speech()
    np.testing.assert_allclose(
        preset.enhance(signal, FS), preset.params["gain"] * signal, atol=1e-6
    )
    assert len(optenh.run(study_directory, overrides=["trials=3"], debug=True).trials) == 3


@pytest.mark.slow
def test_only_more_trials_after_a_result_count_as_an_extension(tmp_path, monkeypatch):
    def run_trials(trial_count):
        result = optenh.run(TINY_STUDY | {"trials": trial_count}, tmp_path, debug=True)
        assert result.summary["version"] == Provenance.load(result.folder).version
        assert result.summary["version"] == version("optenh")
        return result.summary["extensions"]

    def interrupt_run(*arguments, **options):
        raise KeyboardInterrupt

    def run_until_interrupted(trial_count):
        with monkeypatch.context() as patch:
            patch.setattr("optenh.study.runner.evaluate_held_out", interrupt_run)
            with pytest.raises(KeyboardInterrupt):
                run_trials(trial_count)

    run_until_interrupted(1)
    assert run_trials(2) == 0
    run_until_interrupted(3)
    assert run_trials(3) == 1
    assert run_trials(2) == 1
    assert run_trials(4) == 2
    (tmp_path / "tiny" / "result.json").write_text("{")
    assert run_trials(4) == 2


@pytest.mark.slow
def test_blind_feature_estimation_is_exempt_from_the_timeout_of_trials():
    config = load_study_config(TINY_STUDY | {"timeout": 1e-4}).create_evaluation_config()

    with LocalExecutor(config, worker_count=1, tuning_scene_count=1) as executor:
        (future,) = executor.submit(FeatureTask(), sample_splits(array={"mics": 1}).tune[:1])

        assert future.result().keys() == {"t60", "snr"}


def test_failed_blind_feature_estimation_raises_study_error(tmp_path, monkeypatch):
    def raise_timeout(*arguments):
        raise WorkerTimeoutError("exceeded the time limit")

    monkeypatch.setattr("optenh.evaluation.evaluator.estimate_blind_features", raise_timeout)

    with pytest.raises(optenh.StudyError, match=r"cannot estimate the T60 .* time limit"):
        optenh.run(TINY_STUDY | {"trials": 1}, tmp_path, debug=True)


@pytest.mark.slow
def test_unprocessed_verdict_warns_once_when_it_is_applied(tmp_path, caplog):
    path = write_project(tmp_path, ENHANCERS["function"])
    source = "def scale(signal, fs, gain): return signal * (abs(signal) < gain * signal.std())"
    (tmp_path / "code" / "mine.py").write_text(source)
    result = optenh.run(path, tmp_path / "runs", overrides=["scenes.test=8"], debug=True)
    caplog.clear()
    signal = load_speech()

    outputs = [source.enhance(signal, FS) for source in (result, Preset.load(result.folder))]
    _, choice = result.adapt(signal, FS)

    assert result.verdict == "unprocessed"
    assert result.exported_trial.params == result.params == choice.params
    np.testing.assert_array_equal(*outputs)
    assert caplog.text.count(result.reason) == 1


@pytest.mark.slow
@pytest.mark.parametrize("uses_transcript", [True, False])
def test_edited_transcript_stops_only_a_study_that_used_it(tmp_path, monkeypatch, uses_transcript):
    # The scores ignore the transcript, as those of the few scenes that are scored again may.
    measure = replace(MEASURES["si_sdr"], uses_transcript=uses_transcript)
    monkeypatch.setitem(MEASURES, "si_sdr", measure)
    speech = load_speech()[: 2 * FS]
    rows = ["file,reference,split,transcript"]
    for index in range(6):
        soundfile.write(tmp_path / f"{index}.wav", add_white_noise(speech, 10, index) / 2, FS)
        soundfile.write(tmp_path / f"r{index}.wav", speech / 2, FS)
        rows.append(f"{index}.wav,r{index}.wav,{'tune' if index < 2 else 'test'},word{index}")
    table_path = tmp_path / "list.csv"
    table_path.write_text("\n".join(rows))
    study = TINY_STUDY | {"scenes": {"recordings": str(table_path)}, "trials": 1}
    optenh.run(study, tmp_path / "runs", debug=True)

    table_path.write_text(table_path.read_text().replace("word1", "edited"))

    expected_error = pytest.raises(optenh.InputError, match="the checksum of transcripts changed")
    with expected_error if uses_transcript else nullcontext():
        optenh.run(study, tmp_path / "runs", debug=True)
