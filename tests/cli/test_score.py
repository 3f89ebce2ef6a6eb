import json

import numpy as np
import pandas
import pystoi
import pytest
import soundfile

import optenh
from optenh.measures import batch
from tests.support import FS, add_white_noise, assert_input_error, load_speech, run_cli


@pytest.fixture
def scored_files(tmp_path):
    """Outputs in `out`, their references in `clean`, and each one's STOI by pystoi."""
    expected = {}
    for index, name in enumerate(["a", "=b", "deep/c"]):
        clean = load_speech(index=index)
        signal = add_white_noise(clean, 5 * index)
        for path, samples in ((f"clean/{name}.flac", clean), (f"out/{name}.WAV", signal / 2)):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(tmp_path / path, samples, FS)
        expected[f"out/{name}.WAV"] = pystoi.stoi(clean, signal, FS)
    return tmp_path, expected


def test_references_are_matched_by_name(scored_files):
    root, expected = scored_files

    process = run_cli("score", "out", "--ref", "clean", "-o", "scores.csv", cwd=root)

    table = pandas.read_csv(root / "scores.csv", index_col="file")
    assert process.returncode == 0
    assert list(table) == ["reference", "pesq", "stoi", "delay_ms", "drift_ppm", "error"]
    assert dict(table.stoi) == pytest.approx(expected, abs=2e-4)


def test_invalid_files_get_error_rows_and_other_files_get_scores(scored_files):
    root, expected = scored_files
    soundfile.write(root / "out/a.WAV", np.zeros(FS), FS)
    soundfile.write(root / "out/orphan.wav", load_speech(), FS)
    (root / "out/=b.WAV").write_bytes(b"")

    process = run_cli("score", "out", "--ref", "clean", "-m", "stoi", "--json", cwd=root)

    rows = {row["file"]: row for row in json.loads(process.stdout)}
    assert_input_error(process, "3 of 4 files")
    assert rows.pop("out/deep/c.WAV")["stoi"] == pytest.approx(expected["out/deep/c.WAV"], abs=2e-4)
    assert all(row["stoi"] is None for row in rows.values())
    assert "silent" in rows["out/a.WAV"]["error"]
    assert "read" in rows["out/=b.WAV"]["error"]
    assert "orphan" in rows["out/orphan.wav"]["error"]


@pytest.mark.parametrize("options", [[], ["-o", "scores.csv"]])
def test_means_of_scored_files_are_printed_and_not_written(scored_files, options):
    root, expected = scored_files
    (root / "out/a.WAV").write_bytes(b"")
    del expected["out/a.WAV"]

    process = run_cli("score", "out", "--ref", "clean", "-m", "stoi", *options, cwd=root)

    name, mean, *count = process.stdout.splitlines()[-1].split()
    assert (name, count) == ("stoi", ["2", "of", "3"])
    assert float(mean) == pytest.approx(np.mean(list(expected.values())), abs=3e-4)
    assert not options or len(pandas.read_csv(root / "scores.csv")) == 3


def test_default_measures_without_reference_are_non_intrusive(scored_files):
    process = run_cli("score", "out/a.WAV", cwd=scored_files[0])

    assert process.stdout.split()[:4] == ["file", "srmr", "srmr_norm", "srmr_norm_30"]
    assert_input_error(
        run_cli("score", "out", "-m", "pesq", cwd=scored_files[0]), "needs a clean reference"
    )


@pytest.mark.slow
def test_table_does_not_depend_on_worker_count(scored_files, monkeypatch):
    root, _ = scored_files
    inputs = [root / "out", root / "clean"]
    serial_table = optenh.score(inputs, reference=root / "clean/a.flac", measures="llr", workers=1)
    monkeypatch.setattr(batch, "MIN_PARALLEL_WORK_S", 0)

    parallel_table = optenh.score(
        inputs, reference=root / "clean/a.flac", measures="llr", workers=2
    )

    assert len(serial_table) == 6
    pandas.testing.assert_frame_equal(serial_table, parallel_table)
