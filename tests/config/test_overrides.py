"""The values of `--set`, and credentials in its error messages."""

import traceback

import pytest

import optenh
from optenh import InputError
from optenh.study.config import load_study_config

STUDY = {"enhancer": "se", "objective": "stoi"}
PASSWORD = "Zq7secret"


@pytest.mark.parametrize(
    "template",
    [
        "tracking.url=http://bob:{}@host:5000",
        "traking=http://bob:{}@host",
        "tracking.password={}",
        "tracking.uri:http://bob:{}@host",
        "http://bob:{}@host?a=1",
        "tracking.uri.0=http://bob:{}@host",
        "tracking=[http://b:{}@a-host-name-that-is-long-enough-to-be-abbreviated]",
        "tracking={{uri:http://bob:{}@host}}",
        "tracking={{uri: http://bob:{}@host",
        "trials=http://host?token={}",
        "name=bob:{}@host",
        "objective=http://bob:{}@host",
    ],
)
def test_error_does_not_contain_the_password(template):
    override = template.format(PASSWORD)

    with pytest.raises(InputError, match="--set") as error_info:
        load_study_config(STUDY, [override])

    assert PASSWORD[:3].lower() not in "".join(traceback.format_exception(error_info.value)).lower()


@pytest.mark.parametrize(
    "template",
    [
        "scenes: {{speech: 'https://bob:{}@host/speech'}}",
        "scenes: {{noise: 'https://host/noise?token={}'}}",
        "scenes: {{responses: 'sftp://bob:{}@host/rooms'}}",
        "scenes: {{recordings: 'https://bob:{}@host/list.csv'}}",
        "scenes: https://bob:{}@host/scenes.yaml",
        "start_from: https://bob:{}@host/runs/old",
        "listeners: https://bob:{}@host/audiogram.csv",
        "guards: https://bob:{}@host/mine.py:score",
        "trials: https://b:{}@a-host-name-that-is-long-enough-to-be-abbreviated",
    ],
)
def test_error_for_a_url_in_a_study_file_does_not_contain_the_password(template, tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text(f"enhancer: se\nobjective: stoi\n{template.format(PASSWORD)}")

    with pytest.raises(InputError) as error_info:
        optenh.run(path, tmp_path)

    assert PASSWORD[:3].lower() not in str(error_info.value).lower()


def test_error_for_a_mistyped_key_suggests_the_key():
    with pytest.raises(InputError, match=r"--set tracking\.url: .*did you mean 'uri'"):
        load_study_config(STUDY, [f"tracking.url=http://bob:{PASSWORD}@host"])


def test_valid_uri_keeps_its_credentials():
    uri = "http://bob:a#b@host?token=c"

    assert load_study_config(STUDY, [f"tracking.uri={uri}"]).tracking.uri == uri


@pytest.mark.parametrize("name", ["a #2", "#2", "007", "1.10", "true", "&a", "[draft] b"])
def test_name_is_kept_as_written(name):
    assert load_study_config(STUDY, [f"name={name}"]).name == name


def test_quoted_name_is_unquoted():
    assert load_study_config(STUDY, ['name="a #2"']).name == "a #2"


def test_hash_is_kept_in_paths_and_nested_values(tmp_path):
    overrides = [
        f"scenes.speech={tmp_path}/take #2",
        "scenes.conditions=[{name: room #1, t60: 0.3, distance: 1}]",
    ]

    scenes = load_study_config(STUDY, overrides).scenes

    assert scenes.speech == str(tmp_path / "take #2")
    assert scenes.conditions[0].name == "room #1"
