"""Parsing and serialising enhancer configurations."""

from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import optenh
from optenh.config import yaml_io
from optenh.enhancers import BUILTIN_STAGE_NAMES, parse_enhancer_config

COMMAND = ["denoise", "{input}", "{output}"]
EXTERNAL_OPTIONS = {
    "channels": st.sampled_from(["first", "ALL"]),
    "sample_rate": st.sampled_from([None, 8_000, 48_000]),
    "format": st.sampled_from(["pcm_16", "PCM-24", "float"]),
}
OPTIONAL_NAME = {"name": st.sampled_from(["", "custom", "Custom-2", 7])}
EXTERNAL_STAGES = st.one_of(
    st.sampled_from(["filters.py:smooth", "package.module:Class.method", "acme"]),
    st.fixed_dictionaries({"name": st.just("acme")}, optional=EXTERNAL_OPTIONS),
    st.fixed_dictionaries(
        {"function": st.just("filters.py:smooth")}, optional=EXTERNAL_OPTIONS | OPTIONAL_NAME
    ),
    st.fixed_dictionaries(
        {"class": st.just("filters.py:Smoother")},
        optional=OPTIONAL_NAME | {"block_ms": st.just(2.5), "dtype": st.just("Int16")},
    ),
    st.just({"command": [*COMMAND, "{config}"], "config": "denoise.yaml"}),
    st.fixed_dictionaries({"command": st.just(COMMAND)}, optional=EXTERNAL_OPTIONS | OPTIONAL_NAME),
)


@st.composite
def generate_builtin_chains(draw):
    """Draw a valid list of built-in stage names, in either letter case."""
    selected = draw(st.sets(st.sampled_from(BUILTIN_STAGE_NAMES), min_size=1))
    names = [name for name in BUILTIN_STAGE_NAMES if name in selected]
    return [draw(st.sampled_from([name, name.upper()])) for name in names]


@st.composite
def generate_chain_mappings(draw):
    """Draw a valid `chain` mapping, which may be named, nested, or have an external stage."""
    stages = draw(generate_builtin_chains())
    if draw(st.booleans()):
        stages.insert(draw(st.integers(0, len(stages) - 1)), draw(EXTERNAL_STAGES))
    if nested_count := draw(st.integers(0, len(stages))):
        stages[:nested_count] = [{"chain": stages[:nested_count]}]
    return draw(st.fixed_dictionaries({"chain": st.just(stages)}, optional=OPTIONAL_NAME))


@pytest.fixture(autouse=True, scope="module")
def acme_entry_point():
    installed = EntryPoints([EntryPoint("acme", "acme_audio:halve", "optenh.enhancers")])
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("optenh.enhancers.config.python.entry_points", lambda group: installed)
        yield


@seed(0)
@settings(max_examples=150)
@given(
    st.one_of(generate_builtin_chains().map("+".join), EXTERNAL_STAGES, generate_chain_mappings())
)
def test_config_round_trips_through_yaml(value):
    config = parse_enhancer_config(value)

    text = yaml_io.dump_yaml(config.model_dump())

    assert parse_enhancer_config(yaml_io.parse_yaml(text, "line {}", Path())) == config


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("MVDR + SE", "mvdr+se"),
        ({"name": "mvdr+se"}, "mvdr+se"),
        ({"name": "WPE + se", "function": None}, "wpe+se"),
        ({"chain": ["wpe+mvdr", "se"]}, "wpe+mvdr+se"),
        ({"chain": ["mvdr", "se"], "name": "both"}, {"name": "both", "chain": ["mvdr", "se"]}),
        ("acme", {"name": "acme"}),
        ({"command": COMMAND}, {"name": "denoise", "command": COMMAND}),
        (
            {"format": "FLOAT", "channels": "first", "function": "module:f"},
            {"name": "f", "function": "module:f", "channels": "first", "format": "float"},
        ),
        (
            {"chain": ["mvdr", "module:f"]},
            {"name": "mvdr+f", "chain": ["mvdr", {"name": "f", "function": "module:f"}]},
        ),
    ],
)
def test_model_dump_matches_stored_format(value, expected):
    # Comparing the representations also checks the order of the keys.
    assert repr(parse_enhancer_config(value).model_dump()) == repr(expected)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("mvrd", "^unknown enhancer 'mvrd'; did you mean 'mvdr'"),
        (3, "^expected an enhancer's name .* got 3$"),
        ({"fuction": "module:f"}, "^fuction: .*did you mean 'function'"),
        ({"function": "module:f", "command": COMMAND}, "^expected .* got function and command$"),
        ({"name": "se", "channels": "all"}, "^channels: .*only to a function or a command"),
        ({"function": "module:se"}, "^name: 'se' is a built-in stage"),
        ({"function": "module:f", "name": "a b"}, "^name: invalid name 'a b'"),
        ({"class": "ns.py"}, "^class: expected file.py:Class or module:Class"),
        ({"class": "a:C", "block_ms": 0}, "^block_ms.*greater than 0"),
        ({"class": "a:C", "block_ms": 1, "block_size": 16}, "^block_size: block_ms is set too"),
        ({"function": "a:f", "block_ms": 10}, "^block_ms: .*only to a class"),
        ({"command": COMMAND, "config": "a.json"}, "^config: no argument of command has {config}"),
        ({"chain": ["a:f", "b:f"]}, "^two stages are named 'f'"),
        ({"chain": ["compressor", "a:f"]}, "^the compressor must be the last stage"),
        ({"chain": ["se", {"function": "a:f", "sample_rate": 1}]}, r"^chain\.1\.sample_rate: "),
    ],
)
def test_parse_error_names_key_and_value_without_class_names(value, message):
    with pytest.raises(optenh.InputError, match=message):
        parse_enhancer_config(value)


def test_format_of_function_logs_warning(caplog):
    parse_enhancer_config({"command": COMMAND, "format": "float"})
    assert not caplog.records

    parse_enhancer_config({"function": "module:takes_no_format", "format": "pcm_24"})

    assert "format applies only to a command" in caplog.text
