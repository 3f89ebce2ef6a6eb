"""Parsing, error messages and serialisation of measure configurations."""

import pickle
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from optenh import InputError
from optenh.config.yaml_io import dump_yaml, parse_yaml
from optenh.measures import MEASURES, parse_measure_config
from optenh.measures.config import (
    BuiltinMeasureConfig,
    CommandMeasureConfig,
    CompositeMeasureConfig,
    FunctionMeasureConfig,
    ModelMeasureConfig,
    deduplicate_measure_configs,
)

COMMAND = ["rate", "{signal}"]

BUILTIN_NAMES = st.sampled_from([*MEASURES, "SI-SDR", "PESQ nb"])
USER_NAMES = st.sampled_from(["my_mos", "My-Score2", "MSBG-mine"])
NUMBERS = st.floats(-100, 100)
DIRECTIONS = st.sampled_from(["higher", "Lower"])
SAMPLE_RATES = st.sampled_from([8_000, 48_000])
COMMON_SETTINGS = {"margin": st.floats(0.001, 10), "msbg": st.booleans()}
COMMAND_SETTINGS = COMMON_SETTINGS | {
    "direction": DIRECTIONS,
    "sample_rate": SAMPLE_RATES,
    "program": st.sampled_from(["tool", "./tool"]),
    "pattern": st.just(r"MOS: (\S+)"),
    "format": st.sampled_from(["wav", "RAW"]),
    "timeout": st.floats(0.1, 1000),
    "licence_status": st.integers(0, 255),
    "run_in": st.sampled_from(["temporary", "program"]),
}
MEASURE_SETTINGS = st.one_of(
    BUILTIN_NAMES | BUILTIN_NAMES.map("msbg_{}".format),
    st.fixed_dictionaries({"name": BUILTIN_NAMES}, optional=COMMON_SETTINGS),
    st.fixed_dictionaries(
        {"name": st.sampled_from(["P.563", "polqa", "anique"])}, optional=COMMAND_SETTINGS
    ),
    st.fixed_dictionaries(
        {"command": st.just(COMMAND)}, optional=COMMAND_SETTINGS | {"name": USER_NAMES}
    ),
    st.fixed_dictionaries(
        {"function": st.sampled_from(["mine.py:crest", "package.module:crest"])},
        optional=COMMON_SETTINGS
        | {
            "name": USER_NAMES,
            "direction": DIRECTIONS,
            "sample_rate": SAMPLE_RATES,
            "options": st.dictionaries(st.sampled_from(["scale", "bias"]), NUMBERS),
        },
    ),
    st.fixed_dictionaries(
        {"weights": st.dictionaries(BUILTIN_NAMES, NUMBERS, min_size=1, max_size=3)},
        optional=COMMON_SETTINGS | {"name": USER_NAMES, "offset": NUMBERS},
    ),
    st.fixed_dictionaries(
        {
            "model": st.just("model/model.safetensors"),
            "name": USER_NAMES,
            "takes": st.sampled_from(["mono", "ears", "audiogram"]),
        },
        optional=COMMON_SETTINGS | {"direction": DIRECTIONS},
    ),
)


@seed(0)
@settings(max_examples=100)
@given(MEASURE_SETTINGS)
def test_measure_config_round_trips_through_yaml(value):
    config = parse_measure_config(value)

    loaded = parse_yaml(dump_yaml(config.model_dump()), "study.yaml", Path("elsewhere"))

    assert parse_measure_config(loaded) == config
    assert parse_measure_config(loaded).model_dump() == config.model_dump()


@pytest.mark.parametrize(
    ("value", "expected_class", "expected_name"),
    [
        ("MSBG-STOI", BuiltinMeasureConfig, "msbg_stoi"),
        ({"name": "stoi", "command": None}, BuiltinMeasureConfig, "stoi"),
        ("P.563", CommandMeasureConfig, "p563"),
        ({"Command": COMMAND, "msbg": True}, CommandMeasureConfig, "msbg_rate"),
        ("mine.py:crest", FunctionMeasureConfig, "crest"),
        ({"weights": {"stoi": 1}}, CompositeMeasureConfig, "composite"),
        ({"model": "weights", "name": "mos", "takes": "mono"}, ModelMeasureConfig, "mos"),
    ],
)
def test_parse_selects_class_and_canonical_name(value, expected_class, expected_name):
    config = parse_measure_config(value)

    assert type(config) is expected_class
    assert config.name == expected_name


def test_path_that_resembles_measure_name_is_parsed_as_model():
    with pytest.raises(InputError, match="no trained model"):
        parse_measure_config("./stoi")


def test_dump_has_explicit_settings_in_stored_order():
    # The order is part of study.yaml's format.
    value = {"timeout": 5, "about": "notes", "command": COMMAND, "msbg": True, "margin": 0.2}

    assert list(parse_measure_config(value).model_dump().items()) == [
        ("name", "msbg_rate"),
        ("margin", 0.2),
        ("command", COMMAND),
        ("timeout", 5),
    ]
    assert parse_measure_config({"name": "STOI", "msbg": True}).model_dump() == "msbg_stoi"


@pytest.mark.parametrize(
    ("value", "pattern"),
    [
        ({"name": "stoi", "timeout": 3}, "timeout: a built-in measure has no such setting"),
        ({"comand": COMMAND}, "comand: unknown key 'comand'; did you mean 'command'"),
        ({"command": COMMAND, "timeout": 0}, "timeout: .*greater than 0"),
        ({"command": COMMAND, "pattern": "MOS"}, "pattern: 'MOS' has 0 groups"),
        ({"command": COMMAND, "name": "snr"}, "name: the name 'snr' is taken"),
        ({"weights": {"stio": 1}}, "weights: unknown measure 'stio'"),
        ({}, "expected a measure's name"),
    ],
)
def test_invalid_measure_config_error_starts_with_key(value, pattern):
    with pytest.raises(InputError, match=f"^{pattern}"):
        parse_measure_config(value)


def test_config_is_picklable_after_building_its_measure():
    config = parse_measure_config("msbg_stoi")
    assert config.measure.name == "msbg_stoi"

    assert pickle.loads(pickle.dumps(config)) == config


def test_deduplicate_prefers_config_with_settings():
    name_only = parse_measure_config("stoi")
    with_margin = parse_measure_config({"name": "stoi", "margin": 0.5})

    assert deduplicate_measure_configs([name_only, with_margin, name_only]) == [with_margin]


def test_deduplicate_rejects_conflicting_settings():
    configs = [parse_measure_config({"name": "stoi", "margin": margin}) for margin in (0.1, 0.5)]

    with pytest.raises(ValueError, match="two different measures are named stoi"):
        deduplicate_measure_configs(configs)


def test_plugin_name_is_not_taken_for_model_directory(tmp_path, monkeypatch):
    plugin = EntryPoint("segsnr", "optenh.measures.builtin.si_sdr:SI_SDR", "optenh.measures")
    monkeypatch.setattr(
        "optenh.measures.registry.entry_points", lambda group: EntryPoints([plugin])
    )
    monkeypatch.chdir(tmp_path)
    Path("segsnr").mkdir()

    assert isinstance(parse_measure_config("segsnr"), BuiltinMeasureConfig)
