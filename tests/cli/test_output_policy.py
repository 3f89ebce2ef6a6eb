"""The output policy, as each command applies it."""

import io
import sys

import numpy as np
import pandas
import pytest
import soundfile

import optenh
from optenh.report.validation_files import VALIDATION_FILES
from tests.support import FS, add_white_noise, assert_input_error, load_speech, run_cli

AUDIOGRAM = "frequency,left,right\n250,20,20\n1000,30,30\n4000,50,50\n8000,60,60\n"
SCORE = ("score", "noisy/a.wav", "--ref", "clean/a.wav", "-m", "si_sdr")
SIMULATE = ("simulate", "study.yaml", "-o", "sim")
STUDY = """
enhancer: se
objective: si_sdr
guards: none
report: none
trials: 2
tracking: none
scenes:
  array: {mics: 2}
  noise: pink
  tune: 4
  test: 4
  conditions: [{name: near, t60: 0.2, distance: 0.7, snr: 5}]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "none")
    clean = load_speech()[: 2 * FS]
    write_recording(tmp_path / "clean/a.wav", clean)
    write_recording(tmp_path / "noisy/a.wav", add_white_noise(clean, 5))
    (tmp_path / "anna.csv").write_text(AUDIOGRAM)
    (tmp_path / "best.yaml").write_text("enhancer: se")
    (tmp_path / "study.yaml").write_text(STUDY)
    return tmp_path


def write_recording(path, signal):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, signal, FS)


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def assert_refused(project, arguments, *phrases):
    """Assert that a command exits with status 2, and creates and changes nothing."""
    expected_tree = read_tree(project)
    assert_input_error(run_cli(*arguments), *phrases)
    assert read_tree(project) == expected_tree


def assert_success(*arguments):
    process = run_cli(*arguments)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("audiogram", ["anna.csv", "anna.csv:anna", "link.csv"])
def test_score_keeps_audiogram_even_with_overwrite(project, audiogram):
    (project / "link.csv").symlink_to("anna.csv")
    arguments = [*SCORE, "--audiogram", audiogram, "-o", "anna.csv", "--overwrite"]

    assert_refused(project, arguments, "overwrite the input")


@pytest.mark.parametrize("name", ["all.yaml", "mine.yaml", "mine.py", "helper.py"])
def test_score_keeps_measure_files_even_with_overwrite(project, monkeypatch, name):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (project / "all.yaml").write_text("[stoi, mine.yaml]")
    (project / "mine.yaml").write_text("function: mine.py:get_peak")
    (project / "mine.py").write_text("def get_peak(signal, fs):\n    import helper\n    return 1\n")
    (project / "helper.py").touch()

    assert_refused(
        project, [*SCORE, "-m", "all.yaml", "-o", name, "--overwrite"], "overwrite the input"
    )


def test_score_replaces_only_its_earlier_table_without_overwrite(project):
    (project / "ratings.csv").write_text("file,rating\n")

    assert_refused(project, [*SCORE, "-o", "ratings.csv"], "ratings.csv exists", "--overwrite")
    assert_success(*SCORE, "-o", "ratings.csv", "--overwrite")
    assert_success(*SCORE, "-o", "ratings.csv", "--json")
    assert pandas.read_csv("ratings.csv").file.tolist() == ["noisy/a.wav"]


def test_enhance_keeps_references_and_writes_no_other_file(project):
    write_recording(project / "noisy/0.wav", load_speech())

    assert_refused(project, ["enhance", "best.yaml", "noisy", "-o", "clean"], "a.wav exists")


def test_enhance_keeps_original_in_nested_output_directory(project):
    write_recording(project / "noisy/day2/a.wav", load_speech())
    arguments = ["enhance", "best.yaml", "noisy", "-o", "noisy/day2", "--overwrite"]

    assert_refused(project, arguments, "overwrite the input", "day2")


def test_enhance_reads_originals_but_no_earlier_outputs_in_nested_output_directory(project):
    write_recording(project / "noisy/day2/b.wav", load_speech())

    for _ in range(2):
        assert_success("enhance", "best.yaml", "noisy", "-o", "noisy/day2")

    paths = {path.relative_to(project).as_posix() for path in project.glob("noisy/day2/**/*.wav")}
    assert paths == {"noisy/day2/a.wav", "noisy/day2/b.wav", "noisy/day2/day2/b.wav"}


def test_enhance_keeps_earlier_outputs_that_are_its_inputs(project):
    assert_success("enhance", "best.yaml", "noisy", "-o", "out")

    assert_refused(project, ["enhance", "best.yaml", "out", "-o", "out"], "overwrite the input")


@pytest.mark.slow
def test_enhance_and_adapt_keep_study_files_and_replace_their_outputs(project, monkeypatch):
    study_directory = optenh.run("study.yaml", debug=True).folder
    example_path = next(study_directory.glob("examples/*.*"))

    for command in ("enhance", "adapt"):
        arguments = [command, study_directory, "noisy/a.wav", "-o"]
        assert_refused(project, [*arguments, example_path, "--overwrite"], "overwrite the input")
        assert_refused(project, [*arguments, "clean/a.wav"], "a.wav exists")
        assert_success(*arguments, study_directory / "enhanced.wav")

    stereo_pcm = np.repeat(load_speech()[:FS] * 2**15, 2).astype("<i2").tobytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stereo_pcm))))
    arguments = ["adapt", study_directory, "-", "--stream", "--channels", "2", "-o", "clean/a.wav"]
    assert_refused(project, arguments, "a.wav exists")
    assert_success(*arguments, "--overwrite")
    assert soundfile.info("clean/a.wav").frames == FS


@pytest.mark.slow
def test_second_simulate_keeps_edits_and_removes_stale_files(project):
    assert_success(*SIMULATE, "--set", "scenes.test=5")
    notes_path = project / "sim/mixtures/test/test-0000-notes.wav"
    notes_path.touch()
    for name in ("sim/scenes.csv", "sim/references/test/test-0004.wav"):
        original_content = (project / name).read_bytes()
        (project / name).write_bytes(original_content + b"edit")
        assert_refused(project, SIMULATE, "was modified")
        (project / name).write_bytes(original_content)

    assert_success(*SIMULATE)

    table = pandas.read_csv("sim/scenes.csv")
    expected_paths = {project / "sim" / name for name in [*table.file, *table.reference]}
    assert len(table) == 8
    assert set(project.glob("sim/**/*.wav")) == expected_paths | {notes_path}


@pytest.mark.slow
def test_simulate_keeps_recordings_that_it_reads(project):
    assert_success(*SIMULATE)
    table = pandas.read_csv("sim/scenes.csv")[["file", "reference", "split"]]
    table.assign(file="sim/" + table.file, reference="sim/" + table.reference).to_csv(
        "list.csv", index=False
    )

    for name in ("sim/scenes.csv", "list.csv"):
        (project / "study.yaml").write_text(
            f"{{enhancer: se, objective: si_sdr, scenes: {{recordings: {name}}}}}"
        )
        process = run_cli(*SIMULATE, "--overwrite")
        assert process.returncode == 2
        assert "overwrite the input" in process.stderr


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("mine.yaml", ["--fit", "mine.yaml"], "mine.yaml exists"),
        ("mine.yaml", ["--fit", "mine.yaml", "-m", "mine.yaml", "--overwrite"], "the input"),
        ("mine.yaml", ["--fit", "mine.yaml", "--config", "mine.yaml", "--overwrite"], "the input"),
        ("runs/validation-votes/scores.csv", [], "scores.csv exists"),
        (
            "runs/validation-votes/scores.csv",
            ["--scores", "runs/validation-votes/scores.csv", "--overwrite"],
            "the input",
        ),
    ],
)
def test_validate_keeps_user_files_before_reading_ratings(project, name, options, cause):
    (project / "votes.csv").touch()
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text("weights: {stoi: 1}")

    assert_refused(project, ["validate", "votes.csv", *options], cause)


@pytest.mark.slow
def test_validate_replaces_its_earlier_report_and_composite(project):
    rng = np.random.default_rng(0)
    index = pandas.MultiIndex.from_product(
        [list("abcdef"), range(8)], names=["system", "utterance"]
    )
    votes = pandas.DataFrame({"stoi": rng.random(48), "pesq": rng.uniform(1, 4, 48)}, index)
    votes.assign(rating=votes.stoi + votes.pesq).to_csv("votes.csv")

    for _ in range(2):
        assert_success("validate", "votes.csv", "--fit", "mine.yaml")

    names = {path.name for path in project.glob("runs/validation-votes/[!.]*")}
    assert names == set(VALIDATION_FILES)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--submission", "anna.csv"], "anna.csv exists"),
        (["--submission", "anna.csv", "--audiogram", "anna.csv", "--overwrite"], "the input"),
        (["--submission", "noisy/a.wav", "--overwrite"], "audio file"),
        (["--submission", "votes.csv", "--overwrite"], "the input"),
        (["--submission", "model/history.csv", "--overwrite"], "the input"),
    ],
)
def test_predictor_evaluate_keeps_user_files_before_loading_model(project, options, cause):
    (project / "votes.csv").touch()
    (project / "model").mkdir()
    (project / "model/history.csv").touch()

    assert_refused(project, ["predictor", "evaluate", "model", "votes.csv", *options], cause)
