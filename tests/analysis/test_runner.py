"""`optenh analyze`, on a study whose sensitivities are known."""

import json
import shutil
from contextlib import closing

import numpy as np
import pandas
import pytest

import optenh
from optenh._internal.filesystem import lock_directory
from optenh.analysis import load_sensitivity
from optenh.evaluation.executor import InProcessExecutor
from optenh.scenes.dataset import sample_scene_splits
from optenh.scenes.export import write_scenes
from tests.analysis import known_problem
from tests.analysis.known_problem import MARGIN, MEAN_SNR_DB, STUDY, compute_true_gain
from tests.report.support import assert_page_is_legible
from tests.support import ROOT, assert_input_error, run_cli, sample_splits

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A study that exports the defaults, after `optenh analyze`."""
    result = optenh.run(STUDY, tmp_path_factory.mktemp("known"), debug=True)
    optenh.analyze(result.folder, debug=True)
    return result


@pytest.fixture(scope="module")
def parameters(result):
    return load_sensitivity(result).parameters


@pytest.fixture(scope="module")
def scene_factor(result):
    """The mean score on the tuning scenes, relative to the population's."""
    scenes = sample_scene_splits(result.study.scenes, result.study.seed).tune
    return np.mean([scene.get_metadata()["snr"] for scene in scenes]) / MEAN_SNR_DB


@pytest.fixture
def study_copy(result, tmp_path):
    return shutil.copytree(result.folder, tmp_path / "known")


@pytest.fixture
def submitted_params(monkeypatch):
    """The parameters of each task that an `InProcessExecutor` gets."""
    params = []
    submit = InProcessExecutor.submit

    def record_and_submit(executor, task, scenes):
        params.append(task.params)
        return submit(executor, task, scenes)

    monkeypatch.setattr(InProcessExecutor, "submit", record_and_submit)
    return params


def test_parameters_are_ranked_by_their_true_effect(parameters, scene_factor):
    # The range of each term of `compute_loss` over its parameter's range.
    true_effects = {"steep": 2, "gentle": 0.5, "mode": 0.25, "bands[1]": 0.12, "taps": 0.04}

    effects = {name: each.effects["decode_loss"] for name, each in parameters.items()}

    assert list(effects)[:5] == list(true_effects)
    for name, effect in effects.items():
        assert effect == pytest.approx(scene_factor * true_effects.get(name, 0), abs=1e-5)


def test_csv_has_true_gains_within_its_intervals(result, scene_factor):
    table = pandas.read_csv(result.folder / "sensitivity.csv")

    assert list(table) == ["parameter", "value", "measure", "gain", "gain_low", "gain_high"]
    assert set(table.parameter) == set(
        result.study.get_search_space("encode_loss").searched_parameters
    )
    for row in table.dropna().itertuples():
        value = row.value if row.parameter == "mode" else float(row.value)
        true_gain = compute_true_gain(result.params, row.parameter, value)
        assert row.gain == pytest.approx(scene_factor * true_gain, abs=1e-5)
        assert row.gain_low - 1e-5 <= true_gain <= row.gain_high + 1e-5


def test_flat_range_ends_where_the_loss_is_a_tenth_of_the_margin(parameters, scene_factor):
    max_loss = 0.1 * MARGIN / scene_factor
    half_width_decades = np.sqrt(max_loss / 0.125)
    # From 0.9, `steep` gains until it passes 0.1 on the other side of its optimum.
    steep_offset = np.sqrt(0.4**2 + max_loss / 8)

    assert np.log10(parameters["gentle"].flat_range) == pytest.approx(
        [-half_width_decades, half_width_decades], rel=0.02
    )
    assert parameters["steep"].flat_range == pytest.approx(
        [0.5 - steep_offset, 0.5 + steep_offset], abs=0.02
    )
    assert parameters["taps"].flat_range == (3, 3)
    assert parameters["mode"].flat_choices == ["a"]


