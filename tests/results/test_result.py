"""Loading a finished study."""

import json
import shutil

import pytest

import optenh
from optenh.enhancers import build_enhancer
from optenh.enhancers.defaults import FORMER_DEFAULTS
from tests.support import ROOT


@pytest.fixture
def study_directory(tmp_path):
    return shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "saved")


def test_summary_is_the_content_of_the_result_file(study_directory):
    expected = json.loads((study_directory / "result.json").read_text())

    result = optenh.load(study_directory)

    assert result.summary == expected
    # The typed model also has the parameters that format 1 lacks, at their neutral values.
    params = {name: FORMER_DEFAULTS[name] for name in build_enhancer("se").parameters}
    params |= expected["params"]
    assert result.study_summary.to_dict() == expected | {"exported_trial": 1, "params": params}


def test_load_of_the_output_directory_suggests_the_study_directory(study_directory):
    with pytest.raises(optenh.InputError, match=r"did you mean .*saved"):
        optenh.load(study_directory.parent)


def test_load_rejects_unfinished_study(study_directory):
    (study_directory / "result.json").unlink()

    with pytest.raises(optenh.InputError, match="not finished"):
        optenh.load(study_directory)


@pytest.mark.parametrize("content", ['{"name": "sm', '{"name": "small"}'])
def test_load_rejects_damaged_result_file(study_directory, content):
    (study_directory / "result.json").write_text(content)

    with pytest.raises(optenh.InputError, match=r"result\.json is damaged"):
        optenh.load(study_directory)


def test_optuna_study_has_the_same_best_trial(completed_study):
    study = completed_study.optuna_study()

    assert len(study.trials) == 24
    assert study.best_params.items() <= completed_study.params.items()
