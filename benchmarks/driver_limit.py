"""The number of cores at which the driver, and not the workers, limits a study's speed.

    driver_limit.py [--local] [--study FILE] [KEY=VALUE]...

The study, by default noisy-rooms.yaml, runs for 200 trials on 16 tuning scenes: on a local Dask
cluster of two single-threaded workers, or with `--local` on two worker processes. From trial 10 on,
the CPU time per trial is measured for the driver, for MLflow's process and for the processes that
score, without Dask's own. The driver uses one core, so it can supply as many cores as the ratio of
the scoring time to its own.
MLflow's process does not delay the trials, but the study waits for it at the end.
"""

from common import ROOT

# isort: split
import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

DEFAULT_OVERRIDES = ["trials=200", "scenes.tune=16", "independent_check=false"]
WORKER_COUNT = 2
STARTUP_TRIAL_COUNT = 10
POLL_INTERVAL_S = 0.2


def sum_cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def read_cpu_seconds(driver: psutil.Process) -> list[float]:
    """Return the CPU time of the driver, of MLflow's process, and of the scoring processes."""
    mlflow = [child for child in driver.children() if child.nice() > driver.nice()]
    # This process's children are the driver and Dask's workers. Their descendants score.
    descendants = set(psutil.Process().children(recursive=True))
    scoring = descendants.difference(psutil.Process().children(), mlflow)
    return [sum_cpu_seconds(group) for group in ([driver], mlflow, scoring)]


def measure_cpu_seconds_per_trial(arguments: list[str], output_directory: Path) -> np.ndarray:
    """Run a study, and return the increase of each value of `read_cpu_seconds` per trial."""
    command = [sys.executable, "-m", "optenh", "run", *arguments, f"--out={output_directory}"]
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
    samples = {}  # At the first poll with each trial count.
    while driver.poll() is None:
        journals = output_directory.glob("*/ledger.jsonl")
        trial_count = sum(path.read_bytes().count(b"\n") for path in journals)
        if trial_count >= STARTUP_TRIAL_COUNT and trial_count not in samples:
            with suppress(psutil.NoSuchProcess):
                samples[trial_count] = read_cpu_seconds(driver)
        time.sleep(POLL_INTERVAL_S)
    assert driver.returncode == 0 and len(samples) > 2, "the study failed or has too few trials"
    first_count, *_, last_count, _ = samples  # The last sample may include the test scenes.
    return np.subtract(samples[last_count], samples[first_count]) / (last_count - first_count)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--local", action="store_true")
    parser.add_argument("--study", default=str(ROOT / "studies" / "noisy-rooms.yaml"))
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    arguments = [options.study, *(f"--set={o}" for o in DEFAULT_OVERRIDES + options.overrides)]
    with ExitStack() as stack:
        if options.local:
            arguments.append(f"--workers={WORKER_COUNT}")
        else:
            from distributed import LocalCluster

            cluster = LocalCluster(
                n_workers=WORKER_COUNT, threads_per_worker=1, dashboard_address="127.0.0.1:0"
            )
            arguments.append(f"--scheduler={stack.enter_context(cluster).scheduler_address}")
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        driver_ms, mlflow_ms, workers_ms = 1000 * measure_cpu_seconds_per_trial(
            arguments, directory
        )
    print(
        f"CPU time per trial: driver {driver_ms:.1f} ms, MLflow {mlflow_ms:.1f} ms, workers "
        f"{workers_ms:.0f} ms. The driver is the limit at {workers_ms / driver_ms:.0f} cores."
    )


if __name__ == "__main__":
    main()
