"""Functions that the benchmarks share. Import it before numpy: it sets the thread count to 1."""

import importlib.util
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

ROOT = Path(__file__).parents[1]
FS = 16_000


def get_reference_data_directory() -> Path:
    """Return `OPTENH_REFERENCE_DATA`, or exit with status 0 if it is not set."""
    if "OPTENH_REFERENCE_DATA" not in os.environ:
        print("Skipped: OPTENH_REFERENCE_DATA is not set.")
        sys.exit(0)
    return Path(os.environ["OPTENH_REFERENCE_DATA"])


def load_reference_implementation(name: str) -> ModuleType:
    """Import a plain numpy implementation from the reference data, such as `enhance` or `srmr`."""
    path = get_reference_data_directory() / "baseline" / f"{name}_plain.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_test_utterances() -> list[np.ndarray]:
    """Return the reference data's 32 test utterances at `FS`, each of shape (samples,)."""
    import soundfile

    paths = sorted(get_reference_data_directory().glob("corpus/speech/*/*.flac"))
    return [soundfile.read(path)[0] for path in paths]


def measure_cpu_ms_per_second(
    process_clip: Callable[[int], object], durations_s: Sequence[float]
) -> float:
    """Return the CPU milliseconds that `process_clip` takes for each second of audio.

    Args:
        process_clip: Processes the clip with a given index. It gets each index once, in order.
        durations_s: The duration of each clip. Clip 0 is not timed, since its call loads the
            kernels and models.
    """
    process_clip(0)
    start_s = time.process_time()
    for index in range(1, len(durations_s)):
        process_clip(index)
    return 1000 * (time.process_time() - start_s) / sum(durations_s[1:])


def format_number(value: float) -> str:
    """Return `value` with two significant digits, and without an exponent."""
    return f"{float(f'{value:.2g}'):,g}"


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure_python_cpu_time(*arguments: object) -> tuple[float, str]:
    """Run Python, and return the CPU seconds of it and its child processes, and its stdout."""
    before = os.times()
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    after = os.times()
    user_s = after.children_user - before.children_user
    system_s = after.children_system - before.children_system
    return user_s + system_s, process.stdout
