import numpy as np
import pytest
from pytest import approx

import optenh
from tests.comparison.conftest import NAMES, get_reference, write_signal, write_system
from tests.report.support import assert_layout_is_legible
from tests.support import search_mlflow_runs

CANDIDATE_NAME = "<b>new</b>/a/long/path/to/the/processed/audio/of/another/program"


@pytest.fixture
def systems(tmp_path):
    """Two systems by name. The second gains 3 dB, loses on one file, and lacks another."""
    for index, name in enumerate(NAMES):
        write_signal(tmp_path / "clean" / name, get_reference(index))
    write_system(tmp_path / "old", np.arange(8))
    write_system(tmp_path / "new", np.arange(8) + np.array([3, 3, 3, -2, 3, 3, 3, 3]))
    (tmp_path / "new" / NAMES[0]).unlink()
    return {"old": tmp_path / "old", CANDIDATE_NAME: tmp_path / "new"}


def test_page_shows_failures_and_plays_worst_file(systems, tmp_path, browser, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "none")
    comparison = optenh.compare(systems, None, tmp_path / "clean", "si_sdr", out=tmp_path / "runs")
    page = browser.new_page()

    page.goto(comparison.report_path.as_uri())

    assert f"{CANDIDATE_NAME}, {NAMES[0]}" in page.inner_text("#failures")
    assert page.inner_text("#examples h3").startswith(NAMES[3])
    player = page.locator(".player").first
    labels = player.locator(".versions button").all_inner_texts()
    assert labels == ["old", CANDIDATE_NAME, "Clean reference"]
    page.wait_for_function("document.querySelector('audio').duration === 1")
    assert_layout_is_legible(page)
    page.close()


@pytest.mark.slow
def test_mlflow_run_has_figures_and_gate(systems, tmp_path):
    named_systems = dict(zip(["old", "new"], systems.values(), strict=True))

    optenh.compare(named_systems, None, tmp_path / "clean", "si_sdr", out=tmp_path / "runs")

    (run,) = search_mlflow_runs(tmp_path / "runs", "comparison-old-vs-new")
    assert run.data.metrics["old/si_sdr/mean"] == approx(3.5)
    assert run.data.metrics["new/si_sdr/by_condition/talker-d/gain"] == approx(3)
    assert run.data.metrics["new/failed_files"] == 1
    assert run.data.tags["optenh.passed"] == "false"
    assert len(list((tmp_path / "runs/mlartifacts").rglob("report.html"))) == 1
