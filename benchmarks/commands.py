"""Wall time and peak memory of commands and Python calls, on a small input and a larger one.

Each runs in a new process, so its time includes the imports. The memory is that of all its
processes, with shared pages counted once. After an install, run it twice, since the first run
compiles kernels. It needs the extras `distillmos` and `wer`.
"""

from common import FS, ROOT, format_number, load_test_utterances, print_row

# isort: split
import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile
import yaml
from device_scenes import SETUPS, generate_scenes

# The size of each input at a scale of 1.
SCENE_COUNT = 8  # For tuning, and as many for testing.
TRIAL_COUNT = 20
RECORDING_DURATION_S = 30
FILE_COUNT = 20
NEURAL_FILE_COUNT = 2

FILE_DURATION_S = 3
SYSTEM_SNRS_DB = {"first": 5, "second": 10}
SETUP_NAME = "polimi4-point"
MICS = SETUPS[SETUP_NAME].mics.tolist()
MIN_POLL_INTERVAL_S = 0.01
MAX_POLL_INTERVAL_S = 0.25  # Reading a process's memory takes milliseconds of CPU time.
POLL_INTERVAL_RATIO = 0.02  # Relative to the elapsed time, so it bounds the time's error.

READ_RECORDING = "signal, fs = soundfile.read('recording.wav', dtype='float32')"


def build_command(arguments: str) -> list[str]:
    return [sys.executable, "-m", "optenh", *shlex.split(arguments)]


def build_python_call(*lines: str) -> list[str]:
    return [sys.executable, "-c", "\n".join(["import optenh, soundfile", *lines])]


# They run in this order, in the directory that `write_inputs` fills.
SCALED_COMMANDS = {
    "`run`": build_command("run study.yaml"),
    "`analyze`": build_command("analyze runs/study"),
    "`compare --on`": build_command("compare unprocessed runs/study --on runs/study"),
    "`export --vectors`": build_command("export runs/study --format c -o out.h --vectors vectors"),
    "`notebook`": build_command("notebook runs/study -o out.ipynb"),
    "`enhance`": build_command("enhance best.yaml recording.wav -o offline.wav"),
    "`enhance --merge`": build_command("enhance best.yaml --merge channels -o merged.wav"),
    "`enhance --stream`": build_command("enhance best.yaml recording.wav -o stream.wav --stream"),
    "`optenh.enhance` with `look`": build_python_call(
        READ_RECORDING,
        f"optenh.enhance(signal, fs, 'wpe+mvdr+se', {MICS}, look={{'azimuth': 90, 'width': 40}})",
    ),
    "`optenh.Stream`": build_python_call(
        f"stream = optenh.Stream({FS}, 'wpe+mvdr+se', {MICS})",
        "for block in soundfile.blocks('recording.wav', 256): stream.process(block)",
    ),
    "`score`": build_command("score first --ref clean -o scores.csv"),
    "`compare --ref`": build_command("compare first second --ref clean"),
    "`optenh.compare`": build_python_call("optenh.compare(['first', 'second'], reference='clean')"),
    "`score -m distill_mos`": build_command("score neural -m distill_mos -o distill_mos.csv"),
    "`score -m wer`": build_command("score neural -m wer -o wer.csv"),
}
FIXED_COMMANDS = {
    "`list arrays`": build_command("list arrays"),
    "quickstart": [*build_command("run"), str(ROOT / "studies" / "quickstart.yaml")],
}
# The first study with an empty cache directory also creates MLflow's database schema.
WARM_UP_COMMAND = build_command("run study.yaml --out warm-up --set trials=2")


def write_configurations(directory: Path, scale: float) -> None:
    scene_count = round(scale * SCENE_COUNT)
    study = {
        "enhancer": "mvdr+se",
        "objective": "stoi",
        "guards": "none",
        "trials": round(scale * TRIAL_COUNT),
        "search": {"se.noise_weight": {}, "se.gain_floor_db": {}},
        "search_others": False,
        "scenes": {"array": {"positions": MICS}, "tune": scene_count, "test": scene_count},
    }
    preset = {"format": 2, "enhancer": "wpe+mvdr+se", "mics": MICS}
    (directory / "study.yaml").write_text(yaml.safe_dump(study))
    (directory / "best.yaml").write_text(yaml.safe_dump(preset))


