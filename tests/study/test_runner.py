"""Studies from the configuration to the result files."""

import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas
import pytest
import soundfile

import optenh
from optenh.config.yaml_io import read_yaml
from optenh.enhancers import build_enhancer
from optenh.scenes.dataset import sample_scene_splits
from tests.study.support import TINY_STUDY
from tests.support import FS, ROOT, SMALL_STUDY, load_speech, search_mlflow_runs


def fail_unless_default(signal, fs, gain):
    if gain != 1:
        raise KeyError("my bug")
    return signal


def fail_always(signal, fs, gain):
    raise KeyError("my bug")


def record_caller(signal, fs, gain, log_path):
    with Path(log_path).open("a") as log_file:
        print(os.getpid(), threading.get_ident(), file=log_file)
    return gain * signal


def create_function_study(function, **fixed_params):
    search = {"gain": {"low": 2, "high": 3, "default": 1}, **fixed_params}
    return TINY_STUDY | {"enhancer": f"{__file__}:{function.__name__}", "search": search}


def test_tiny_study_runs_end_to_end(tmp_path):
    result = optenh.run(TINY_STUDY, tmp_path, debug=True)

    assert result.verdict == "tuned"
    assert -14 <= result.params["se.gain_floor_db"] <= -7
    assert list(result.trials.trial) == [0, 1, 2, 3]
    assert {path.name for path in result.folder.glob("[!.]*")} == {
        "study.yaml",
        "ledger.jsonl",
        "trials.csv",
        "held_out.csv",
        "best.yaml",
        "result.json",
        "report.html",
        "examples",
    }
    test_scenes = [spec.render_audio() for spec in sample_scene_splits(result.study.scenes, 0).test]
    scores = [
        optenh.score(result.enhance(scene.mixture, FS), FS, scene.reference, "si_sdr")["si_sdr"]
        for scene in test_scenes
    ]
    assert result.held_out.tuned["si_sdr"] == pytest.approx(np.mean(scores), abs=1e-4)


@pytest.mark.slow
def test_debug_calls_the_enhancer_on_the_calling_thread(tmp_path):
    log_path = tmp_path / "callers.txt"

    optenh.run(create_function_study(record_caller, log_path=str(log_path)), tmp_path, debug=True)

    assert set(log_path.read_text().splitlines()) == {f"{os.getpid()} {threading.get_ident()}"}


@pytest.mark.slow
def test_debug_and_worker_processes_write_identical_results(tmp_path):
    in_process = optenh.run(TINY_STUDY, tmp_path / "debug", debug=True)
    with_workers = optenh.run(TINY_STUDY, tmp_path / "workers", workers=2)

    assert in_process.summary == with_workers.summary


def test_debug_with_a_scheduler_is_rejected(tmp_path):
    with pytest.raises(optenh.InputError, match=r"debug .* scheduler"):
        optenh.run(TINY_STUDY, tmp_path, debug=True, scheduler=str(tmp_path / "scheduler.json"))


@pytest.mark.slow
@pytest.mark.parametrize("debug", [False, True])
def test_failed_trial_traceback_is_logged_and_the_log_is_named(tmp_path, caplog, debug):
    study = create_function_study(fail_unless_default)

    result = optenh.run(study, tmp_path, workers=1, debug=debug)

    log_path = tmp_path / "tiny" / "worker_errors.log"
    assert list(result.trials.state) == ["complete", "failed", "failed", "failed"]
    assert 'in fail_unless_default\n    raise KeyError("my bug")' in log_path.read_text()
    assert caplog.text.count(str(log_path)) == 1


@pytest.mark.slow
def test_error_log_is_not_named_again_without_a_new_failure(tmp_path, caplog):
    study = create_function_study(fail_unless_default)
    optenh.run(study, tmp_path, debug=True)
    caplog.clear()

    optenh.run(study, tmp_path, debug=True)

    assert "worker_errors.log" not in caplog.text


@pytest.mark.slow
def test_error_for_failing_defaults_names_the_error_log(tmp_path):
    with pytest.raises(optenh.InputError, match=r"my bug.*worker_errors\.log"):
        optenh.run(create_function_study(fail_always), tmp_path, workers=1)

    assert "in fail_always" in (tmp_path / "tiny" / "worker_errors.log").read_text()


