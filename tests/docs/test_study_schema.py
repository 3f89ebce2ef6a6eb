"""The JSON Schema of study files agrees with the loader."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from optenh import InputError
from optenh.cli.schema import SCHEMA_PATH
from optenh.config import yaml_io
from optenh.study.config import load_study_config
from tests.docs.support import MINIMAL_STUDY, list_code_blocks, parametrize_pages, parse_yaml_block
from tests.support import ROOT, run_cli

SCHEMA = json.loads(SCHEMA_PATH.read_text())
VALIDATOR = Draft7Validator(SCHEMA)
STUDY_PATHS = sorted([*ROOT.glob("studies/*.yaml"), *ROOT.glob("tests/data/format-*/study.yaml")])
COMMAND = "command: [ns, '{input}', '{output}', 3]"
VALID_CHANGES = [
    "enhancer: se, mvdr+se",
    "enhancer: [se, {name: mvdr+se}]",
    "enhancer: {chain: [se, 'mine.py:denoise']}",
    "enhancer: {chain: [se, {function: 'mine.py:denoise', channels: ALL, sample_rate: 48000}]}",
    "enhancer: {chain: [se, {class: 'ns.py:Suppressor', block-ms: 10, dtype: int16}]}",
    f"enhancer: {{chain: [se, {{{COMMAND}, format: pcm-24}}]}}",
    f"enhancer: {{chain: [mvdr, {{chain: [{{{COMMAND}}}]}}]}}",
    "objective: stoi, pesq",
    "objective: [{name: pesq, margin: 0.2}, {name: sum, weights: {stoi: 1}}]",
    "objective: {name: wer, language: de}",
    "objective: configs/objectives/listener_quality.yaml",
    "{guards: none, report: auto}",
    "{Trials: 3, time-limit: 1h30m, IN_FLIGHT: 2}",
    "{time_limit: 90, name: 2024, causal: yes, sampler: CMAES}",
    "{seed: , scenes: , look: , search: }",
    "search: {se.gain_floor_db: -10, se.noise_weight: {low: 1, high: 2, log: true}}",
    "constraints: se.noise_weight < 3",
    "tracking: none",
    "tracking: {uri: none, experiment: 7}",
    "listeners: moderate",
    "listeners: [mild, {frequencies: [250, 8000], left: [10, 40], right: [10, 40]}]",
    "listeners: {frequencies: [250, 8000], left: [10, 40], right: [10, 40]}",
    "listeners: {audiograms: mild, combine: Worst}",
    "ratings: ratings.csv",
    "ratings: {file: [a.csv, b.csv], columns: {Listener: who}, exclude: noisy}",
    "scenes: configs/scenes/hard-rooms.yaml",
    "scenes: {array: kinect, noise: speech-shaped, room: {length: 6, width: [4, 5]}}",
    "scenes: {array: {shape: kinect}, conditions: {t60: [0.3, 0.5], distance: 1}}",
    "{enhancer: se, scenes: {responses: rooms/}}",
    "{enhancer: se, scenes: {responses: {path: rooms/, room: '(.*)/'}}}",
]
INVALID_CHANGES = [
    "enhancer:",
    "trails: 3",
    "trials: 0",
    "trials: many",
    "Trials: 0",
    "causal: maybe",
    "sampler: annealing",
    "time_limit: soon",
    "look: {width: 40}",
    "enhancer: {chain: [se, {function: 'mine.py:denoise', block_ms: 10}]}",
    "enhancer: {chain: [mvdr, {class: 'ns.py:Suppressor', dtype: int8}]}",
    "objective: {name: pesq, margin: -1}",
    "search: {se.gain_floor_db: [-20, -10]}",
    "search: {se.gain_floor_db: {min: -20, max: -10}}",
    "listeners: {audiograms: mild, combine: median}",
    "scenes: {array: {microphones: 4}}",
    "scenes: {conditions: [{t60: 500, distance: 1}]}",
    "scenes: {conditions: [{t60: [0.2, 0.4, 0.6], distance: 1}]}",
]


def create_study(changes):
    return MINIMAL_STUDY | yaml_io.parse_yaml(changes, "the test", Path())


def test_schema_command_prints_valid_schema():
    Draft7Validator.check_schema(SCHEMA)

    assert json.loads(run_cli("schema").stdout) == SCHEMA


def test_starter_study_refers_to_schema_and_satisfies_it(tmp_path):
    run_cli("init", cwd=tmp_path)

    first_line = (tmp_path / "study.yaml").read_text().splitlines()[0]
    assert Path.from_uri(first_line.removeprefix("# yaml-language-server: $schema=")) == SCHEMA_PATH
    VALIDATOR.validate(yaml_io.read_yaml(tmp_path / "study.yaml"))


@pytest.mark.parametrize("path", STUDY_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_schema_accepts_shipped_and_saved_studies(path):
    VALIDATOR.validate(yaml_io.read_yaml(path))


@parametrize_pages
def test_schema_accepts_studies_in_the_manual(page):
    blocks = [block for block in list_code_blocks(page) if block.language == "yaml"]

    for kind, content in map(parse_yaml_block, blocks):
        if kind == "study":
            VALIDATOR.validate(content)


@pytest.mark.parametrize("changes", VALID_CHANGES)
def test_schema_and_loader_accept_shorthand(changes):
    load_study_config(create_study(changes))

    VALIDATOR.validate(create_study(changes))


@pytest.mark.parametrize("changes", INVALID_CHANGES)
def test_schema_and_loader_reject_invalid_study(changes):
    with pytest.raises(InputError):
        load_study_config(create_study(changes))

    assert not VALIDATOR.is_valid(create_study(changes))


def test_schema_requires_objective():
    assert not VALIDATOR.is_valid({"enhancer": "se"})
