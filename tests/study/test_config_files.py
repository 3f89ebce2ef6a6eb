"""Studies of a program with a configuration file."""

import json
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

import optenh
from optenh.config.yaml_io import dump_yaml
from optenh.enhancers import parse_enhancer_config
from optenh.evaluation.deployment import DeploymentBundle
from optenh.study.config import load_study_config
from optenh.study.config_files import write_tuned_configs
from optenh.study.tracking import StudyTracker
from tests.study.test_external_enhancers import BASE_STUDY, SIGNAL
from tests.support import FS, assert_input_error, run_cli, sample_splits

# A moving average, whose gain is in a second file. It needs no slow import.
PROGRAM_SOURCE = """
import array, itertools, json, pathlib, sys, wave
config_path = pathlib.Path(sys.argv[3])
config = json.loads(config_path.read_text())
gain = float((config_path.parent / config["gain_file"]).read_text())
taps = config["ns"]["taps"]
with wave.open(sys.argv[1]) as reader, wave.open(sys.argv[2], "w") as writer:
    sums = list(itertools.accumulate([0] * taps + list(array.array("h", reader.readframes(10**7)))))
    writer.setparams(reader.getparams())
    means = [int(gain * (b - a) / taps) for a, b in zip(sums, sums[taps:])]
    writer.writeframes(array.array("h", means))
"""
CONFIG = {
    "name": "ns",
    "gain_file": "tables/gain.txt",
    "ns": {"taps": 1, "amount": 1, "enabled": True, "table": [0.0, -9.5, -1.0], "mode": "a"},
    "compressor": {"ratio": 2.0},
    "level": 3,
}
COMMAND = [sys.executable, "-S", "ns.py", "{input}", "{output}", "{config}"]
ENHANCER = {"name": "ns", "command": COMMAND, "config": "ns.json"}
SEARCH = {"ns.taps": {"low": 1, "high": 5}}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory, with the program and its files."""
    directory = tmp_path / "project"
    (directory / "tables").mkdir(parents=True)
    (directory / "tables" / "gain.txt").write_text("0.5")
    (directory / "ns.py").write_text(PROGRAM_SOURCE)
    (directory / "ns.json").write_text(json.dumps(CONFIG))
    monkeypatch.chdir(directory)
    return directory


def load_study(search, enhancer=ENHANCER):
    return load_study_config(BASE_STUDY | {"enhancer": enhancer, "search": search})


@pytest.mark.parametrize(
    ("key", "entry", "default", "is_integer"),
    [
        ("ns.taps", {"low": 1, "high": 5}, 1, True),
        ("ns.taps", {"low": 1, "high": 64, "log": True}, 1, True),
        ("ns.taps", {"low": 1, "high": 5, "default": 3}, 3, True),
        ("ns.taps", {"low": 1.0, "high": 5}, 1.0, False),
        ("ns.amount", {"low": 0, "high": 1}, 1.0, False),
        ("ns.level", {"low": 0, "high": 5}, 3, True),
        ("level", {"low": 0, "high": 5}, 3, True),
        ("compressor.ratio", {"low": 1, "high": 5}, 2.0, False),
        ("ns.enabled", {}, True, False),
        ("ns.mode", {"choices": ["b", "a"]}, "a", False),
        ("ns.table", {"low": -20, "high": 0}, [0.0, -9.5, -1.0], False),
        ("ns.table.1", {"low": -20, "high": 0}, -9.5, False),
    ],
)
def test_default_and_type_are_read_from_the_file(project, key, entry, default, is_integer):
    study = load_study({key: entry})

    for config in (study, load_study_config(study.to_dict())):
        assert repr(config.get_search_space("ns").default_params) == repr({key: default})
        assert config.enhancers["ns"].parameters[key].is_integer == is_integer


def test_each_enhancer_of_a_study_gets_only_its_keys(project):
    other = ENHANCER | {"name": "other"}
    search = SEARCH | {"other.level": {"low": 0, "high": 5}, "se.gain_floor_db": -20}

    study = load_study(search, [ENHANCER, other, "se"])

    assert list(study.enhancers["ns"].parameters) == ["ns.taps"]
    assert list(study.enhancers["other"].parameters) == ["other.level"]


@pytest.mark.parametrize(
    ("search", "phrase"),
    [
        ({"ns.tabs": {"low": 1, "high": 5}}, "has no key 'ns.tabs'; did you mean 'ns.taps'?"),
        ({"ns.mode": {"low": 1, "high": 5}}, "has 'a', which is not a number"),
        ({"ns.table": {"low": -9, "high": 0, "size": 4}}, "size is 4"),
        pytest.param(SEARCH | {"gate.on": 1}, "has no key 'gate.on'", marks=pytest.mark.slow),
    ],
)
def test_invalid_key_exits_with_status_2(project, search, phrase):
    study = BASE_STUDY | {"enhancer": ENHANCER, "search": search}
    (project / "study.yaml").write_text(dump_yaml(study))

    assert_input_error(run_cli("run", "study.yaml", "--workers", 1), "ns.json", phrase)


def test_malformed_constraint_exits_with_status_2(project):
    study = BASE_STUDY | {"enhancer": ENHANCER, "search": SEARCH, "constraints": ["ns.taps <"]}
    (project / "study.yaml").write_text(dump_yaml(study))

    assert_input_error(run_cli("run", "study.yaml"), "constraints", "'ns.taps <'")
    assert not (project / "runs").exists()


def test_constraint_can_name_a_key_with_a_fixed_value(project):
    study = BASE_STUDY | {"enhancer": ENHANCER, "search": SEARCH | {"level": 3}}

    load_study_config(study | {"constraints": ["ns.taps < level"]})
    with pytest.raises(optenh.InputError, match="unsatisfiable"):
        load_study_config(study | {"constraints": ["ns.taps > level + 2"]})


def test_tuned_copy_never_replaces_the_original_or_a_result_file(project):
    (project / "result.json").write_text('{"level": 1}')
    chain = [ENHANCER, {"name": "post", "command": COMMAND, "config": "result.json"}]
    enhancer = parse_enhancer_config({"chain": chain})

    write_tuned_configs(project, enhancer, {"ns.level": 4, "post.level": 5})

    paths = [project / "ns.tuned" / "ns.json", project / "post.tuned" / "result.json"]
    assert [json.loads(path.read_text())["level"] for path in paths] == [4, 5]
    assert json.loads((project / "ns.json").read_text()) == CONFIG


def test_deployment_bundle_has_the_file_and_those_that_it_names(project, tmp_path):
    bundle = DeploymentBundle.from_config(load_study(SEARCH).create_evaluation_config())
    project.rename(tmp_path / "moved")

    enhancer = bundle.extract_files(tmp_path / "remote").enhancers["ns"].config

    output = optenh.enhance(SIGNAL, FS, enhancer, params={"ns.taps": 1})
    np.testing.assert_allclose(output, SIGNAL / 2, atol=2**-13)


@pytest.mark.slow
def test_study_exports_a_tuned_copy_and_survives_a_move_but_not_a_change(project, tmp_path):
    # The default of 12 taps removes most of the speech band, so fewer taps are better.
    original = CONFIG | {"ns": CONFIG["ns"] | {"taps": 12}}
    (project / "ns.json").write_text(json.dumps(original))
    scenes = BASE_STUDY["scenes"] | {"conditions": {"t60": 0.1, "distance": 0.3, "snr": 30}}
    search = {"ns.taps": {"choices": [1, 12]}}
    study = BASE_STUDY | {"enhancer": ENHANCER, "search": search, "scenes": scenes, "trials": 4}
    (project / "study.yaml").write_text(dump_yaml(study))

    result = optenh.run("study.yaml", debug=True)

    assert result.params == {"ns.taps": 1}
    assert (result.folder / "ns.json").read_text() == json.dumps(CONFIG)
    assert (project / "ns.json").read_text() == json.dumps(original)

    client = Mock()
    tracker = StudyTracker(client, result.study, "id", sample_splits())
    tracker.log_summary(result.study_summary, result.folder)
    _, artifacts = client.log_summary.call_args.args
    assert result.folder / "ns.json" in artifacts

    moved = project.rename(tmp_path / "moved")
    soundfile.write(moved / "input.wav", SIGNAL, FS)
    run_cli("enhance", "runs/study", "input.wav", "-o", "output.wav", cwd=moved)
    np.testing.assert_allclose(soundfile.read(moved / "output.wav")[0], SIGNAL / 2, atol=2**-13)

    (moved / "ns.json").write_text(json.dumps(original | {"level": 4}))
    process = run_cli("run", "study.yaml", "--debug", cwd=moved)
    assert process.returncode == 2
    assert "the checksum of code.ns changed" in process.stderr

    (moved / "ns.json").unlink()
    assert optenh.load(moved / "runs" / "study").params == result.params