def test_better_enhancer_is_selected_with_a_held_out_improvement(completed_study):
    row = completed_study.held_out.loc["si_sdr"]

    assert completed_study.enhancer == "mvdr+se"
    assert completed_study.verdict == "tuned"
    assert row.unprocessed < row.defaults < row.tuned
    assert 0 < row.gain_low < row.tuned - row.defaults < row.gain_high
    assert list(completed_study.held_out.index) == ["si_sdr", "stoi", "pesq"]


def test_held_out_means_match_public_api_scores_on_the_test_scenes(completed_study):
    splits = sample_scene_splits(completed_study.study.scenes, 0)
    rows = []
    for spec in splits.test:
        scene = spec.render_audio()
        output = completed_study.enhance(scene.mixture, FS)
        rows.append(optenh.score(output, FS, scene.reference, ["si_sdr", "stoi", "pesq"]))

    expected = pandas.DataFrame(rows).mean()

    np.testing.assert_allclose(completed_study.held_out.tuned, expected, atol=1e-4)


def test_result_files_are_consistent(completed_study):
    table = pandas.read_csv(completed_study.folder / "trials.csv")
    preset = read_yaml(completed_study.folder / "best.yaml")
    summary = json.loads((completed_study.folder / "result.json").read_text())
    best_row = table.loc[table[table.eligible].si_sdr.idxmax()]

    assert list(table.columns[:4]) == ["trial", "enhancer", "state", "eligible"]
    assert table.groupby("enhancer").trial.agg(list).tolist() == [list(range(24))] * 2
    assert list(preset) == ["format", "enhancer", "params", "mics", "sample_rate", "defaults"]
    assert preset["params"] == summary["params"]
    assert best_row[list(summary["params"])].to_dict() == pytest.approx(summary["params"])
    reloaded = optenh.load(completed_study.folder)
    pandas.testing.assert_frame_equal(reloaded.trials, completed_study.trials)


def test_mlflow_has_one_run_for_each_trial(completed_study):
    runs = search_mlflow_runs(completed_study.folder.parent, "small")
    runs_by_name = {run.info.run_name: run for run in runs}

    assert len(runs) == 2 * 24 + 1  # The last one is the summary.
    assert set(completed_study.trials.state) == {"complete", "pruned"}
    for _, row in completed_study.trials.iterrows():
        run_name = f"{row.enhancer}/{row.trial}"
        data = runs_by_name[run_name].data
        assert data.tags["optenh.trial"] == run_name
        assert data.tags["optenh.state"] == row.state
        metric_name = "estimate/si_sdr" if row.state == "pruned" else "si_sdr"
        assert data.metrics[metric_name] == row.si_sdr
        assert float(data.params["se.gain_floor_db"]) == row["se.gain_floor_db"]


def test_mlflow_trial_run_has_a_mean_for_each_condition(completed_study):
    runs = search_mlflow_runs(completed_study.folder.parent, "small")
    (metrics,) = (run.data.metrics for run in runs if run.info.run_name == "se/0")

    condition_means = [value for key, value in metrics.items() if key.startswith("stoi/")]

    assert len(condition_means) == 2
    assert np.mean(condition_means) == pytest.approx(metrics["stoi"])


def test_mlflow_summary_run_stores_the_result_files(completed_study):
    output_directory = completed_study.folder.parent
    runs = search_mlflow_runs(output_directory, "small")

    (summary_run,) = (run for run in runs if run.info.run_name == "summary")

    assert "optenh.trial" not in summary_run.data.tags
    artifact_names = {path.name for path in (output_directory / "mlartifacts").rglob("*")}
    assert {"best.yaml", "result.json", "trials.csv", "report.html"} <= artifact_names


