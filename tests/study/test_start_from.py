"""The defaults that `start_from` takes from an earlier result."""

import shutil

import pytest

import optenh
from optenh.config.yaml_io import dump_yaml, read_yaml
from optenh.enhancers import build_enhancer
from optenh.enhancers.defaults import FORMER_DEFAULTS
from optenh.study.config import load_study_config
from tests.study.support import TINY_STUDY
from tests.support import ROOT

SOURCE = ROOT / "tests" / "data" / "format-1"
STORED_PARAMS = read_yaml(SOURCE / "best.yaml")["params"]
# The parameters that format 1 lacks are turned off.
SOURCE_PARAMS = {name: FORMER_DEFAULTS[name] for name in build_enhancer("se").parameters}
SOURCE_PARAMS |= STORED_PARAMS


def load_space(enhancer="se", start_from=SOURCE, **changes):
    content = {"enhancer": enhancer, "objective": "stoi", "start_from": start_from} | changes
    study = load_study_config(content)
    return study.get_search_space(study.enhancer[0].name)


def write_preset(path, params):
    path.write_text(dump_yaml({"enhancer": "deleted.py:gate", "params": params}))
    return path


@pytest.mark.parametrize("source", [SOURCE, str(SOURCE / "best.yaml")])
@pytest.mark.parametrize("search_others", [True, False])
def test_exported_params_become_the_defaults(source, search_others):
    space = load_space(start_from=source, search={"se.mu": {}}, search_others=search_others)

    assert space.default_params == SOURCE_PARAMS


def test_searched_ranges_are_unchanged():
    ranges = [
        {name: (p.low, p.high) for name, p in space.searched_parameters.items()}
        for space in (load_space(), load_space(start_from=None))
    ]

    assert ranges[0] == ranges[1]


def test_source_replaces_a_default_but_not_a_fixed_value():
    search = {
        "SE.Noise-Weight": {"default": 3},
        "se.gain_floor_db": -9,
        "se.lookahead": {"low": 0, "high": 0.2},
    }

    params = load_space(search=search).default_params

    assert params == SOURCE_PARAMS | {"se.gain_floor_db": -9}


def test_former_defaults_keep_a_default_under_search():
    space = load_space(start_from="former-defaults", search={"se.noise_weight": {"default": 3}})

    assert space.default_params["se.noise_weight"] == 3
    assert space.default_params["se.mu"] == FORMER_DEFAULTS["se.mu"]


def test_source_replaces_the_defaults_in_the_earlier_file_of_an_external_stage(tmp_path):
    params = {"attack_ms": 30.0, "gain_db": [-1.0, -20.0, -3.0]}
    search = {
        "attack_ms": {"low": 1, "high": 50, "default": 5},
        "gain_db": {"low": -25, "high": 0, "default": -10, "size": 3},
    }
    source = write_preset(tmp_path / "earlier.yaml", params)

    space = load_space({"class": "ns.py:Suppressor"}, source, search=search)

    assert space.default_params == params


def test_other_stages_keep_their_defaults_and_absent_parameters_are_ignored():
    declared = load_space("mvdr+se", start_from=None, causal=True).default_params

    params = load_space("mvdr+se", causal=True).default_params

    assert "se.lookahead" not in params
    se_params = FORMER_DEFAULTS | STORED_PARAMS
    assert params == {
        name: se_params[name] if name.startswith("se.") else value
        for name, value in declared.items()
    }


@pytest.mark.parametrize("key", ["amount", "gate.amount"])
def test_external_parameters_get_defaults_and_unlisted_ones_are_fixed(tmp_path, key):
    source = write_preset(tmp_path / "earlier.yaml", {"amount": 0.3, "mode": "hard", "taps": 3})
    search = {key: {"low": 0, "high": 1}, "taps": 5}

    space = load_space("mine.py:gate", source, search=search)

    assert space.default_params == {key: 0.3, "taps": 5, "mode": "hard"}
    assert list(space.searched_parameters) == [key]


def test_start_from_replaces_the_defaults_of_a_saved_study():
    study = load_study_config(SOURCE / "study.yaml", [f"start_from={SOURCE}"])

    assert study.get_search_space("se").default_params == SOURCE_PARAMS


@pytest.mark.parametrize(
    ("enhancer", "source", "message"),
    [
        ("se", SOURCE / "missing", "start_from: .*does not exist"),
        ("se", SOURCE / "study.yaml", "start_from: .*has no params"),
        ("se", SOURCE.parent, "start_from: .*not a study directory"),
        ("wpe", SOURCE, "start_from: no parameter .* belongs to wpe"),
    ],
)
def test_unusable_source_is_rejected(enhancer, source, message):
    with pytest.raises(optenh.InputError, match=message):
        load_space(enhancer, source)


def test_invalid_source_value_is_rejected_unless_it_is_overridden(tmp_path):
    source = write_preset(tmp_path / "earlier.yaml", {"se.mu": 99})

    with pytest.raises(optenh.InputError, match=r"start_from: se\.mu must be"):
        load_space(start_from=source)
    assert load_space(start_from=source, search={"se.mu": 1}).default_params["se.mu"] == 1


@pytest.mark.slow
def test_study_is_extended_after_its_source_is_deleted(tmp_path):
    shutil.copytree(SOURCE, tmp_path / "earlier")
    changes = {"start_from": "earlier", "search": {"se.mu": {}}, "trials": 2}
    (tmp_path / "next.yaml").write_text(dump_yaml(TINY_STUDY | changes))
    first = optenh.run(tmp_path / "next.yaml", tmp_path, debug=True)
    shutil.rmtree(tmp_path / "earlier")

    result = optenh.run(first.folder, overrides=["trials=3"], debug=True)

    assert result.get_trial_records()[0].params == SOURCE_PARAMS
    assert read_yaml(result.folder / "study.yaml")["provenance"]["start_from"] == "earlier"
