"""The check of a study's gain with Distill-MOS. Most tests put a fast measure in its place."""

from dataclasses import replace

import numpy as np
import pytest

import optenh
from optenh.config.yaml_io import dump_yaml
from optenh.errors import SetupError
from optenh.measures import MEASURES
from optenh.scenes.dataset import sample_scene_splits
from optenh.study.config import load_study_config
from optenh.study.independent_check import create_check
from optenh.study.summary import MeasureComparison
from tests.study.support import TINY_STUDY
from tests.support import FS, run_cli


@pytest.fixture(autouse=True)
def enable_check(monkeypatch):
    monkeypatch.delenv("OPTENH_INDEPENDENT_CHECK", raising=False)


@pytest.fixture
def replace_distill_mos(monkeypatch):
    """A function that replaces the fields of the measure, for studies in this process."""

    def replace_fields(**fields):
        measure = replace(MEASURES["distill_mos"], **{"check": lambda: None} | fields)
        monkeypatch.setitem(MEASURES, "distill_mos", measure)

    return replace_fields


def raise_setup_error(*arguments):
    raise SetupError("the package is broken")


@pytest.mark.parametrize(
    ("low", "high", "status", "phrase"),
    [
        (0.01, 0.2, "confirmed", "confirms the gain"),
        (0, 0.2, "inconclusive", "does not confirm the gain"),
        (-0.2, -0.01, "contradicted", "contradicts the gain"),
    ],
)
def test_status_follows_the_interval(low, high, status, phrase):
    gain = (low + high) / 2
    comparison = MeasureComparison(
        unprocessed=None, defaults=3, tuned=3 + gain, gain=gain, gain_low=low, gain_high=high
    )

    check = create_check(MEASURES["distill_mos"], comparison)

    assert check.status == status
    assert f"{phrase}: " in check.reason
    assert "in Distill-MOS (95 % interval" in check.reason


@pytest.mark.parametrize(
    ("changes", "is_checked"),
    [
        ({}, True),
        ({"report": "distill_mos"}, True),
        ({"independent_check": False}, False),
        ({"objective": ["stoi", "distill_mos"]}, False),
        ({"objective": {"name": "mix", "weights": {"stoi": 1, "distill_mos": 1}}}, False),
    ],
)
def test_check_applies_unless_it_is_off_or_tuned_for(replace_distill_mos, changes, is_checked):
    replace_distill_mos()

    assert bool(load_study_config(TINY_STUDY | changes).independent_measure) is is_checked


@pytest.mark.slow
def test_check_scores_only_what_is_needed_and_never_changes_the_verdict(
    tmp_path, replace_distill_mos
):
    calls = []

    def score_noise_floor(signal):  # It prefers noise, so it contradicts any suppression.
        calls.append(len(signal))
        return float(np.log10(np.percentile(np.abs(signal), 20)))

    def run_study(**options):
        result = optenh.run(TINY_STUDY, tmp_path, debug=True, **options)
        return result, result.summary["independent_check"]

    replace_distill_mos(prepare=lambda reference, fs: score_noise_floor)
    result, check = run_study(time_limit=0)
    assert (result.verdict, check["status"], calls) == ("defaults", "skipped", [])

    replace_distill_mos(check=raise_setup_error)  # As if the extra were not installed.
    unchecked, check = run_study()
    assert (unchecked.verdict, check) == ("tuned", None)

    replace_distill_mos(prepare=raise_setup_error)
    result, check = run_study()
    assert (result.verdict, check["status"]) == ("tuned", "failed")
    assert "the package is broken" in " ".join(result.warnings)

    replace_distill_mos(prepare=lambda reference, fs: score_noise_floor)
    result, check = run_study()
    assert (result.verdict, check["status"]) == ("tuned", "contradicted")
    assert check["reason"] in result.warnings
    assert len(calls) == 2 * TINY_STUDY["scenes"]["test"]
    assert result.summary["held_out"] == unchecked.summary["held_out"]

    calls.clear()
    _, repeated_check = run_study()
    assert (repeated_check, calls) == (check, [])

    run_study(overrides=["report=stoi"])  # Other statistics are no evidence of the same audio.
    assert len(calls) == 2 * TINY_STUDY["scenes"]["test"]


@pytest.mark.extras
def test_check_reports_distill_mos_of_the_exported_parameters(tmp_path):
    (tmp_path / "tiny.yaml").write_text(dump_yaml(TINY_STUDY))

    process = run_cli("run", "tiny.yaml", "--debug", cwd=tmp_path)

    result = optenh.load(tmp_path / "runs" / "tiny")
    check = result.summary["independent_check"]
    scores = []
    for spec in sample_scene_splits(result.study.scenes, 0).test:
        output = result.enhance(spec.render_audio().mixture, FS)
        scores.append(optenh.score(output, FS, measures="distill_mos")["distill_mos"])
    assert check["held_out"]["tuned"] == pytest.approx(np.mean(scores), abs=0.02)
    assert check["reason"] in process.stdout
    assert check["reason"] in (result.folder / "report.html").read_text()
