"""Real ratings files. The expected values are from ratings/formats/README.md."""

import logging

import pytest
from pytest import approx

from optenh.ratings.config import RatingsConfig
from optenh.ratings.formats.detection import read_votes


def read_sample(reference_data, file_name):
    path = reference_data / "ratings" / "formats" / file_name
    return read_votes(path, RatingsConfig(file=path), measure_names=[])


@pytest.mark.parametrize(
    ("file_name", "row_count", "listener_count", "means"),
    [
        ("webmushra_mushra.csv", 60, 2, {"quality": 59.8667}),
        ("webmushra_no_questionnaire.csv", 96, 4, {"quality": 2.8021}),
        ("p808_votes_per_clip.csv", 840, 0, {"quality": 2.9321}),
        ("p808_p835_workbook.xlsx", 234, 0, {"quality": 3.1351, "sig": 3.7881, "bak": 2.9837}),
        ("nisqa_corpus_mos.csv", 40, 0, {"quality": 3.1740}),
        ("tcd_voip.xlsx", 960, 24, {"quality": 3.9750}),
        ("wide_listeners_by_stimuli.csv", 836, 19, {"quality": 72.4294}),
        ("votes_in_cells.csv", 198, 19, {"quality": 58.9949}),
    ],
)
def test_read_votes_returns_expected_counts_and_means(
    file_name, row_count, listener_count, means, reference_data
):
    votes = read_sample(reference_data, file_name)

    assert len(votes) == row_count
    assert len(set(votes.listener) - {""}) == listener_count
    assert dict(votes.groupby("scale").rating.mean()) == approx(means, abs=1e-4)


@pytest.mark.parametrize(
    ("file_name", "format_name", "assignment"),
    [
        ("webmushra_mushra.csv", "webMUSHRA", "system='rating_stimulus'"),
        ("nisqa_corpus_mos.csv", "NISQA", "file='filepath_deg'"),
        ("tcd_voip.xlsx", "TCD-VoIP", "ratings by listener=['1', '2', "),
        ("p808_votes_per_clip.csv", "generic", "ratings by vote=['vote_1', "),
    ],
)
def test_read_votes_logs_format_and_column_mapping(
    file_name, format_name, assignment, reference_data, caplog
):
    with caplog.at_level(logging.INFO, logger="optenh.ratings"):
        read_sample(reference_data, file_name)

    (record,) = caplog.records
    assert record.levelno == logging.INFO
    assert f"{format_name} format" in record.message
    assert assignment in record.message


def test_nisqa_reader_reads_vote_counts_and_tests(reference_data):
    votes = read_sample(reference_data, "nisqa_corpus_mos.csv")

    assert votes.votes.sum() == 689
    assert votes.test.nunique() == 2


def test_tcd_voip_reader_derives_reference_name(reference_data):
    assert read_sample(reference_data, "tcd_voip.xlsx").reference[0] == "R_01_ECHO_FA.wav"


def test_rating_lists_keep_their_file(reference_data):
    votes = read_sample(reference_data, "votes_in_cells.csv")

    ratings = votes.rating[votes.file != ""]
    assert len(ratings) == 176
    assert ratings.mean() == approx(63.0170)


def test_mushra_conditions_become_systems(reference_data):
    assert "Lyra 3" in set(read_sample(reference_data, "votes_in_cells.csv").system)


def test_wide_column_names_become_files(reference_data):
    assert read_sample(reference_data, "wide_listeners_by_stimuli.csv").file.nunique() == 44
