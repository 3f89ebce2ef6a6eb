from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Discriminator, Tag

from optenh.config.base import ConfigModel
from optenh.config.yaml_io import dump_yaml, parse_yaml, validate_config
from optenh.errors import InputError


class CommandConfig(ConfigModel):
    command: list[str]


class FunctionConfig(ConfigModel):
    function: str


def select_union_tag(value):
    return "CommandConfig" if "command" in value else "FunctionConfig"


type CallableConfig = Annotated[
    Annotated[CommandConfig, Tag("CommandConfig")]
    | Annotated[FunctionConfig, Tag("FunctionConfig")],
    Discriminator(select_union_tag),
]


class ObjectivesConfig(ConfigModel):
    objectives: list[CallableConfig]


def parse_document(content):
    return parse_yaml(content, "study.yaml, line {}", Path())


def test_validate_config_selects_union_member():
    config = validate_config(CallableConfig, {"command": ["rate"]})

    assert config == CommandConfig(command=["rate"])


def test_validate_config_omits_union_tag_from_key_path():
    data = parse_document("objectives:\n- function: a:b\n- command: 3")

    with pytest.raises(InputError, match=r"^study\.yaml, line 3: objectives\.1\.command: .*got 3"):
        validate_config(ObjectivesConfig, data)


def test_validate_config_uses_origin_for_value_without_source_location():
    with pytest.raises(InputError, match=r"^the study: function: this key is required"):
        validate_config(CallableConfig, {}, "the study")


def test_parse_yaml_keeps_dates_as_strings():
    assert parse_document("name: 2024-01-31") == {"name": "2024-01-31"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\na: 2", "line 2: .*duplicate key"),
        ("a:\n\tb: 1", "line 2: .*tab"),
        ("name: Zürich".encode("cp1252"), "UTF-8"),
        ("a: &a [*a]", "levels deep"),
    ],
)
def test_parse_yaml_rejects_invalid_document(content, message):
    with pytest.raises(InputError, match=message):
        parse_document(content)


def test_dump_yaml_round_trips_with_key_order():
    data = {"trials": 3, "name": "1.0", "scenes": {"snrs": [0, 2.5], "speech": "x" * 90}}

    assert list(parse_document(dump_yaml(data)).items()) == list(data.items())
