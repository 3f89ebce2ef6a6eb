"""Scores match the golden values from the public implementation of each measure."""

import csv

import pytest
import soundfile

import optenh

TOLERANCES = {
    "srmr": {"rel": 0.005},
    "srmr_norm": {"rel": 0.005},
    "srmr_norm_30": {"rel": 0.005},
    "pesq": {"abs": 5e-3},
    "pesq_nb": {"abs": 5e-3},
    "stoi": {"abs": 1e-4},
    "estoi": {"abs": 1e-4},
    "si_sdr": {"abs": 1e-3},
    "ncm": {"abs": 1e-4},
    "csii": {"abs": 1e-4},
    "csii_high": {"abs": 1e-4},
    "csii_mid": {"abs": 1e-4},
    "csii_low": {"abs": 1e-4},
    "llr": {"abs": 1e-4},
    "itakura_saito": {"abs": 1e-3},
    "cepstral_distance": {"abs": 1e-3},
    "fwsegsnr": {"abs": 1e-3},
}


@pytest.fixture(scope="module")
def golden_directory(reference_data):
    return reference_data / "measures" / "golden"


@pytest.mark.parametrize("name", TOLERANCES)
def test_score_matches_golden_values(name, golden_directory):
    with (golden_directory / "values.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["measure"] == name]
    assert len(rows) >= 14

    for row in rows:
        signal, fs = soundfile.read(golden_directory / row["file"])
        reference = None
        if row["reference"]:
            reference, _ = soundfile.read(golden_directory / row["reference"])

        score = optenh.score(signal, fs, reference, measures=name)[name]

        assert score == pytest.approx(float(row["value"]), **TOLERANCES[name]), row["file"]


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "file_name", "expected"),
    [
        ("dnsmos", "ref_a.flac", 3.338),
        ("dnsmos", "a_white_20db.flac", 2.689),
        ("dnsmos", "a_white_5db.flac", 2.059),
        ("visqol", "ref_a.flac", 5.0),
        ("visqol", "a_white_20db.flac", 4.254),
        ("visqol", "a_white_5db.flac", 2.593),
    ],
)
def test_optional_measure_matches_its_package(name, file_name, expected, golden_directory):
    scores = optenh.score(
        golden_directory / file_name, reference=golden_directory / "ref_a.flac", measures=name
    )

    assert scores[name] == pytest.approx(expected, abs=2e-3)