def test_raising_trials_extends_and_lowering_keeps_all_trials(
    completed_study, output_directory_copy
):
    extended = optenh.run(SMALL_STUDY | {"trials": 27}, output_directory_copy)
    saved_config = output_directory_copy / "small" / "study.yaml"
    lowered = optenh.run(saved_config, output_directory_copy, overrides=["trials=3"])

    original_trials = extended.trials.query("trial < 24").reset_index(drop=True)
    pandas.testing.assert_frame_equal(original_trials, completed_study.trials)
    assert len(extended.trials) == len(lowered.trials) == 2 * 27
    assert len(search_mlflow_runs(output_directory_copy, "small")) == 2 * 27 + 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=1", "seed was 0 and is now 1"),
        ("scenes.conditions.0.snr=6", "scenes.conditions.0.snr was 5.0 and is now 6.0"),
        ("search.se.gain_floor_db.low=-25", "search.se.gain_floor_db.low was -20.0"),
        ("scenes.noise=babble", "the checksum of scenes.noise changed"),
        ("guards=none", "guards was"),
    ],
)
def test_resume_rejects_changed_config_and_names_the_key(output_directory_copy, override, message):
    contents = {path: path.read_bytes() for path in (output_directory_copy / "small").glob("*.*")}

    with pytest.raises(optenh.InputError, match=message):
        optenh.run(SMALL_STUDY, output_directory_copy, overrides=[override], debug=True)

    assert {path: path.read_bytes() for path in contents} == contents


def test_run_rejects_directory_with_unrelated_files(tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny" / "study.yaml").write_text("# mine")

    with pytest.raises(optenh.InputError, match="contains files that are not a study's results"):
        optenh.run(TINY_STUDY, tmp_path, debug=True)

    assert (tmp_path / "tiny" / "study.yaml").read_text() == "# mine"


@pytest.fixture
def corpus_study(tmp_path):
    """A study with one trial, on a speech corpus in `tmp_path/speech`."""
    for talker in ("nsh", "june"):
        (tmp_path / "speech" / talker).mkdir(parents=True)
        soundfile.write(tmp_path / "speech" / talker / "a.wav", load_speech(talker), FS)
    scenes = {"speech": tmp_path / "speech", "array": {"mics": 1}, "tune": 4, "test": 4}
    return {
        "enhancer": "se",
        "objective": "stoi",
        "trials": 1,
        "scenes": scenes,
        "tracking": "none",
    }


@pytest.mark.slow
def test_run_exports_defaults_without_improvement(corpus_study, tmp_path):
    result = optenh.run(corpus_study, tmp_path, debug=True)

    assert result.verdict == "defaults"
    assert "No trial" in result.reason
    parameters = build_enhancer("se").parameters
    assert result.params == {name: parameter.default for name, parameter in parameters.items()}


@pytest.mark.slow
def test_run_warns_once_when_mlflow_is_unavailable(tmp_path, caplog):
    (tmp_path / "file").touch()  # The database can't be created below a regular file.
    tracking = {"uri": f"sqlite:///{tmp_path}/file/mlflow.db"}

    optenh.run(TINY_STUDY | {"tracking": tracking}, tmp_path, debug=True)

    assert sum("MLflow" in record.getMessage() for record in caplog.records) == 1


@pytest.mark.slow
def test_resume_rejects_modified_speech_corpus(corpus_study, tmp_path):
    optenh.run(corpus_study, tmp_path, debug=True)
    soundfile.write(tmp_path / "speech" / "nsh" / "a.wav", load_speech("nsh", 1), FS)

    with pytest.raises(optenh.InputError, match=r"the checksum of scenes\.speech changed"):
        optenh.run(corpus_study, tmp_path, debug=True)


@pytest.mark.slow
def test_load_succeeds_after_speech_corpus_is_deleted(corpus_study, tmp_path):
    result = optenh.run(corpus_study, tmp_path, debug=True)
    shutil.rmtree(tmp_path / "speech")

    assert optenh.load(result.folder).summary == result.summary


@pytest.mark.slow
def test_quickstart_improves_on_the_defaults(tmp_path):
    result = optenh.run(ROOT / "studies" / "quickstart.yaml", tmp_path, overrides=["tracking=none"])

    assert result.verdict == "tuned"
    assert result.held_out.gain["pesq"] >= 0.04
