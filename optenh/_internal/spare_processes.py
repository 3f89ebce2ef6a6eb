"""Processes that a command forks at its start, to use later in place of new interpreters.

A new interpreter would repeat the command's imports, which take over a second. A fork is safe only
before any thread starts and before any of the user's code runs, so it cannot wait until a process
is needed.
"""

import ctypes
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

IS_FORK_SAFE = sys.platform == "linux"  # Other systems' libraries do not survive a fork.
SINGLE_THREAD_ENV = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
# Numba ignores OMP_NUM_THREADS, and its pool, which ViSQOL starts, raises PyTorch's thread count.
# It rejects a change of this variable once that pool runs, so only a new process may get it.
NUMBA_ENV = {"NUMBA_NUM_THREADS": "1"}
# By default glibc returns each trial's arrays to the system, and Dask's settings make that worse.
MMAP_THRESHOLD_BYTES = 2**25
TRIM_THRESHOLD_BYTES = 2**27
MALLOC_ENV = {
    "MALLOC_MMAP_THRESHOLD_": str(MMAP_THRESHOLD_BYTES),
    "MALLOC_TRIM_THRESHOLD_": str(TRIM_THRESHOLD_BYTES),
}
M_TRIM_THRESHOLD = -1  # The parameters of `mallopt`, from malloc.h.
M_MMAP_THRESHOLD = -3


@dataclass(kw_only=True)
class SpareProcess:
    """A child that waits for `start`, and exits when `connection` closes. A `ProcessHandle`."""

    pid: int
    connection: Connection
    exitcode: int | None = None

    def start(self, env: Mapping[str, str], function: Callable[..., object], *args: object) -> None:
        """Call `function(child_connection, *args)` in the process, with `os.environ` and `env`."""
        with suppress(OSError):  # If the process has died, the next use of `connection` fails too.
            self.connection.send(({**os.environ, **env}, sys.path, function, args))

    def terminate(self) -> None:
        """Kill the process."""
        with suppress(OSError):
            os.kill(self.pid, signal.SIGKILL)

    def join(self) -> None:
        """Wait until the process has exited, and set `exitcode`."""
        with suppress(ChildProcessError):  # SIGCHLD is ignored, so the system has reaped it.
            self.exitcode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


_spare_processes: list[SpareProcess] = []


def fork_spare_processes(process_count: int, shared_modules: Sequence[str]) -> None:
    """Import `shared_modules` and fork. This process's BLAS libraries then have one thread too.

    Nothing happens unless this process has one thread and has not imported NumPy, whose BLAS
    reads its thread count at the import.
    """
    if not IS_FORK_SAFE or threading.active_count() > 1 or "numpy" in sys.modules:
        return
    os.environ.update(SINGLE_THREAD_ENV | NUMBA_ENV)
    _set_malloc_thresholds()
    for module in shared_modules:
        import_module(module)
    gc.freeze()  # Collection would write to the pages that the processes share.
    sys.stdout.flush()  # Otherwise a child could print the buffered text again.
    for _ in range(process_count):
        connection, child_connection = Pipe()
        with child_connection:
            pid = os.fork()
            _spare_processes.append(SpareProcess(pid=pid, connection=connection))
            if pid == 0:
                _run_spare_process(child_connection)


def take_spare_process() -> SpareProcess | None:
    """Return a process that has not been started, or None if there is none. Thread-safe."""
    with suppress(IndexError):
        return _spare_processes.pop()
    return None


def _set_malloc_thresholds() -> None:
    """Apply the values of `MALLOC_ENV`, which glibc reads only when a program starts."""
    with suppress(AttributeError):  # The C library is not glibc.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)


def _run_spare_process(connection: Connection) -> NoReturn:
    try:
        while process := take_spare_process():  # Only the parent may keep these ends open.
            process.connection.close()
        env, sys.path[:], function, args = connection.recv()
        os.environ.update(env)
        function(connection, *args)
    finally:
        os._exit(1)
