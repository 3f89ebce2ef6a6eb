import pandas
import pytest

import optenh
from tests.ratings.synthetic import VOTES, validate_votes, write_ratings

TWO_TESTS_AND_SCALES = pandas.concat(
    VOTES.assign(test=test, scale=scale)
    for test in ("a", "b")
    for scale in ("reverberation", "Quality")
)


@pytest.fixture(scope="module")
def validation(tmp_path_factory):
    return validate_votes(tmp_path_factory.mktemp("ratings"), TWO_TESTS_AND_SCALES)


def test_tables_has_one_entry_for_each_test_and_scale(validation):
    expected = [(test, scale) for test in ("a", "b") for scale in ("quality", "reverberation")]

    assert sorted(validation.tables) == expected


def test_table_rejects_several_tests(validation):
    with pytest.raises(optenh.InputError, match="never pooled"):
        _ = validation.table


def test_option_selects_one_listening_test(tmp_path):
    assert validate_votes(tmp_path, TWO_TESTS_AND_SCALES, test="b").table.n["pesq"] == 60


def test_study_reports_suitability_of_its_measures(output_directory_copy):
    votes = VOTES.rename(columns={"pesq": "stoi"}).assign(si_sdr=VOTES.llr)
    ratings_path = write_ratings(output_directory_copy, votes)

    result = optenh.run(
        output_directory_copy / "small" / "study.yaml",
        output_directory_copy,
        overrides=[f"ratings={ratings_path}"],
    )

    assert result.summary["ratings"][0]["measures"]["si_sdr"]["standing"] == "unfit"
    assert "Do these measures track listeners" in (result.folder / "report.html").read_text()
