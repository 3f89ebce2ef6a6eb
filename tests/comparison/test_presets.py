import json
from unittest.mock import create_autospec

import numpy as np
import pytest
from pytest import approx

import optenh
from optenh.scenes.simulated import SimulatedSceneSpec
from tests.comparison.conftest import NAMES, create_output, write_signal, write_system
from tests.support import assert_input_error, run_cli, run_cli_process

SCENE_STUDY = {
    "enhancer": "se",
    "objective": "si_sdr",
    "guards": "none",
    "report": "none",
    "scenes": {"array": {"mics": 1}, "tune": 4, "test": 4},
}
# It prints, and crashes on a loud file.
ENHANCER_SOURCE = """
import os
def enhance(signal, fs):
    print("loading")
    if abs(signal).max() > 10:
        os._exit(1)
    return signal
"""


@pytest.fixture
def table(project):
    """A table of the files in `old`, of which the last four are test recordings."""
    lines = ["Noisy;Clean;Condition;Split"] + [
        f"old/{name};clean/{name};{'odd' if index % 2 else 'even'};{'test' if index > 3 else 'dev'}"
        for index, name in enumerate(NAMES)
    ]
    (project / "list.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    return "list.csv"


def write_preset(path, **content):
    path.write_text(json.dumps({"format": 2, "enhancer": "se"} | content))


def test_preset_on_test_rows_scores_like_its_enhanced_files(project, table):
    write_preset(project / "best.yaml")
    assert run_cli("enhance", "best.yaml", "old", "-o", "out").returncode == 0

    comparison = optenh.compare(["unprocessed", "best.yaml", "out"], on=table, measures="si_sdr")

    unprocessed_mean, preset_mean, directory_mean = comparison.table["mean"]
    assert unprocessed_mean == approx(5.5)
    assert preset_mean == approx(directory_mean, abs=1e-3) and preset_mean != approx(5.5, abs=0.1)
    means = comparison.conditions["mean"][:, "unprocessed", "si_sdr"]
    assert dict(means) == approx({"even": 5, "odd": 6})


def test_cache_tells_parameters_apart(project, table):
    def compute_mean(floor_db):
        write_preset(project / "best.yaml", params={"se.gain_floor_db": floor_db})
        comparison = optenh.compare(["unprocessed", "best.yaml"], on=table, measures="si_sdr")
        return comparison.table["mean"].iloc[1]

    assert compute_mean(-5) != approx(compute_mean(-20), abs=0.1)


def test_defaults_system_uses_the_stored_defaults_in_the_same_mode(project, table):
    defaults = {"se.gain_floor_db": -5}
    tuned = {"se.gain_floor_db": -20}
    write_preset(project / "best.yaml", causal=True, params=tuned, defaults=defaults)
    write_preset(project / "expected.yaml", causal=True, params=defaults)

    comparison = optenh.compare(["defaults", "best.yaml", "expected.yaml"], table, None, "si_sdr")

    defaults_mean, tuned_mean, expected_mean = comparison.table["mean"]
    assert defaults_mean == approx(expected_mean) and defaults_mean != approx(tuned_mean, abs=0.1)


def test_defaults_system_needs_a_study(project, table):
    process = run_cli("compare", "unprocessed", "defaults", "--on", table)

    assert_input_error(process, "defaults takes its enhancer from a study")


def test_directory_named_defaults_is_scored_as_audio(project, table):
    write_system(project / "defaults", 12)

    comparison = optenh.compare(["unprocessed", "defaults"], on=table, measures="si_sdr")

    assert comparison.table["mean"].iloc[1] == approx(12)


def test_unprocessed_capture_is_first_microphone_of_channel_map(project):
    for index, name in enumerate(NAMES):
        channels = [create_output(index, si_sdr_db) for si_sdr_db in (30, 5, 0)]
        write_signal(project / "captures" / name, np.column_stack(channels))
    write_preset(project / "best.yaml", channels=[1, 2], channel_count=3)

    comparison = optenh.compare(["unprocessed", "best.yaml"], "captures", "clean", "si_sdr")

    assert comparison.table["mean"].iloc[0] == approx(5)


def test_preset_for_other_array_is_rejected(project, table):
    write_preset(project / "best.yaml", enhancer="mvdr")

    process = run_cli("compare", "unprocessed", "best.yaml", "--on", table)

    assert_input_error(process, "best.yaml cannot process", "two or more microphones")


@pytest.mark.slow
def test_crash_of_external_enhancer_fails_only_its_output(project, table):
    (project / "mine.py").write_text(ENHANCER_SOURCE)
    write_preset(project / "best.yaml", enhancer="mine.py:enhance")
    write_signal(project / "old" / NAMES[4], 1000 * create_output(4, 4))
    options = ["--on", table, "-m", "si_sdr", "--workers", 1, "--json", "--fail-if-worse"]

    process = run_cli_process("compare", "unprocessed", "best.yaml", *options)

    (failure,) = json.loads(process.stdout)["failures"]
    assert process.returncode == 3
    assert (failure["system"], failure["file"]) == ("best.yaml", f"old/{NAMES[4]}")
    assert "crashed" in failure["error"]


@pytest.mark.slow
def test_hanging_enhancer_stops_the_comparison_after_three_timeouts(project, table):
    (project / "mine.py").write_text("import time\ndef enhance(signal, fs):\n    time.sleep(9999)")
    write_preset(project / "best.yaml", enhancer="mine.py:enhance")
    systems = {"a": "best.yaml", "b": "./best.yaml"}

    with pytest.raises(optenh.StudyError, match=f"longer than 0.2 s.* of a for old/{NAMES[5]}"):
        optenh.compare(systems, on=table, measures="si_sdr", timeout=0.2, workers=1)


def test_systems_share_the_rendered_scene(project, monkeypatch):
    (project / "study.yaml").write_text(json.dumps(SCENE_STUDY))
    render_audio = create_autospec(
        SimulatedSceneSpec.render_audio, side_effect=SimulatedSceneSpec.render_audio
    )
    monkeypatch.setattr(SimulatedSceneSpec, "render_audio", render_audio)

    optenh.compare({"a": "unprocessed", "b": "unprocessed"}, "study.yaml", workers=1)

    assert render_audio.call_count == SCENE_STUDY["scenes"]["test"]


def test_study_scenes_give_held_out_means_also_for_exported_audio(completed_study, project):
    study_directory = completed_study.folder
    assert run_cli("simulate", study_directory / "study.yaml", "-o", "scenes").returncode == 0
    assert run_cli("enhance", study_directory, "scenes/mixtures/test", "-o", "out").returncode == 0
    systems = {"input": "unprocessed", "study": completed_study, "audio": "out"}

    comparison = optenh.compare(
        systems | {"former": "former-defaults"}, completed_study, measures="si_sdr", workers=1
    )

    held_out = completed_study.held_out.loc["si_sdr"]
    means = comparison.table["mean"][:, "si_sdr"]
    assert means["input"] == approx(held_out.unprocessed)
    assert means["study"] == approx(held_out.tuned, abs=1e-4)
    assert means["audio"] == approx(held_out.tuned, abs=1e-3)
    assert means["former"] != approx(means["study"], abs=1e-3)
    assert set(comparison.condition_estimates) == set(completed_study.summary["conditions"])
    assert not comparison.failures and not comparison.warnings
