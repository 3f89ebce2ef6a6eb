import json
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pandas
import psutil
import pytest
import soundfile

from optenh.study.config import load_study_config
from tests.support import COMMAND, FS, ROOT, assert_input_error, run_cli


def test_init_writes_default_study_and_keeps_edits(tmp_path):
    assert run_cli("init", cwd=tmp_path).returncode == 0

    defaults = load_study_config({"enhancer": "mvdr+se", "objective": "pesq"})
    assert load_study_config(tmp_path / "study.yaml").to_dict() == defaults.to_dict()
    assert run_cli("init", cwd=tmp_path).returncode == 0
    (tmp_path / "study.yaml").write_text("enhancer: se")
    assert_input_error(run_cli("init", cwd=tmp_path), "study.yaml was modified")
    assert run_cli("init", "--overwrite", cwd=tmp_path).returncode == 0


def test_run_rejects_invalid_study_before_creating_directories(tmp_path):
    (tmp_path / "s.yaml").write_text("enhancer: se\nobjective: stoi\nscenes: {speech: gone}")

    assert_input_error(run_cli("run", "s.yaml", cwd=tmp_path), "scenes.speech", "gone")
    assert_input_error(run_cli("run", "other.yaml", cwd=tmp_path), "other.yaml", "No such file")
    assert not (tmp_path / "runs").exists()


def test_run_json_prints_only_result_json(output_directory_copy):
    process = run_cli(
        "run",
        output_directory_copy / "small" / "study.yaml",
        "--out",
        output_directory_copy,
        "--json",
    )

    assert json.loads(process.stdout) == json.loads(
        (output_directory_copy / "small" / "result.json").read_text()
    )
    assert "held-out scenes 8/8" in process.stderr


def test_list_shows_directions_and_parameters():
    measures = json.loads(run_cli("list", "measures", "--json").stdout)

    assert {row["name"]: row["better"] for row in measures}["srmr_norm"] == "higher"
    assert "-30 to -5 dB" in run_cli("list", "enhancers").stdout


def test_simulate_writes_test_scenes_of_study(completed_study, tmp_path):
    assert (
        run_cli("simulate", completed_study.folder / "study.yaml", "-o", tmp_path).returncode == 0
    )

    table = pandas.read_csv(tmp_path / "scenes.csv")
    assert table.split.value_counts().to_dict() == {"tune": 8, "test": 8}
    assert table.groupby("talker").split.nunique().max() == 1
    si_sdrs_db = []
    for row in table.query("split == 'test'").itertuples():
        mixture, fs = soundfile.read(tmp_path / row.file)
        clean, _ = soundfile.read(tmp_path / row.reference)
        assert (fs, mixture.shape) == (FS, (len(clean), 3))
        target_fraction = (
            (mixture[:, 0] @ clean) ** 2 / (clean @ clean) / (mixture[:, 0] @ mixture[:, 0])
        )
        si_sdrs_db.append(10 * np.log10(target_fraction / (1 - target_fraction)))
    assert np.mean(si_sdrs_db) == pytest.approx(
        completed_study.held_out.unprocessed["si_sdr"], abs=1e-4
    )


def test_simulate_does_not_overwrite_foreign_table(tmp_path):
    (tmp_path / "scenes.csv").write_text("user content")

    process = run_cli("simulate", ROOT / "studies/quickstart.yaml", "-o", tmp_path)

    assert_input_error(process, "scenes.csv")
    assert (tmp_path / "scenes.csv").read_text() == "user content"


def test_ui_link_shows_trials_and_server_binds_to_loopback(output_directory_copy, browser):
    with psutil.Popen(
        [*COMMAND, "ui", output_directory_copy], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            name, link = process.stdout.readline().split()
            summary_label, summary_link = process.stdout.readline().split()
            children = process.children(recursive=True)
            connections = [entry for child in children for entry in child.net_connections()]
            sockets = [entry for entry in connections if entry.status == "LISTEN"]
            page = browser.new_page(viewport={"width": 1800, "height": 900})
            page.goto(link)
            page.get_by_role("columnheader", name="si_sdr").first.wait_for()
            page.get_by_text("mvdr+se/").first.wait_for()
            page.goto(summary_link)
            page.get_by_text("held_out/si_sdr/gain").first.wait_for()
        finally:
            process.terminate()

    assert (name, summary_label) == ("small:", "summary:")
    assert {socket.laddr for socket in sockets} == {("127.0.0.1", urlsplit(link).port)}
    assert not psutil.wait_procs(children, timeout=10)[1]
