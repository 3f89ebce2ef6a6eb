"""Vectors and constraints in whole studies."""

import json

import numpy as np
import pandas
import pytest
from scipy.signal import istft, stft

import optenh
from optenh.config.yaml_io import read_yaml
from optenh.study.config import load_study_config
from tests.study.support import TINY_STUDY
from tests.support import FS, load_speech, search_mlflow_runs

pytestmark = pytest.mark.slow

BIN_COUNT = 257
JAGGED_DEFAULT = [-30.0 * (index % 2) + index / 100 for index in range(BIN_COUNT)]
STUDY = TINY_STUDY | {
    "enhancer": f"{__file__}:apply_gains",
    "trials": 12,
    "search": {
        "gain_db": {"low": -6, "high": 0, "default": JAGGED_DEFAULT},
        "attack_ms": {"low": 0, "high": 100, "default": 10, "step": 10},
        "release_ms": {"low": 0, "high": 50, "default": 20, "step": 10},
    },
    "constraints": ["attack_ms < release_ms", "gain_db[100] < gain_db[0] + 2"],
}


def apply_gains(signal, fs, gain_db, attack_ms, release_ms):
    assert type(gain_db) is list
    assert attack_ms < release_ms
    assert gain_db[100] < gain_db[0] + 2
    spectrogram = stft(signal, nperseg=512)[2] * 10 ** (np.array(gain_db)[:, None] / 20)
    gain_db.clear()  # This must not reach the records.
    return istft(spectrogram)[1][: len(signal)]


@pytest.mark.parametrize("sampler", ["cmaes", "nsga2", "qmc", "random"])
def test_no_trial_violates_a_constraint(tmp_path, sampler):
    result = optenh.run(STUDY | {"sampler": sampler}, tmp_path, debug=True)

    assert len(result.trials) == 12
    assert "failed" not in set(result.trials.state)


def test_vector_is_the_same_in_all_outputs_and_survives_resume_and_start_from(tmp_path):
    optenh.run(STUDY | {"trials": 5}, tmp_path / "resumed", debug=True)
    resumed = optenh.run(tmp_path / "resumed" / "tiny", overrides=["trials=12"], debug=True)
    result = optenh.run(STUDY | {"tracking": {}}, tmp_path, debug=True)

    vectors = [trial.params["gain_db"] for trial in result.get_trial_records()]
    exported = vectors[result.summary["exported_trial"]]
    assert result.verdict == "tuned"
    assert "failed" not in set(result.trials.state)
    assert vectors[0] == JAGGED_DEFAULT
    assert list(resumed.trials.gain_db) == vectors
    assert list(pandas.read_csv(result.folder / "trials.csv").gain_db.map(json.loads)) == vectors
    assert read_yaml(result.folder / "best.yaml")["params"]["gain_db"] == exported
    (logged,) = (
        run.data.params
        for run in search_mlflow_runs(tmp_path, "tiny")
        if run.info.run_name == "summary"
    )
    assert json.loads(logged["gain_db.0-189"]) + json.loads(logged["gain_db.190-256"]) == exported
    next_study = load_study_config(result.folder / "study.yaml", [f"start_from={result.folder}"])
    assert next_study.get_search_space("apply_gains").default_params["gain_db"] == exported
    assert result.enhance(load_speech(), FS).shape == load_speech().shape
    assert len(result.optuna_study().trials) == 12
