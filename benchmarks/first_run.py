"""The time that the first study after an installation spends compiling kernels.

    first_run.py [WORKER_COUNT]

A small study of MVDR+SE runs with an empty kernel cache, and then with the filled cache. The
difference is the compile time. A third run is stopped at its first line of output. Set PYTHONPATH
to another checkout to measure that one.
"""

from common import measure_python_cpu_time

# isort: split
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

STUDY = """
enhancer: mvdr+se
objective: srmr_norm
guards: [stoi]
trials: 20
scenes: {tune: 4, test: 4}
tracking: none
"""


def measure_first_output_delay() -> float:
    """Return the seconds until a study prints its first line."""
    command = [sys.executable, "-m", "optenh", "run", "study.yaml", "--out=third"]
    start_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout and process.stdout.readline()
        process.kill()
        return time.monotonic() - start_s


def main() -> None:
    options = [f"--workers={count}" for count in sys.argv[1:]]
    timings = []
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["NUMBA_CACHE_DIR"] = str(Path(directory, "kernels"))
        os.environ["OPTENH_INDEPENDENT_CHECK"] = "0"
        Path("study.yaml").write_text(STUDY)
        for output_directory in ("first", "second"):
            start_s = time.monotonic()
            cpu_s, _ = measure_python_cpu_time(
                "-m", "optenh", "run", "study.yaml", f"--out={output_directory}", *options
            )
            timings.append((time.monotonic() - start_s, cpu_s))
        print(f"first output after {measure_first_output_delay():.1f} s")
    for label, first_s, second_s in zip(("wall", "CPU"), *timings, strict=True):
        print(
            f"{label:4} time: first run {first_s:5.1f} s, second run {second_s:5.1f} s, "
            f"compilation {first_s - second_s:5.1f} s"
        )


if __name__ == "__main__":
    main()
