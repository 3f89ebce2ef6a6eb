"""The working directory in which the manual's examples run."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile

import optenh
from optenh.config import yaml_io
from optenh.predictors.config import TrainingConfig
from optenh.scenes.clips import DATA_DIRECTORY
from optenh.tracking import server
from tests.docs.support import list_code_blocks
from tests.support import (
    FS,
    ROOT,
    add_white_noise,
    load_speech,
    render_default_scenes,
    sample_splits,
    write_clarity_dataset,
)

STUDY_YAML = """
enhancer: mvdr+se
objective: stoi
guards: none
report: none
trials: 3
scenes: {tune: 4, test: 4}
"""
FAKE_PROGRAMS = {
    "arecord": "head -c 256000 /dev/urandom",
    "aplay": "test $(wc -c) -eq 32000",
    "hostname": "echo 127.0.0.1",
    "srun": 'exec "$@"',
}


@pytest.fixture(scope="module")
def user_files(tmp_path_factory):
    """A directory with all files that the manual assumes a user to have."""
    root = tmp_path_factory.mktemp("manual")
    for name in ("studies", "configs"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copytree(DATA_DIRECTORY / "speech", root / "speech")
    write_clarity_dataset(root, 3)
    binaural_scene = sample_splits(array="ears").tune[0].render_audio()
    signals = {
        "recording": render_default_scenes()[0].mixture,
        "ears": binaural_scene.mixture,
        "ears-clean": binaural_scene.reference,
    }
    microphones = sample_splits(array="respeaker-usb-4").tune[0].render_audio().mixture
    signals["capture"] = microphones[:, [0, 0, 1, 2, 3, 0]]
    signals |= {f"take1/ch{index}": channel for index, channel in enumerate(signals["capture"].T)}
    decay = np.exp(-np.arange(2_000) / 200)[:, None]
    for seed, room in enumerate(("booth", "office")):
        noise = np.random.default_rng(seed).standard_normal((2_000, 2))
        signals[f"rooms/{room}/position1"] = noise * decay / 5
    synthetic_ratings = ["file,reference,rating"]
    for snr_db in range(12):
        signals[f"enhanced/{snr_db}"] = add_white_noise(load_speech(), snr_db) / 4
        signals[f"clean/{snr_db}"] = load_speech()
        synthetic_ratings.append(f"enhanced/{snr_db}.wav,clean/{snr_db}.wav,{1 + snr_db / 3}")
    for name, samples in signals.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / f"{name}.wav", samples, FS)
    (root / "ratings.csv").write_text("\n".join(synthetic_ratings))
    (root / "list.csv").write_text("file\nrecording.wav")
    (root / "study.yaml").write_text(STUDY_YAML)
    optenh.run(root / "study.yaml", root / "runs", debug=True)
    (root / "bin").mkdir()
    for name, script in FAKE_PROGRAMS.items():
        (root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (root / "bin" / name).chmod(0o700)
    return root


@pytest.fixture
def sandbox(page, user_files, tmp_path, monkeypatch):
    """A working directory in which studies are small, and servers stop once they have started."""
    # These pages start without a study.
    is_introduction = page.stem in ("README", "tutorial")
    ignored = shutil.ignore_patterns("study.yaml", "runs") if is_introduction else None
    monkeypatch.chdir(shutil.copytree(user_files, tmp_path / "work", ignore=ignored))
    scripts = [block.text for block in list_code_blocks(page) if block.language == "sh"]
    if "optenh ui" not in "".join(scripts):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "none")
    validate_config = yaml_io.validate_config
    start_ui_server = server.start_ui_server

    def validate_and_shrink(config_type, *arguments):
        config = validate_config(config_type, *arguments)
        if config_type is TrainingConfig:
            data = config.data.model_copy(update={"count": 4, "versions": 2})
            return config.model_copy(update={"epochs": 1, "held_out": 0.3, "data": data})
        if hasattr(config, "trials"):
            scenes = config.scenes.model_copy(update={"tune": 4, "test": 4})
            return config.model_copy(update={"trials": 3, "scenes": scenes})
        return config

    @contextmanager
    def start_and_stop_ui_server(*arguments):
        with start_ui_server(*arguments) as ui_server:
            ui_server.process.terminate()
            yield ui_server

    def write_synthetic_ratings(session_store, server_socket):
        directory = session_store.test_directory
        lines = ["file,reference,rating"]
        for rating, path in enumerate(sorted(directory.glob("audio/test000/*.wav"))):
            file = path.relative_to(directory)
            lines.append(f"{file},{file.with_stem('reference')},{rating}")
        (directory / "ratings.csv").write_text("\n".join(lines))

    monkeypatch.setattr(yaml_io, "validate_config", validate_and_shrink)
    monkeypatch.setattr(server, "start_ui_server", start_and_stop_ui_server)
    monkeypatch.setattr("optenh.listening.server.run_server", write_synthetic_ratings)
