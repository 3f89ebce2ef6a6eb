from pathlib import Path

import pytest

from optenh.config.base import (
    CONFIGS_DIRECTORY,
    LocatedString,
    get_base_directory,
    normalize_name,
    resolve_path,
)


@pytest.mark.parametrize("name", ["si_sdr", "SI-SDR", " Si Sdr ", "(si.sdr)"])
def test_normalize_name_removes_case_whitespace_and_punctuation(name):
    assert normalize_name(name) == "sisdr"


def test_base_directory_of_plain_string_is_working_directory():
    assert get_base_directory("speech") == Path()


def test_resolve_path_is_relative_to_base_directory(tmp_path):
    path = LocatedString.from_source("../speech", "study.yaml, line 1", tmp_path / "studies")

    assert resolve_path(path) == tmp_path / "speech"


def test_resolve_path_falls_back_to_shipped_configs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert resolve_path("configs/listeners/a.csv") == CONFIGS_DIRECTORY / "listeners/a.csv"


def test_resolve_path_prefers_local_configs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs/listeners").mkdir(parents=True)

    assert resolve_path("configs/listeners/a.csv") == tmp_path / "configs/listeners/a.csv"
