"""Hearing measures and models match the golden values from pyclarity and from the standards."""

import csv
import json

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate, freqz

import optenh
from optenh.hearing import Listener, cochlea, msbg, nalr
from optenh.measures.builtin import haspi, sii, sti
from tests.support import generate_speech_shaped_noise


@pytest.fixture(scope="module")
def golden_directory(reference_data):
    return reference_data / "hearing" / "golden"


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def parse_values(row, first_column):
    return [float(cell) for cell in list(row.values())[first_column:]]


def load_listener(golden_directory, audiogram_name, **options):
    return Listener(audiogram=f"{golden_directory / 'audiograms.csv'}:{audiogram_name}", **options)


def simulate_golden_hearing_loss(golden_directory, audiogram_name, level_db):
    """Return the MSBG output for b_ref at `level_db` dB SPL, followed by 0.1 s of zeros."""
    speech, fs = soundfile.read(golden_directory / "b_ref.flac")
    padded = np.pad(speech / np.sqrt(np.mean(speech**2)), (0, fs // 10))[:, None]
    listener = load_listener(golden_directory, audiogram_name, full_scale=level_db)
    return msbg.simulate_hearing_loss(padded, fs, listener)[:, 0]


@pytest.mark.parametrize(
    ("name", "tolerance"), [("haspi", 0.01), ("hasqi", 0.005), ("mbstoi", 0.002)]
)
@pytest.mark.slow
def test_score_matches_pyclarity(golden_directory, name, tolerance):
    rows = [row for row in read_rows(golden_directory / "values.csv") if row["measure"] == name]
    assert len(rows) >= 8

    for row in rows:
        listener = load_listener(golden_directory, row["audiogram"] or "normal")
        # The golden MBSTOI of the delayed file was computed without alignment.
        is_unaligned = name == "mbstoi" and row["file"] == "b_clipped.flac"

        scores = optenh.score(
            golden_directory / row["file"],
            reference=golden_directory / row["reference"],
            measures=name,
            audiogram=listener.audiogram,
            align=not is_unaligned,
        )

        assert scores[name] == pytest.approx(float(row["value"]), abs=tolerance), row


@pytest.mark.slow
def test_haspi_depends_on_signal_gain_as_in_pyclarity(golden_directory):
    reference, fs = soundfile.read(golden_directory / "a_ref.flac")
    for row in read_rows(golden_directory / "haspi_gain.csv"):
        signal, _ = soundfile.read(golden_directory / row["file"])
        gain = 10 ** (float(row["gain_db"]) / 20)

        scores = optenh.score(gain * signal, fs, reference, "haspi", audiogram=row["audiogram"])

        assert scores["haspi"] == pytest.approx(float(row["haspi"]), abs=0.01), row


def test_haspi_ensemble_matches_pyclarity(golden_directory):
    for example in json.loads((golden_directory / "haspi_network.json").read_text())["examples"]:
        intelligibility = haspi.predict_intelligibility(np.array(example["input"]))

        assert intelligibility == pytest.approx(example["haspi"], abs=1e-5)


def test_cochlear_loss_parameters_match_pyclarity(golden_directory):
    for row in read_rows(golden_directory / "ear_model_bands.csv"):
        if row["audiogram"] == "control":  # The control filters correspond to a loss of 100 dB.
            loss = cochlea.CochlearLoss.from_thresholds(np.full(32, 100))
        else:
            left_ear, _ = load_listener(golden_directory, row["audiogram"]).audiogram.ears
            loss = cochlea.compute_cochlear_loss(left_ear)
        band = int(row["band"])

        parameters = [cochlea.CENTER_FREQUENCIES_HZ[band], *np.array(loss)[:, band]]

        assert parameters == pytest.approx(parse_values(row, first_column=2), abs=0.01)


def test_nalr_prescription_and_filter_match_pyclarity(golden_directory):
    fs = 24_000
    frequencies_hz = nalr.PRESCRIPTION_FREQUENCIES_HZ
    for row in read_rows(golden_directory / "nalr_gains.csv"):
        left_ear, right_ear = load_listener(golden_directory, row["name"]).audiogram.ears
        ear = right_ear if row["ear"] == "right" else left_ear
        expected_db = [float(row[str(frequency_hz)]) for frequency_hz in frequencies_hz]

        if row["kind"] == "prescribed":
            gains_db = nalr.compute_gains_db(ear)
        else:
            _, response = freqz(
                nalr.design_filter(ear, fs), worN=frequencies_hz.astype(float), fs=fs
            )
            gains_db = 20 * np.log10(abs(response))

        assert gains_db == pytest.approx(expected_db, abs=0.01), row


@pytest.mark.slow
def test_msbg_third_octave_levels_match_pyclarity(golden_directory):
    speech_info = soundfile.info(golden_directory / "b_ref.flac")
    centers_hz = 1000 * 2 ** (np.arange(-9, 9) / 3)
    for row in read_rows(golden_directory / "msbg_levels.csv"):
        if row["audiogram"] == "input":
            continue
        level_db = float(row["input_db_spl"])

        output = simulate_golden_hearing_loss(golden_directory, row["audiogram"], level_db)

        frequencies_hz = np.fft.rfftfreq(len(output), 1 / speech_info.samplerate).clip(1)
        powers = 2 * abs(np.fft.rfft(output)) ** 2 / len(output) / speech_info.frames
        band_powers = [
            powers[abs(np.log2(frequencies_hz / center_hz)) < 1 / 6].sum()
            for center_hz in centers_hz
        ]
        expected_db = parse_values(row, first_column=3)
        assert level_db + 10 * np.log10(band_powers) == pytest.approx(expected_db, abs=0.5), row


def test_msbg_waveform_correlates_with_pyclarity(golden_directory):
    expected, _ = soundfile.read(golden_directory / "b_ref_msbg_moderate_85.flac")

    output = simulate_golden_hearing_loss(golden_directory, "moderate", level_db=85)

    norm_product = np.linalg.norm(output) * np.linalg.norm(expected)
    assert correlate(expected, output).max() > 0.99 * norm_product


def test_sii_matches_examples_for_standard(golden_directory):
    for example in json.loads((golden_directory / "sii_examples.json").read_text()):
        score = sii.compute_sii(
            speech_db=example["speech"],
            noise_db=example["noise"],
            threshold_db=example["threshold"],
            procedure=example["procedure"],
        )

        assert score == pytest.approx(example["sii"], abs=0.001), example["name"]


def test_sti_matches_examples_for_standard(golden_directory):
    for example in json.loads((golden_directory / "sti.json").read_text())["examples"]:
        t60 = example.get("t60", 0)
        transfer = (1 + (2 * np.pi * sti.MODULATION_FREQUENCIES_HZ * t60 / 13.82) ** 2) ** -0.5
        if example.get("snr_db") is not None:
            transfer /= 1 + 10 ** (-example["snr_db"] / 10)
        octaves_hz = example.get("only_octaves_hz", sti.OCTAVE_CENTERS_HZ)
        is_transmitted = np.isin(sti.OCTAVE_CENTERS_HZ, octaves_hz)

        score = sti.compute_sti(np.where(is_transmitted[:, None], transfer, 0))

        assert score == pytest.approx(example["sti"], abs=0.001)


@pytest.mark.slow
def test_esii_matches_examples_in_gated_noise(golden_directory):
    fs = 24_000
    speech = generate_speech_shaped_noise(8, fs, seed=0)
    noise = generate_speech_shaped_noise(8, fs, seed=1)
    t = np.arange(len(noise)) / fs
    for row in read_rows(golden_directory / "esii_examples.csv"):
        is_gate_open = t * float(row["interruptions_per_s"]) % 1 < 0.5
        gated_noise = np.where(is_gate_open, noise, 0)
        noise_gain = speech.std() / gated_noise.std() * 10 ** (-float(row["snr_db"]) / 20)

        scores = optenh.score(speech + noise_gain * gated_noise, fs, speech, "esii", level=62.35)

        assert scores["esii"] == pytest.approx(float(row["esii"]), abs=0.03), row
