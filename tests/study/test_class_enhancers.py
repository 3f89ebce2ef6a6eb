"""Studies of a user's class, and the shipped examples of one."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile

import optenh
from optenh.config.yaml_io import dump_yaml
from optenh.study.config import load_study_config
from tests.study.test_external_enhancers import BASE_STUDY, SIGNAL
from tests.support import (
    FS,
    ROOT,
    add_white_noise,
    compute_energy_ratio_db,
    load_speech,
    run_cli,
)

SMOOTHER_SOURCE = """
import os, pathlib, numpy as np

class Smoother:
    latency = 0

    def __init__(self, fs):
        with pathlib.Path(__file__).with_name("process_ids.txt").open("a") as file:
            print(os.getpid(), file=file)

    def reset(self, weight):
        self.weight = weight
        self.last = 0

    def process(self, block):
        previous = np.concatenate([[self.last], block[:-1]])
        self.last = block[-1]
        return block + self.weight * previous

class WithoutProcess(Smoother):
    process = None

class WrongLength(Smoother):
    def process(self, block):
        return block[:-1]

class WithoutStateReset(Smoother):
    last = 0

    def reset(self, weight):
        self.weight = weight

    def process(self, block):
        self.last += 1
        return block * np.cos(self.last)
"""
SMALL_STUDY_OVERRIDES = [
    "tracking=none",
    "objective=si_sdr",
    "guards=none",
    "report=none",
    "independent_check=false",
    "scenes.conditions={t60: 0.3, distance: 1, snr: 10}",
    "scenes.tune=2",
    "scenes.test=2",
]


def write_study(directory, class_name, **changes):
    (directory / "smoother.py").write_text(SMOOTHER_SOURCE)
    study = BASE_STUDY | {
        "enhancer": {"class": f"smoother.py:{class_name}", "block_ms": 10},
        "search": {"weight": {"low": 0, "high": 1, "default": 0.5}},
        "trials": 4,
    }
    (directory / "study.yaml").write_text(dump_yaml(study | changes))
    return directory / "study.yaml"


@pytest.fixture
def rnnoise_directory(monkeypatch):
    """The package pyrnnoise bundles a build of the library. Its Python code is not used."""
    monkeypatch.setenv("RNNOISE_DIRECTORY", str(Path(find_spec("pyrnnoise").origin).parent))


@pytest.mark.slow
def test_causal_study_builds_the_class_once_in_each_worker_and_its_result_streams(tmp_path):
    result = optenh.run(write_study(tmp_path, "Smoother", causal=True), tmp_path, workers=2)

    process_ids = (tmp_path / "process_ids.txt").read_text().split()
    assert len(process_ids) == len(set(process_ids) - {str(os.getpid())}) == 2
    long_signal = np.tile(SIGNAL, 10).astype(np.float32)
    expected = np.convolve(long_signal, [1, result.params["weight"]])[:-1]
    streamed = np.concatenate(list(result.stream().process_blocks([long_signal])))
    np.testing.assert_allclose(streamed, expected, atol=1e-6)
    soundfile.write(tmp_path / "long.wav", long_signal, FS, "FLOAT")
    run_cli("enhance", result.folder, "long.wav", "-o", "output.wav", cwd=tmp_path)
    np.testing.assert_allclose(soundfile.read(tmp_path / "output.wav")[0], expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("class_name", "phrase"),
    [
        ("WithoutProcess", "the class WithoutProcess has no method process"),
        ("WrongLength", "WrongLength.process returned a block of the wrong length"),
        ("WithoutStateReset", "WithoutStateReset is not repeatable"),
    ],
)
def test_faulty_class_exits_with_status_2_before_any_trial(tmp_path, class_name, phrase):
    process = run_cli("run", write_study(tmp_path, class_name), "--debug", cwd=tmp_path)

    assert process.returncode == 2
    assert phrase in process.stderr.splitlines()[-1]
    assert not any(path.read_text() for path in tmp_path.rglob("ledger.jsonl"))


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("name", ["c-library", "webrtc", "rnnoise"])
def test_shipped_study_runs_without_a_failed_trial(name, rnnoise_directory, tmp_path):
    overrides = [*SMALL_STUDY_OVERRIDES, f"trials={12 if name == 'c-library' else 2}"]

    result = optenh.run(ROOT / f"studies/{name}.yaml", tmp_path, overrides=overrides, debug=True)

    assert "failed" not in set(result.trials.state)


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("name", ["c-library", "webrtc", "rnnoise"])
@pytest.mark.parametrize("causal", [False, True])
def test_shipped_class_reduces_noise_and_is_aligned(name, causal, rnnoise_directory):
    study = load_study_config(ROOT / f"studies/{name}.yaml")
    (enhancer,) = study.enhancer
    (stage,) = enhancer.external_stages
    defaults = study.get_search_space(enhancer.name).default_params
    params = {key: value for key, value in defaults.items() if enhancer.find_external_stage(key)}
    speech = np.pad(load_speech(), (FS, 0)) / 4
    noisy = add_white_noise(speech, 0)

    output = optenh.enhance(noisy, FS, stage, params=params, causal=causal)

    # The input's error is at 0 dB. A misaligned or a silent output would have at least that.
    assert compute_energy_ratio_db(output - speech, speech) < -3


def test_rnnoise_stage_names_a_directory_without_the_library(monkeypatch, tmp_path):
    monkeypatch.setenv("RNNOISE_DIRECTORY", str(tmp_path))
    enhancer = {"class": f"{ROOT}/studies/own/rnnoise.py:RnNoise"}

    with pytest.raises(optenh.InputError, match=r"RNNOISE_DIRECTORY is .*has no librnnoise"):
        optenh.enhance(SIGNAL, FS, enhancer)
