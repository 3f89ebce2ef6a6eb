import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas
import pytest
import soxr
from pytest import approx

import optenh
from optenh.comparison import scoring
from optenh.comparison.text import describe_candidate
from optenh.measures import batch
from tests.comparison.conftest import NAMES, create_output, write_signal, write_system
from tests.support import FS, assert_input_error, run_cli

OLD_DB = np.arange(8)
DAMAGE_FUNCTIONS = {
    "missing": Path.unlink,
    "read": lambda path: path.write_bytes(b"not audio"),
    "silent": lambda path: write_signal(path, np.zeros(FS)),
    "truncated": lambda path: write_signal(path, create_output(0, 30)[: FS // 2]),
}


def compare_with_old(*systems, **options):
    options = {"reference": "clean", "measures": "si_sdr", "quiet": True} | options
    return optenh.compare(["old", *systems], **options)


def test_json_has_means_and_paired_gains_under_the_given_names(project):
    write_system(project / "new", OLD_DB + 3)

    process = run_cli("compare", "old/", "./new", "--ref", "clean", "-m", "si_sdr", "--json")

    result = json.loads(process.stdout)
    assert (process.returncode, result["baseline"]) == (0, "old/")
    assert result["systems"] == {
        "old/": {"si_sdr": approx({"mean": 3.5, "gain": 0, "gain_low": 0, "gain_high": 0})},
        "./new": {"si_sdr": approx({"mean": 6.5, "gain": 3, "gain_low": 3, "gain_high": 3})},
    }
    directory = project / "runs/comparison-old-vs-new"
    assert json.loads((directory / "result.json").read_text()) == result
    assert list(pandas.read_csv(directory / "scores.csv").si_sdr) == approx(
        [*OLD_DB, *OLD_DB + 3], abs=1e-4
    )


def test_gain_is_positive_for_better_system_if_lower_scores_are_better(project):
    write_system(project / "new", OLD_DB + 20)

    table = compare_with_old("new", measures="llr").table

    assert table.gain["new", "llr"] == approx(table["mean"]["old", "llr"] - table["mean"].iloc[1])
    assert table.gain["new", "llr"] > 0


def test_interval_has_talkers_from_paths_as_clusters(project):
    talker_gains = np.array([1, 2, 3, 4])
    write_system(project / "new", OLD_DB + talker_gains.repeat(2))

    comparison = compare_with_old("new")

    # Student's t on four talkers is the narrowest valid interval. Eight files would give 1.0.
    min_half_width = 3.182 * talker_gains.std(ddof=1) / 2
    row = comparison.table.loc["new", "si_sdr"]
    assert row.gain == approx(2.5)
    assert min_half_width < row.gain - row.gain_low < 1.5 * min_half_width
    assert comparison.populations["si_sdr"] == "new talkers (4 tested)"
    assert [item.file for item in comparison.find_worst_items("new", "si_sdr")][2:4] in (
        NAMES[2:4],
        NAMES[3:1:-1],
    )


def test_subdirectories_are_conditions_and_shared_references_are_clusters(project):
    for condition, gain_db in {"snr0": 4, "snr5": -1}.items():
        write_system(project / "a" / condition, OLD_DB)
        write_system(project / "b" / condition, OLD_DB + gain_db)

    comparison = optenh.compare(["a", "b"], reference="clean", measures="si_sdr", quiet=True)

    assert dict(comparison.conditions.gain[:, "b", "si_sdr"]) == approx({"snr0": 4, "snr5": -1})
    assert "utterances (8 tested)" in comparison.populations["si_sdr"]


@pytest.mark.parametrize("cause", DAMAGE_FUNCTIONS)
def test_output_without_score_is_reported_counts_as_worst_and_fails_gate(project, cause):
    write_system(project / "new", OLD_DB + 3)
    DAMAGE_FUNCTIONS[cause](project / "new" / NAMES[0])

    comparison = compare_with_old("new")

    (failure,) = comparison.failures
    assert (failure.system, failure.file) == ("new", NAMES[0])
    assert cause in failure.error
    assert list(comparison.table["mean"]) == approx([3.5, (sum(OLD_DB[1:] + 3) - 100) / 8])
    assert comparison.common_estimates["new"]["si_sdr"].gain == approx(3)
    assert not comparison.passed


def test_file_that_baseline_lacks_raises_no_gain(project):
    write_system(project / "new", OLD_DB - 3)
    (project / "old" / NAMES[0]).unlink()

    comparison = compare_with_old("new")

    assert comparison.table.gain["new", "si_sdr"] == approx(-3)
    assert comparison.table["mean"]["old", "si_sdr"] < 3.5
    assert [failure.system for failure in comparison.failures] == ["old"]


def test_unbounded_measure_has_no_mean_with_missing_file(project):
    write_system(project / "new", OLD_DB)
    (project / "new" / NAMES[0]).unlink()

    def compute_peak(signal, fs):
        return signal.max()

    comparison = compare_with_old("new", measures=compute_peak)

    assert set(comparison.summary["systems"]["new"]["compute_peak"].values()) == {None}
    assert not comparison.passed


@pytest.mark.parametrize("cause", ["missing", "read", "silent"])
def test_unusable_reference_is_excluded_for_all_systems(project, cause):
    write_system(project / "new", OLD_DB + 3)
    DAMAGE_FUNCTIONS[cause](project / "clean" / NAMES[0])

    comparison = compare_with_old("new")

    assert [exclusion.file for exclusion in comparison.exclusions] == [NAMES[0]]
    assert list(comparison.table["mean"]) == approx([4, 7])
    assert comparison.passed and not comparison.failures


def test_truncated_file_is_detected_without_references(project):
    shutil.copytree("old", "new")
    DAMAGE_FUNCTIONS["truncated"](project / "new" / NAMES[0])

    comparison = compare_with_old("new", reference=None, measures="srmr")

    assert "truncated" in comparison.failures[0].error
    assert comparison.table.gain["new", "srmr"] < 0


def test_consistent_tiny_gain_is_described_as_negligible(project):
    write_system(project / "new", OLD_DB + 0.001)

    assert "new is negligibly different" in describe_candidate(compare_with_old("new"), "new")


@pytest.mark.parametrize(
    ("gains_db", "expected_status"),
    [
        (0, 0),
        (2, 0),
        (-0.001, 0),  # Consistent, but negligible.
        ([1, 1, -1, -1, 1, 1, -1.4, -1.4], 0),  # It may be chance.
        (-0.2, 3),  # Within the margin, but consistent.
        ([0, 0, 0, 0, 0, 0, 0, -12], 3),  # The interval includes 0, but the mean is too low.
    ],
)
def test_gate(project, gains_db, expected_status, monkeypatch):
    write_system(project / "new", OLD_DB + gains_db)
    monkeypatch.setattr("optenh.comparison.runner.render_examples", lambda *arguments: [])
    arguments = ["compare", "old", "new", "--ref", "clean", "-m", "si_sdr"]

    process = run_cli(*arguments, "--fail-if-worse")

    assert process.returncode == expected_status, process.stderr
    assert ("new loses" in process.stderr) == (expected_status == 3)
    assert run_cli(*arguments).returncode == 0


def test_delay_rate_and_suffix_are_handled_as_by_score(project):
    for index, name in enumerate(NAMES):
        signal = np.pad(soxr.resample(create_output(index, 10), FS, 48_000), (4321, 0))
        write_signal((project / "new" / name.upper()).with_suffix(".flac"), signal, 48_000)

    comparison = compare_with_old("new")

    expected = optenh.score("new", reference="clean", measures="si_sdr").si_sdr.mean()
    assert comparison.table["mean"]["new", "si_sdr"] == approx(expected)
    assert expected == approx(10, abs=0.5)


def test_one_file_does_not_serve_two_recordings(project):
    write_system(project / "a", 5, ["x.wav", "deep/x.wav"])
    write_system(project / "b", 5, ["x.wav"])

    comparison = optenh.compare(["a", "b"], measures="srmr")

    assert [(each.system, each.file) for each in comparison.failures] == [("b", "deep/x.wav")]


def test_cache_rescores_only_new_content(project, monkeypatch):
    write_system(project / "new", OLD_DB + 3)
    compare_with_old("new")
    shutil.move("new", "moved")
    write_signal(project / "moved" / NAMES[0], create_output(0, 11))
    write_signal(project / "clean" / NAMES[1], create_output(1, 40))
    score_output = Mock(wraps=scoring.score_output)
    monkeypatch.setattr(scoring, "score_output", score_output)

    comparison = compare_with_old("moved", workers=1)

    assert [call.args[0].path.as_posix() for call in score_output.call_args_list] == [
        f"moved/{NAMES[0]}",
        f"old/{NAMES[1]}",
        f"moved/{NAMES[1]}",
    ]
    assert comparison.scores.si_sdr[8] == approx(11)


@pytest.mark.slow
def test_result_does_not_depend_on_worker_count(project, monkeypatch):
    write_system(project / "new", OLD_DB[::-1])
    DAMAGE_FUNCTIONS["silent"](project / "new" / NAMES[5])
    serial_summary = compare_with_old("new", workers=1).summary
    shutil.rmtree("cache")
    monkeypatch.setattr(batch, "MIN_PARALLEL_WORK_S", 0)

    summary = compare_with_old("new", workers=2).summary

    assert summary["failures"] == serial_summary["failures"]
    expected = serial_summary["systems"]["new"]["si_sdr"]
    assert summary["systems"]["new"]["si_sdr"] == approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("old", "two or more systems"),
        ("old clean --timeout 0", "timeout is 0 s"),
        ("old old", "listed 2 times"),
        ("old nowhere", "nowhere doesn't exist"),
        ("unprocessed old --ref clean", "add --on"),
        ("old clean -m stoi", "needs a clean reference"),
        ("old clean --on nowhere.csv", "nowhere.csv doesn't exist"),
        ("unprocessed other --on old", "no file in other has the name"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_output(project, arguments, phrase):
    write_system(project / "other", 0, ["unrelated.wav"])

    assert_input_error(run_cli("compare", *arguments.split()), phrase)
    assert not (project / "runs").exists()


def test_edited_report_is_kept_without_overwrite(project):
    arguments = ["compare", "old", "clean", "--ref", "clean", "-m", "si_sdr"]
    table_path = project / "runs/comparison-old-vs-clean/table.csv"
    table_path.parent.mkdir(parents=True)
    table_path.write_text("mine")

    assert_input_error(run_cli(*arguments), "--overwrite")
    assert table_path.read_text() == "mine"
