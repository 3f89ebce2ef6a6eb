"""A process that imports modules once, and from which worker processes are forked.

The imports take seconds of CPU time for each spawned worker, and a fork takes milliseconds:
benchmarks/fork_server.py measures the saving. The standard library's fork server is not used,
because its children import the user's main script again, and its preloaded modules and
environment are global to the parent.
"""

import gc
import os
import signal
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection

from optenh._internal.deferred_imports import defer_import
from optenh._internal.worker_process import (
    ProcessHandle,
    WorkerCrashError,
    WorkerError,
    WorkerProcess,
    serve_calls,
)

LOCK_TIMEOUT_S = 0.5
# scipy.signal and pyroomacoustics import it for functions that optenh never calls. It takes 0.5 s.
DEFERRED_MODULE = "scipy.stats"


class ForkServer:
    """Forks workers from a process that has imported `preloaded_modules`.

    Pass `fork_worker` as the `launcher` of a `WorkerProcess`. The server starts at the first fork
    and restarts if it dies. Its workers exit when it does.
    """

    def __init__(self, preloaded_modules: Sequence[str]) -> None:
        self._preloaded_modules = preloaded_modules
        self._server = WorkerProcess(on_exit=self._reset_state)
        self._lock = threading.Lock()
        self._has_preloaded = False

    def fork_worker(self, connection: Connection, temporary_directory: str) -> ProcessHandle:
        """Fork a worker that serves calls on `connection`. This is a `ProcessLauncher`."""
        arguments = (self._preloaded_modules, connection, temporary_directory)
        with self._lock:
            try:
                pid = self._server.call_function(_preload_and_fork, *arguments)
            except WorkerCrashError:  # The server died while it was idle.
                pid = self._server.call_function(_preload_and_fork, *arguments)
            self._has_preloaded = True
        return _ForkedProcess(pid=pid, server=self)

    def reap_worker(self, pid: int) -> int | None:
        """Return the exit code of a killed worker, or None if the server is busy or has died."""
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_S):
            return None
        try:
            _, wait_status = self._server.call_function(os.waitpid, pid, 0)
            return os.waitstatus_to_exitcode(wait_status)
        except WorkerError:
            return None
        finally:
            self._lock.release()

    def close(self, workers: Sequence[WorkerProcess]) -> None:
        """Close `workers` and then the server, without waiting for imports in progress."""
        for worker in workers:
            worker.abort_calls()
        if not self._has_preloaded:  # Otherwise the server is needed to reap the workers.
            self._server.abort_calls()
        for worker in workers:
            worker.close()
        self._server.close()

    def _reset_state(self) -> None:
        self._has_preloaded = False


@dataclass(kw_only=True)
class _ForkedProcess:
    """A `ProcessHandle` for a child of the fork server."""

    pid: int
    server: ForkServer
    exitcode: int | None = None

    def terminate(self) -> None:
        with suppress(OSError):
            os.kill(self.pid, signal.SIGKILL)

    def join(self) -> None:
        self.exitcode = self.server.reap_worker(self.pid)


def _preload_and_fork(
    modules: Sequence[str], connection: Connection, temporary_directory: str
) -> int:
    """Run in the server: import `modules`, fork a worker and return its process ID."""
    with defer_import(DEFERRED_MODULE):
        for module in modules:
            import_module(module)
    gc.freeze()  # Collection would write to the pages that the workers share.
    server_pid = os.getpid()
    with connection:
        # Python warns of a fork in a threaded process. The only other thread is the parent
        # monitor, which holds no lock.
        with warnings.catch_warnings(action="ignore"):
            worker_pid = os.fork()
        if worker_pid != 0:
            return worker_pid
        try:
            serve_calls(connection, server_pid, temporary_directory)
        finally:
            os._exit(1)
