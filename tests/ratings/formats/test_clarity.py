"""Intelligibility ratings in the formats of the Clarity Prediction Challenges."""

import pandas
import pytest
from pytest import approx

import optenh
from optenh.hearing import Audiogram
from optenh.ratings.formats import clarity
from tests.support import write_clarity_dataset

METRICS = [
    "n",
    "logistic_middle",
    "logistic_slope",
    "rmse",
    "mapped_pearson",
    "pearson",
    "spearman",
    "new_listeners_rmse",
    "new_systems_rmse",
]


def read_first_response(reference_data, relative_path):
    return clarity.read_responses(reference_data / "hearing" / "formats" / relative_path).iloc[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("only_complete_rows", "expected_mbstoi", "expected_haspi"),
    [
        (
            False,
            [4812, 0.3937, 7.232, 28.472, 0.626, 0.615, 0.545, 28.578, 31.018],
            [3926, 0.3661, 4.488, 26.342, 0.696, 0.683, 0.581, 26.483, 26.785],
        ),
        (
            True,
            [3882, 0.3996, 7.279, 28.623, 0.627, 0.616, 0.548, 28.760, 31.337],
            [3882, 0.3666, 4.482, 26.359, 0.696, 0.684, 0.581, 26.501, 26.803],
        ),
    ],
)
def test_metrics_for_cpc1_responses_match_reference(
    reference_data, tmp_path, only_complete_rows, expected_mbstoi, expected_haspi
):
    path = reference_data / "hearing" / "formats" / "cpc1_train_with_measures.csv"
    if only_complete_rows:
        complete_rows = pandas.read_csv(path).dropna()
        path = tmp_path / "complete.csv"
        complete_rows.to_csv(path, index=False)

    table = optenh.validate(path).table

    assert list(table.loc["mbstoi", METRICS]) == approx(expected_mbstoi, abs=1e-3)
    assert list(table.loc["haspi", METRICS]) == approx(expected_haspi, abs=1e-3)


@pytest.mark.parametrize(
    ("relative_path", "expected_file", "expected_reference"),
    [
        (
            "cpc1/metadata/CPC1.train.json",
            "HA_outputs/train/S08510_L0239_E001.wav",
            "scenes/S08510_target_anechoic.wav",
        ),
        (
            "cpc2/metadata/CEC1.train.1.json",
            "HA_outputs/signals/CEC1/S08547_L0001_E001.wav",
            "scenes/CEC1/S08547_target_ref.wav",
        ),
        (
            "cpc3/metadata/CPC3.train.json",
            "train/signals/CEC1_E001_S08625_L0200.wav",
            "train/references/CEC1_S08625_ref.wav",
        ),
        (
            "cpc3/metadata/CPC3.dev.json",
            "dev/signals/fb65e85e504ae136db0184d4.wav",
            "dev/references/fb65e85e504ae136db0184d4_ref.wav",
        ),
    ],
)
def test_read_responses_derives_audio_paths(
    reference_data, relative_path, expected_file, expected_reference
):
    response = read_first_response(reference_data, relative_path)

    assert (response.file, response.reference) == (expected_file, expected_reference)


def test_read_responses_assigns_cpc1_audiogram_by_listener_name(reference_data):
    response = read_first_response(reference_data, "cpc1/metadata/CPC1.train.json")

    assert Audiogram.model_validate_json(response.audiogram).name == "L0239"


@pytest.mark.parametrize(
    ("relative_path", "first_left_threshold_db"),
    [
        ("cpc2/metadata/CEC1.train.1.json", 45),
        ("cpc3/metadata/CPC3.train.json", 20),
        ("cpc3/metadata/CPC3.dev.json", 10),
    ],
)
def test_read_responses_reads_audiogram_thresholds(
    reference_data, relative_path, first_left_threshold_db
):
    response = read_first_response(reference_data, relative_path)

    assert Audiogram.model_validate_json(response.audiogram).left[0] == first_left_threshold_db


@pytest.mark.slow
@pytest.mark.parametrize("challenge", [1, 2, 3])
def test_each_signal_is_scored_with_its_listeners_audiogram(tmp_path, challenge):
    path = write_clarity_dataset(tmp_path, challenge)

    validation = optenh.validate(path, ["sii"], workers=1)

    row = validation.scores.iloc[3]
    listeners_path = next(path.parent.glob("listeners*"))
    expected = optenh.score(
        row.file, None, row.reference, "sii", f"{listeners_path}:{row.listener}", full_scale=100
    )
    assert row.sii == approx(expected["sii"])
    assert row.scale == "intelligibility"
    assert validation.table.new_listeners_pearson["sii"] > 0.9


def test_submission_file_is_accepted_as_scores(tmp_path):
    path = write_clarity_dataset(tmp_path, 3)
    responses = pandas.read_json(path)
    submission = pandas.DataFrame(
        {"signal_ID": responses.signal, "intelligibility_score": responses.correctness / 2}
    )
    submission[::-1].to_csv(tmp_path / "team.csv", index=False)

    table = optenh.validate(path, scores=tmp_path / "team.csv").table

    assert table.pearson["intelligibility_score"] == approx(1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}', "expected a list of Clarity responses"),
        ('[{"signal": "a"}]', "no listeners' scores"),
        ('[{"signal": "a", "correctness": 120}]', "0: correctness"),
    ],
)
def test_invalid_response_file_is_rejected(tmp_path, content, message):
    path = tmp_path / "CPC3.dev.json"
    path.write_text(content)

    with pytest.raises(optenh.InputError, match=message):
        optenh.validate(path)
