"""The cost of starting workers by spawning each one, and by forking them from a fork server.

    fork_server.py [WORKER_COUNT]

A worker has started when it has imported the modules that a study needs. The CPU time and the
memory (proportional set size) are summed over all child processes, including the server.
"""

import sys
import time
from contextlib import ExitStack

import psutil

from optenh._internal.fork_server import ForkServer
from optenh._internal.spare_processes import IS_FORK_SAFE
from optenh._internal.worker_process import WorkerProcess
from optenh.evaluation.executor import PRELOADED_MODULES

DEFAULT_WORKER_COUNT = 8
IMPORT_STATEMENT = f"import {', '.join(PRELOADED_MODULES)}"


def measure_start_up(label: str, workers: list[WorkerProcess]) -> None:
    """Start `workers` concurrently, and print the wall time, the CPU time and the memory."""
    start_time = time.perf_counter()
    futures = [
        worker.submit(worker.call_function, exec, IMPORT_STATEMENT, {}) for worker in workers
    ]
    for future in futures:
        future.result()
    wall_time_s = time.perf_counter() - start_time
    children = psutil.Process().children(recursive=True)
    cpu_time_s = sum(child.cpu_times().user + child.cpu_times().system for child in children)
    memory_mb = sum(child.memory_full_info().pss for child in children) / 1e6
    print(
        f"{label:12} {len(workers)} workers: {wall_time_s:5.2f} s wall, {cpu_time_s:5.2f} s CPU, "
        f"{memory_mb:5.0f} MB"
    )


def main(worker_count: int) -> None:
    with ExitStack() as stack:
        measure_start_up(
            "spawn", [stack.enter_context(WorkerProcess()) for _ in range(worker_count)]
        )
    server = ForkServer(PRELOADED_MODULES)
    workers = [WorkerProcess(launcher=server.fork_worker) for _ in range(worker_count)]
    try:
        measure_start_up("fork server", workers)
    finally:
        server.close(workers)


if __name__ == "__main__":
    if IS_FORK_SAFE:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_WORKER_COUNT)
    else:
        print("Skipped: the fork server is used only on Linux.")
