from typing import Any

import pytest

from optenh.config.base import ConfigModel, ResolvedPath
from optenh.config.loader import load_config
from optenh.errors import InputError


class SceneSection(ConfigModel):
    sample_rate: int = 16_000
    snrs: list[float] = []
    speech: ResolvedPath | None = None


class ExampleConfig(ConfigModel):
    name: str = "example"
    trials: int = 10
    scenes: SceneSection = SceneSection()
    search: dict[str, Any] = {}


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "office.yaml"


def load_example(source, *overrides):
    return load_config(
        ExampleConfig,
        source,
        overrides,
        description="an example configuration",
        dotted_sections={"search": ["low"]},
    )


def test_name_defaults_to_file_name(config_path):
    config_path.write_text("trials: 3")

    assert load_example(config_path).name == "office"


def test_name_of_mapping_defaults_to_field_default():
    assert load_example({"trials": 3}).name == "example"


def test_keys_ignore_case_and_hyphens(config_path):
    config_path.write_text("Scenes: {Sample-Rate: 8000}")

    assert load_example(config_path).scenes.sample_rate == 8000


def test_empty_value_selects_default(config_path):
    config_path.write_text("trials:")

    assert load_example(config_path).trials == 10


def test_metadata_keys_are_ignored():
    assert load_example({"format": 1, "provenance": {"id": "abc"}}) == ExampleConfig()


@pytest.mark.parametrize("content", ["speech: talkers", "scenes: {speech: talkers}"])
def test_paths_in_included_file_are_relative_to_that_file(tmp_path, config_path, content):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/scenes.yaml").write_text(content)
    config_path.write_text("scenes: common/scenes.yaml")

    assert load_example(config_path).scenes.speech == str(tmp_path / "common/talkers")


def test_name_and_search_values_are_not_included():
    config = load_example({"name": "a.yaml", "search": {"model": "b.yaml"}})

    assert config.name == "a.yaml"
    assert config.search == {"model": "b.yaml"}


def test_override_merges_into_included_section(tmp_path, config_path):
    (tmp_path / "scenes.yaml").write_text("Sample-Rate: 8000\nsnrs: [0, 5]")
    config_path.write_text("scenes: scenes.yaml")

    config = load_example(config_path, "scenes.sample_rate=48000")

    assert config.scenes == SceneSection(sample_rate=48_000, snrs=[0, 5])


def test_override_sets_list_item_without_modifying_source():
    source = {"scenes": {"snrs": [0, 5]}}

    config = load_example(source, "scenes.snrs.1=20")

    assert config.scenes.snrs == [0, 20]
    assert source == {"scenes": {"snrs": [0, 5]}}


def test_last_override_takes_precedence():
    assert load_example({}, "trials=1", "trials=2").trials == 2


def test_path_in_override_is_relative_to_working_directory(tmp_path, config_path, monkeypatch):
    config_path.write_text("scenes: {speech: talkers}")
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")

    config = load_example(config_path, "scenes.speech=talkers")

    assert config.scenes.speech == str(tmp_path / "cwd/talkers")


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("search.se.mu=1", {"se.mu": 1}),
        ("search.se.mu.low=1", {"se.mu": {"low": 1}}),
        ("search.amount.low=1", {"amount": {"low": 1}}),
        ("search.ns.bands.3.gain.low=1", {"ns.bands.3.gain": {"low": 1}}),
    ],
)
def test_override_joins_dotted_key_up_to_its_field(override, expected):
    assert load_example({}, override).search == expected


def test_override_prefers_existing_dotted_key_that_ends_like_a_field():
    assert load_example({"search": {"eq.low": 0}}, "search.eq.low=1").search == {"eq.low": 1}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trials", "--set trials: expected KEY=VALUE"),
        ("scenes..snrs=1", "expected KEY=VALUE"),
        ("scenes.snrs.2=1", "expected an index from 0 to 1, got '2'"),
        ("search.0=1", "no list for the index 0"),
        ("trials=many", "^--set trials: trials: .*integer, got 'many'"),
    ],
)
def test_invalid_override_is_rejected(config_path, override, message):
    config_path.write_text("trials: 3\nscenes: {snrs: [0, 5]}")

    with pytest.raises(InputError, match=message):
        load_example(config_path, override)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("- trials", "office.yaml is not an example configuration"),
        ("format: 2", "office.yaml has format 2"),
        ("name: a\ntrails: 3", "office.yaml, line 2: trails: .*did you mean 'trials'"),
        ("trials: 3\nTrials: 4", "line 2: Trials: .*given twice"),
        ("scenes:\n  snrs:\n  - 0\n  - high", "line 4: scenes.snrs.1: .*got 'high'"),
        ("name: a\nscenes: missing.yaml", "line 2: scenes: can't read .*missing.yaml"),
    ],
)
def test_error_names_file_line_and_key(config_path, content, message):
    config_path.write_text(content)

    with pytest.raises(InputError, match=message):
        load_example(config_path)


def test_error_in_included_file_names_that_file(tmp_path, config_path):
    (tmp_path / "scenes.yaml").write_text("snrs: [0]\nsample_rate: high")
    config_path.write_text("scenes: scenes.yaml")

    with pytest.raises(InputError, match=r"scenes\.yaml, line 2: scenes\.sample_rate: "):
        load_example(config_path)


def test_format_version_accepts_earlier_formats():
    for version in (1, 2):
        load_config(ExampleConfig, {"format": version}, description="", format_version=2)

    with pytest.raises(InputError, match=r"has format 3, .* up to format 2"):
        load_config(ExampleConfig, {"format": 3}, description="", format_version=2)