def test_sweep_omits_inactive_parameter_and_infeasible_values(parameters):
    assert not parameters["depth"].is_active
    assert [point.value for point in parameters["depth"].points] == [0]
    assert parameters["unused"].flat_range == (0, 0.75)
    assert parameters["unstable"].points[0].value == 0.25
    assert [point.value for point in parameters["taps"].points] == [1, 2, 3, 4, 5]


def test_failed_value_is_reported_and_limits_the_flat_range(result, parameters):
    assert 0.8 < parameters["unstable"].flat_range[1] <= known_problem.MAX_STABLE_VALUE
    assert parameters["unstable"].points[-1].gains["decode_loss"].gain is None
    (warning,) = load_sensitivity(result).warnings
    assert "unstable failed at" in warning


def test_extended_study_gets_new_sweeps_with_the_loss_at_each_default(study_copy, scene_factor):
    result = optenh.run(study_copy, overrides=["trials=25"], debug=True)
    assert result.verdict == "tuned"
    assert load_sensitivity(result) is None
    assert "sensitivity.csv does not apply" in (study_copy / "report.html").read_text()

    process = run_cli("analyze", study_copy, "--debug", "--points", 2)

    sensitivity = load_sensitivity(result)
    for name, parameter in sensitivity.parameters.items():
        if parameter.at_default and name != "mode":
            true_gain = compute_true_gain(result.params, name, parameter.default)
            gain = parameter.at_default.gains["decode_loss"].gain
            assert gain == pytest.approx(scene_factor * true_gain, abs=1e-5)
    steep_loss = -sensitivity.parameters["steep"].at_default.gains["decode_loss"].gain
    assert steep_loss > MARGIN
    assert f"{steep_loss:.3f} (" in process.stdout
    assert sensitivity.vectors["bands"].gains["decode_loss"].gain == pytest.approx(
        scene_factor * 0.12 * (result.params["bands"][1] - 0.5), abs=1e-5
    )


def test_interrupted_analysis_resumes_with_the_same_result(result, study_copy, submitted_params):
    cache_path = study_copy / "sensitivity_scores.jsonl"
    lines = cache_path.read_text().split("\n")
    cache_path.write_text("\n".join(lines[:-4])[:-10])  # The last five points are lost.
    (study_copy / "sensitivity.csv").unlink()

    optenh.analyze(study_copy, debug=True)

    stable_params = [params for params in submitted_params if params["unstable"] <= 0.9]
    assert len(stable_params) == 1 + 5  # The exported parameters are always scored.
    for name in ("sensitivity.csv", "sensitivity.json"):
        assert (study_copy / name).read_bytes() == (result.folder / name).read_bytes()


def test_result_does_not_depend_on_the_worker_count(result, study_copy):
    (study_copy / "sensitivity_scores.jsonl").unlink()

    process = run_cli("analyze", study_copy, "--workers", 2, "--json")

    assert json.loads(process.stdout) == json.loads(
        (result.folder / "sensitivity.json").read_text()
    )


@pytest.mark.extras
def test_result_on_a_cluster_equals_the_local_result(result, study_copy, tmp_path):
    from tests.evaluation.test_dask_executor import DaskCluster

    cache_path = study_copy / "sensitivity_scores.jsonl"
    cache_path.write_text("\n".join(cache_path.read_text().split("\n")[:-10]))

    with closing(DaskCluster(tmp_path)) as cluster:
        cluster.start_worker()
        sensitivity = optenh.analyze(study_copy, scheduler=cluster.address, quiet=True)

    assert sensitivity == load_sensitivity(result)


def test_report_shows_the_analysis(result, browser):
    page = browser.new_page()

    page.goto((result.folder / "report.html").as_uri())

    assert page.locator("#sensitivity tbody th").first.inner_text() == "steep"
    titles = page.locator("#sensitivity figcaption").all_inner_texts()
    assert titles[:3] == ["steep", "gentle", "mode"] and "depth" not in titles
    assert page.locator("b").count() == 0
    assert "Meaning" not in page.inner_text("#parameters")  # No parameter has a description.
    assert_page_is_legible(browser, page.url)


