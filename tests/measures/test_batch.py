"""Matching of references, and error rows."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import optenh
from optenh.measures.batch import find_file_tasks
from tests.support import FS, add_white_noise, load_speech


@pytest.mark.parametrize(
    ("input_name", "file_name", "reference_names", "expected"),
    [
        ("out", "out/ben/001.flac", ["anna/001.flac"], None),
        ("out", "out/ben/take.flac", ["anna/take.flac"], None),
        ("out/ben", "out/ben/001.flac", ["anna/001.flac"], None),
        ("out/ben/001.flac", "out/ben/001.flac", ["anna/001.flac"], None),
        ("out/ben", "out/ben/take.wav", ["anna/take.wav", "ben/other.wav"], None),
        ("out", "out/ben/day1/001.wav", ["anna/day1/001.wav"], None),
        ("out", "out/001.wav", ["anna/001.wav", "ben/001.flac"], None),
        ("out", "out/001.wav", ["anna/001.wav"], "anna/001.wav"),
        ("out/ben", "out/ben/001.wav", ["anna/001.wav", "ben/001.flac"], "ben/001.flac"),
        ("out/system", "out/system/take.wav", ["anna/take.wav"], "anna/take.wav"),
        ("out", "out/system/ben/001.wav", ["anna/001.wav", "ben/001.wav"], "ben/001.wav"),
        ("out", "out/system/001.wav", ["001.flac"], "001.flac"),
        ("out", "out/system/p226_001.wav", ["p226/p226_001.wav"], "p226/p226_001.wav"),
        ("ref/noisy", "ref/noisy/001.wav", ["clean/001.wav"], "clean/001.wav"),
        (
            "out",
            "out/clnsp1_bus_56903_0_snr6_tl-25_fileid_1.wav",
            ["clean_fileid_1.wav", "clean_fileid_10.wav"],
            "clean_fileid_1.wav",
        ),
        ("out", "out/a_fileid_1_enhanced.wav", ["clean_fileid_1.wav"], "clean_fileid_1.wav"),
        ("out", "out/a_fileid_1.wav", ["clean_fileid_10.wav"], None),
        ("out", "out/a_fileid_1.wav", ["clean/clean_fileid_1.wav", "noisy/a_fileid_1.wav"], None),
    ],
)
def test_reference_is_matched_without_guessing(
    input_name, file_name, reference_names, expected, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for path in [Path(file_name), *(Path("ref", name) for name in reference_names)]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    (task,) = find_file_tasks([Path(input_name)], Path("ref"))

    assert task.reference == (Path("ref", expected) if expected else None)
    assert bool(task.error_message) == (expected is None)


@pytest.mark.parametrize(
    ("name", "content"),
    [("headerless.raw", bytes(range(256)) * 200), ("corrupt.flac", b"fLaC" + bytes(999))],
    ids=["raw", "corrupt"],
)
def test_unreadable_file_gets_error_row_and_others_get_scores(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    soundfile.write(tmp_path / "clean.wav", load_speech() / 2, FS)
    soundfile.write(tmp_path / "noisy.wav", add_white_noise(load_speech(), 10) / 2, FS)
    inputs = [tmp_path / name, tmp_path / "noisy.wav"]

    table = optenh.score(inputs, reference=tmp_path / "clean.wav", measures="si_sdr")

    assert name in table.error[0]
    assert list(table.si_sdr) == pytest.approx([np.nan, 10], abs=0.2, nan_ok=True)
    assert table.drift_ppm[1] == 0
