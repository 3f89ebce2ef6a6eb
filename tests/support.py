"""Signals, studies and command runners that tests of several packages share."""

import io
import json
import logging
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from optenh.hearing.sii_bands import load_band_table
from optenh.scenes.clips import DATA_DIRECTORY
from optenh.scenes.config import SceneConfig
from optenh.scenes.dataset import sample_scene_splits

FS = 16_000
ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "optenh"]
SPECIAL_CHARACTER_NAME = "=far <b>(2 m)</b> $x$"
# The defaults of this study hardly suppress anything, so a few trials find a clear gain.
SMALL_STUDY = {
    "name": "small",
    "enhancer": ["se", "mvdr+se"],
    "objective": "si_sdr",
    "guards": ["stoi"],
    "trials": 24,
    "search": {
        "mvdr.loading": {"low": 0.01, "high": 1, "default": 1},
        "se.noise_weight": {"default": 0.5},
        "se.gain_floor_db": {"low": -20, "high": -5, "default": -5},
    },
    "search_others": False,
    "report": ["pesq"],
    "scenes": {
        "array": {"mics": 3},
        "noise": "pink",
        "conditions": [
            {"name": "near", "t60": 0.3, "distance": 0.7, "snr": 5},
            {"name": SPECIAL_CHARACTER_NAME, "t60": 0.3, "distance": 1.5, "snr": 5},
        ],
        "tune": 8,
        "test": 8,
    },
}


@cache
def load_speech(talker="nsh", index=0):
    """Return a bundled utterance as a read-only array at FS."""
    samples, _ = soundfile.read(sorted((DATA_DIRECTORY / "speech" / talker).iterdir())[index])
    samples.flags.writeable = False
    return samples


def add_white_noise(signal, snr_db, seed=0):
    noise = np.random.default_rng(seed).standard_normal(len(signal))
    return signal + noise * signal.std() * 10 ** (-snr_db / 20)


def sample_splits(seed=0, **scene_config):
    """Return the scene specs for a `scenes` section; by default four in each split."""
    config = SceneConfig.model_validate({"tune": 4, "test": 4} | scene_config)
    return sample_scene_splits(config, seed)


@cache
def render_default_scenes():
    """Return one scene of each default condition."""
    return [spec.render_audio() for spec in sample_splits().tune]


def compute_energy_ratio_db(signal, reference):
    return 10 * np.log10(np.sum(np.square(signal)) / np.sum(np.square(reference)))


def run_cli(*arguments, cwd=None):
    """Run `optenh` in this process, and return its status and output as a CompletedProcess."""
    from optenh.cli import run_command

    arguments = list(map(str, arguments))
    stdout = io.StringIO()
    stderr = io.StringIO()
    # pytest's log capture disables the last-resort handler, which prints warnings to stderr.
    warning_handler = logging.StreamHandler(stderr)
    warning_handler.setLevel(logging.WARNING)
    logging.getLogger("optenh").addHandler(warning_handler)
    exit_status = 0
    try:
        with chdir(cwd or Path.cwd()), redirect_stdout(stdout), redirect_stderr(stderr):
            run_command(arguments)
    except SystemExit as system_exit:
        exit_status = system_exit.code
    finally:
        logging.getLogger("optenh").removeHandler(warning_handler)
    return subprocess.CompletedProcess(arguments, exit_status, stdout.getvalue(), stderr.getvalue())


def run_cli_process(*arguments, cwd=None):
    """Run `optenh` in a subprocess."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


def install_package(source, site_directory):
    """Install a directory, a wheel or a URL with pip, offline and without its dependencies."""
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    command = [sys.executable, "-m", "pip", "install", *options, "--target", site_directory, source]
    subprocess.run(command, check=True)


def assert_input_error(process, *phrases):
    """Assert exit status 2, and an error of one line on stderr that contains all `phrases`."""
    assert process.returncode == 2, process.stderr
    lines = process.stderr.strip().splitlines()
    assert len([line for line in lines if not line.startswith("Starting ")]) == 1, process.stderr
    for phrase in phrases:
        assert phrase in process.stderr, process.stderr


def search_mlflow_runs(output_directory, experiment):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{output_directory / 'mlflow.db'}")
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def generate_speech_shaped_noise(seconds, fs, seed):
    """Return noise with the standard speech spectrum of ANSI S3.5."""
    bands = load_band_table("third_octave")
    frequencies_hz = np.fft.rfftfreq(seconds * fs, 1 / fs)
    levels_db = np.interp(
        np.log(frequencies_hz.clip(1)), np.log(bands["centre_hz"]), bands["speech_normal_db"]
    )
    white_spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(seconds * fs))
    is_passband = (frequencies_hz > 100) & (frequencies_hz < 9_500)
    return np.fft.irfft(np.where(is_passband, white_spectrum * 10 ** (levels_db / 20), 0)) / 1_000


def write_clarity_dataset(root, challenge, count=12):
    """Write the layout of Clarity Prediction Challenge 1, 2 or 3 with synthetic audio and scores.

    The scores follow the SNR, which differs between the three systems.

    Returns:
        The path of the JSON file with the responses.
    """
    data_directory = root / "clarity_data"
    rng = np.random.default_rng(0)
    records = []
    for index in range(count):
        scene = f"S{index // 3:05d}"
        listener = f"L{index % 4:04d}"
        system = f"E{index % 3}_hr"
        speech = load_speech("allison", index // 3 % 5)[: 3 * FS // 2]
        snr_db = 12 * (index % 3 - 1) + rng.normal()
        record = {"correctness": round(100 / (1 + np.exp(-snr_db / 6)))}
        if challenge == 3:
            signal = f"CEC1_{system}_{scene}_{listener}"
            record["signal"] = signal
        else:
            signal = f"{scene}_{listener}_{system}"
            record |= {"signal": signal, "scene": scene, "listener": listener, "system": system}
        output_stem, reference_stem = {
            1: (f"HA_outputs/train/{signal}", f"scenes/{scene}_target_anechoic"),
            2: (f"HA_outputs/signals/CEC1/{signal}", f"scenes/CEC1/{scene}_target_ref"),
            3: (f"train/signals/{signal}", f"train/references/CEC1_{scene}_ref"),
        }[challenge]
        channels_by_stem = {
            output_stem: [add_white_noise(speech, snr_db, seed) for seed in (index, 99)],
            reference_stem: [speech, speech],
        }
        for stem, channels in channels_by_stem.items():
            (data_directory / stem).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(data_directory / f"{stem}.wav", 0.2 * np.column_stack(channels), FS)
        records.append(record)

    metadata_directory = (root if challenge == 1 else data_directory) / "metadata"
    metadata_directory.mkdir()
    _write_clarity_listeners(metadata_directory, challenge)
    file_name = {1: "CPC1.train.json", 2: "CEC1.train.1.json", 3: "CPC3.train.json"}[challenge]
    (metadata_directory / file_name).write_text(json.dumps(records))
    return metadata_directory / file_name


def _write_clarity_listeners(metadata_directory, challenge):
    names = [f"L{index:04d}" for index in range(4)]
    if challenge == 3:
        lines = [f"{name},{'Mild' if name < 'L0002' else 'Moderate'}" for name in names]
        (metadata_directory / "listeners.csv").write_text(
            "\n".join(["listener_id,severity", *lines])
        )
        return
    listeners = {
        name: {
            "audiogram_cfs": [250, 8000],
            "audiogram_levels_r": [20, 50],
            "name": name,
            "audiogram_levels_l": [5 * index, 40],
        }
        for index, name in enumerate(names)
    }
    (metadata_directory / "listeners.json").write_text(json.dumps(listeners))
