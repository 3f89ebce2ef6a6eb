"""Processes that are forked at a command's start."""

import subprocess
import sys
from importlib import import_module

import pytest

from optenh._internal.spare_processes import IS_FORK_SAFE, fork_spare_processes, take_spare_process

SCRIPT = """
import os, sys
from optenh._internal.spare_processes import fork_spare_processes
from optenh._internal.worker_process import WorkerCrashError, WorkerProcess

print("buffered")
fork_spare_processes(2, ["colorsys"])
os.environ["SET_AFTER_FORK"] = "a"
PROBE = "'colorsys' in __import__('sys').modules"
with WorkerProcess({"SET_FOR_WORKER": "b"}) as worker:
    values = [worker.call_function(os.getenv, name) for name in sys.argv[1:]]
    print(worker.call_function(eval, PROBE), *values)
    try:
        worker.call_function(os._exit, 7)
    except WorkerCrashError as error:
        print(error)
    print(worker.call_function(abs, -5))
fork_spare_processes(1, [])  # It is never used, and must exit with its parent.
"""


@pytest.mark.slow
@pytest.mark.skipif(not IS_FORK_SAFE, reason="processes are forked only on Linux")
def test_worker_uses_spare_process_with_shared_modules_and_current_environment():
    command = [sys.executable, "-c", SCRIPT, "SET_AFTER_FORK", "SET_FOR_WORKER"]

    # This returns only when every process that has inherited stdout has exited.
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)

    assert result.stdout.splitlines() == [
        "buffered",
        "True a b",
        "the worker process crashed with status 7",
        "5",
    ]
    assert result.stderr == ""


def test_process_that_has_imported_numpy_is_not_forked():
    import_module("numpy")

    fork_spare_processes(1, [])

    assert take_spare_process() is None