def test_report_without_a_better_trial_shows_nothing_tuned(result, browser):
    page = browser.new_page()

    page.goto((result.folder / "report.html").as_uri())

    assert result.verdict == "defaults"
    for phrase in ("Tuned", "Trial 0 is", "not exported"):
        assert phrase not in page.text_content("body")
    assert page.locator("#examples button").all_inner_texts() == [
        "Unprocessed",
        "Defaults",
        "Reference",
    ]
    assert not list(result.folder.glob("examples/*tuned*"))


def test_analyze_rejects_bad_input_before_any_work(study_copy, submitted_params):
    assert_input_error(run_cli("analyze", study_copy, "--points", 1), "points is 1")
    assert_input_error(run_cli("analyze", study_copy.parent), "not a study directory")
    with lock_directory(study_copy, "locked"):
        assert_input_error(run_cli("analyze", study_copy, "--debug"), "another optenh process")
    (study_copy / "sensitivity.csv").write_text("edited")
    assert_input_error(run_cli("analyze", study_copy, "--debug"), "--overwrite")
    assert submitted_params == []


def test_analyze_rejects_modified_code(tmp_path):
    source_path = shutil.copy(known_problem.__file__, tmp_path / "mine.py")
    study = STUDY | {"enhancer": f"{source_path}:encode_loss"}
    result = optenh.run(study, tmp_path, overrides=["scenes.tune=2"], debug=True)
    source_path.write_text(source_path.read_text().replace("0.125", "0.25"))

    assert_input_error(run_cli("analyze", result.folder), "checksum of code.encode_loss")


def test_pareto_study_without_references_is_analyzed_in_each_measure(tmp_path, monkeypatch):
    monkeypatch.setattr("optenh.analysis.runner.MAX_BISECTION_COUNT", 0)  # For speed.
    splits = sample_splits(array={"mics": 1}, sample_rate=8000)
    table_path = write_scenes(splits.tune + splits.test, tmp_path / "audio")
    table_path.write_text(table_path.read_text().replace("reference,", "unused,", 1))
    study = STUDY | {
        "enhancer": "se",
        "objective": ["srmr", "srmr_norm"],
        "guards": ["si_sdr"],  # It is scored on simulated scenes.
        "search": {},
        "constraints": [],
        "scenes": {"recordings": table_path, "array": {"mics": 1}, "sample_rate": 8000, "tune": 2},
    }
    result = optenh.run(study, tmp_path, debug=True)

    table = optenh.analyze(result.folder, points=2, debug=True).table

    assert set(table.measure) == {"srmr", "srmr_norm", "si_sdr"}
    assert (table.gain.abs().groupby(table.measure).max() > 0).all()


def test_analysis_updates_the_files_of_the_summary_run(tmp_path):
    study = STUDY | {"tracking": {}}
    result = optenh.run(study, tmp_path, overrides=["scenes.tune=2"], debug=True)

    optenh.analyze(result.folder, points=2, debug=True)

    (report_path,) = (tmp_path / "mlartifacts").rglob("report.html")
    assert "Effect on decode_loss" in report_path.read_text()
    assert report_path.with_name("sensitivity.csv").exists()


def test_format_1_study_is_analyzed_on_new_scenes(tmp_path, monkeypatch):
    monkeypatch.setattr("optenh.analysis.runner.MAX_BISECTION_COUNT", 0)  # For speed.
    study_directory = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "stored")
    stored_files = {path: path.read_bytes() for path in study_directory.iterdir()}

    sensitivity = optenh.analyze(study_directory, points=2, debug=True)

    assert "new scenes" in sensitivity.warnings[0]
    assert sensitivity.table.gain.notna().all()
    assert {path: path.read_bytes() for path in stored_files} == stored_files
    assert not (tmp_path / "mlflow.db").exists()