def write_audio(path: Path, signal: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, signal, FS)


def write_recording(directory: Path, scale: float) -> None:
    """Write a recording as one file, and as a file for each channel."""
    options = {"corpus_name": "speech", "count": 5, "seed": 0, "cache": None}
    scenes = generate_scenes(SETUP_NAME, SETUPS[SETUP_NAME], **options)
    shape = (round(scale * RECORDING_DURATION_S * FS), len(MICS))
    recording = np.resize(np.concatenate([scene.mixture for scene in scenes]), shape)
    write_audio(directory / "recording.wav", recording)
    for index, channel in enumerate(recording.T):
        write_audio(directory / "channels" / f"ch{index}.wav", channel)


def write_files(directory: Path, scale: float) -> None:
    """Write references and noisy versions. All differ, so that no cached score serves two."""
    utterances = load_test_utterances()
    rng = np.random.default_rng(0)
    for index in range(round(scale * FILE_COUNT)):
        utterance_index = index % len(utterances)
        speech = rng.uniform(0.2, 0.4) * utterances[utterance_index][: FILE_DURATION_S * FS]
        name = f"talker-{utterance_index}/take{index:05d}.wav"
        write_audio(directory / "clean" / name, speech)
        for system, snr_db in SYSTEM_SNRS_DB.items():
            noise = speech.std() * 10 ** (-snr_db / 20) * rng.standard_normal(len(speech))
            write_audio(directory / system / name, speech + noise)
        if index < scale * NEURAL_FILE_COUNT:
            write_audio(directory / "neural" / name, speech + noise)
            (directory / "neural" / name).with_suffix(".txt").write_text("any words")


def write_inputs(directory: Path, scale: float) -> None:
    directory.mkdir()
    write_configurations(directory, scale)
    write_recording(directory, scale)
    write_files(directory, scale)


def measure_command(command: list[str], directory: Path) -> str:
    """Run `command` in `directory` with no cached scores, and return its time and peak memory."""
    cache_directory = directory.parent / "cache"
    (cache_directory / "optenh" / "scores.db").unlink(missing_ok=True)
    environment = os.environ | {
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
        "XDG_CACHE_HOME": str(cache_directory),
        "OPTENH_INDEPENDENT_CHECK": "0",
    }
    log_path = directory / "command.log"
    peak_bytes = 0
    start_s = time.monotonic()
    with log_path.open("w") as log:
        process = psutil.Popen(
            command, cwd=directory, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # A process is exiting.
            processes = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_full_info().pss for each in processes))
        interval_s = POLL_INTERVAL_RATIO * (time.monotonic() - start_s)
        time.sleep(min(max(interval_s, MIN_POLL_INTERVAL_S), MAX_POLL_INTERVAL_S))
    elapsed_s = time.monotonic() - start_s
    if process.returncode:
        print(f"{shlex.join(command)} failed:\n{log_path.read_text()}", file=sys.stderr)
        return "failed"
    return f"{format_number(elapsed_s)} s, {format_number(peak_bytes / 1e6)} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--skip", nargs="+", default=[], help="Omits rows with these words.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        directories = [Path(root, f"scale-{scale:g}") for scale in arguments.scales]
        for directory, scale in zip(directories, arguments.scales, strict=True):
            write_inputs(directory, scale)
        measure_command(WARM_UP_COMMAND, directories[0])
        print_row("command", *(directory.name for directory in directories))
        for label, command in (SCALED_COMMANDS | FIXED_COMMANDS).items():
            if not any(word in label for word in arguments.skip):
                inputs = directories if label in SCALED_COMMANDS else directories[:1]
                print_row(label, *(measure_command(command, directory) for directory in inputs))


if __name__ == "__main__":
    main()
