from pathlib import Path

import pandas
import pytest
from pytest import approx

import optenh
from optenh.ratings.audio_lookup import resolve_audio_paths
from optenh.ratings.config import RatingsConfig
from optenh.ratings.loading import load_rated_items
from tests.ratings.synthetic import write_ratings


@pytest.mark.parametrize(
    ("rated_name", "reference_names", "expected"),
    [
        ("system/001.wav", ["001.flac"], "001.flac"),
        ("system/ben/001.wav", ["anna/001.wav", "ben/001.wav"], "ben/001.wav"),
        ("ben/001.wav", ["anna/001.wav"], None),
        ("book_snr5_fileid_7.wav", ["clean_fileid_7.wav"], "clean_fileid_7.wav"),
    ],
)
def test_unnamed_reference_is_matched_like_in_score(
    rated_name, reference_names, expected, tmp_path
):
    for name in [f"out/{rated_name}", *(f"ref/{name}" for name in reference_names)]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    votes = pandas.DataFrame({"file": [rated_name], "reference": [""]})

    (reference,) = resolve_audio_paths(votes, tmp_path / "out", tmp_path / "ref").reference

    if expected:
        assert Path(reference) == tmp_path / "ref" / expected
    else:
        assert not Path(reference).exists()


@pytest.mark.parametrize("layout", ["{system}/{name}.wav", "{name}/{system}.flac"])
@pytest.mark.parametrize("column", ["utterance", "file"])
def test_audio_is_resolved_by_system_and_name(layout, column, tmp_path):
    def get_path(system, name):
        return tmp_path / "audio" / layout.format(system=system, name=name)

    keys = [(system, name) for system in ("old", "new") for name in ("a", "b")]
    for key in keys:
        get_path(*key).parent.mkdir(parents=True, exist_ok=True)
        get_path(*key).touch()
    votes = pandas.DataFrame(keys, columns=["system", column]).assign(rating=3)
    config = RatingsConfig(file=write_ratings(tmp_path, votes), audio=tmp_path / "audio")

    items = load_rated_items(config).items

    assert list(map(Path, items.file)) == [get_path(*key) for key in keys]


@pytest.mark.slow
def test_workbook_audio_is_matched_by_stem(reference_data):
    workbook_path = reference_data / "ratings" / "formats" / "p808_p835_workbook.xlsx"
    dataset_directory = reference_data / "ratings" / "reference_p835"

    table = optenh.validate(
        workbook_path, "srmr_norm", audio=dataset_directory / "audio", exclude="0"
    ).table

    expected = optenh.validate(dataset_directory / "ratings.csv", "srmr_norm").table
    assert table.pearson.iloc[0] == approx(expected.pearson.iloc[0], abs=0.01)
