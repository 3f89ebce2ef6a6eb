"""Single-threaded worker processes that never outlive their parent.

loky starts the processes, so the user's main script is not imported again. `WorkerProcess` adds
what process pools lack: calls that reach one particular process, a timeout that also kills the
process's children, and a crash that fails only the call in progress.
"""

import gc
import os
import shutil
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any, NamedTuple, NoReturn, Protocol, Self

from optenh._internal.spare_processes import (
    MALLOC_ENV,
    NUMBA_ENV,
    SINGLE_THREAD_ENV,
    take_spare_process,
)
from optenh.errors import InputError, SetupError

BUFFERED_RESULTS_PER_WORKER = 8
PARENT_POLL_INTERVAL_S = 0.2
GC_THRESHOLD = 100_000  # With the default, collection takes a tenth of the import time.

_SPAWN_LOCK = threading.Lock()


class WorkerError(Exception):
    """A call in a worker process returned no result.

    The message is the cause in one line. It is stored as the reason of a failed trial.

    Attributes:
        traceback_text: The worker's formatted traceback; empty after a crash or a timeout.
    """

    def __init__(self, message: str, traceback_text: str = "") -> None:
        super().__init__(message)
        self.traceback_text = traceback_text


class WorkerCrashError(WorkerError):
    """The worker process died during the call."""


class WorkerTimeoutError(WorkerError):
    """The call exceeded its timeout, and the worker process was killed."""


class WorkerInputError(WorkerError):
    """The call raised `InputError`."""


class ProcessHandle(Protocol):
    """The part of `multiprocessing.Process` that `WorkerProcess` uses."""

    pid: int
    exitcode: int | None

    def terminate(self) -> None:
        """Kill the process."""

    def join(self) -> None:
        """Wait until the process has exited, and set `exitcode`."""


# Starts a process that runs `serve_calls` with a connection and a temporary directory.
type ProcessLauncher = Callable[[Connection, str], ProcessHandle]


class _RunningProcess(NamedTuple):
    handle: ProcessHandle
    connection: Connection
    temporary_directory: str


class WorkerProcess:
    """One child process, and a queue of jobs that run in order on a thread of the parent.

    A job communicates with the process through `call_function`. The process starts at the first
    call, and again at the first call after a crash or a timeout.

    Args:
        env: Environment variables for the process, in addition to `SINGLE_THREAD_ENV`,
            `NUMBA_ENV` and `MALLOC_ENV`. A `launcher` does not apply them.
        launcher: Starts the process. By default, a spare process is used if there is one, and
            otherwise loky spawns a new interpreter.
        on_exit: Called when the process has been stopped, and its state is therefore lost.
    """

    def __init__(
        self,
        env: dict[str, str] | None = None,
        *,
        launcher: ProcessLauncher | None = None,
        on_exit: Callable[[], None] | None = None,
    ) -> None:
        self._env = SINGLE_THREAD_ENV | NUMBA_ENV | MALLOC_ENV | (env or {})
        self._launcher = launcher
        self._on_exit = on_exit
        self._job_queue = ThreadPoolExecutor(max_workers=1)
        self._lock = threading.Lock()
        self._process: _RunningProcess | None = None
        self._is_closed = False

    def submit[ResultT](self, job: Callable[..., ResultT], *args: object) -> Future[ResultT]:
        """Queue `job(*args)`, to run in the parent after all jobs submitted before it."""
        return self._job_queue.submit(job, *args)

    def call_function[ResultT](
        self, function: Callable[..., ResultT], *args: object, timeout: float | None = None
    ) -> ResultT:
        """Return `function(*args)`, computed in the process. Calls must not overlap.

        Args:
            function: A picklable function.
            *args: Its picklable arguments.
            timeout: The time limit in seconds, or None for no limit.

        Raises:
            SetupError: If `function` raised it.
            WorkerError: For any other failure.
        """
        connection = self._ensure_started()
        try:
            connection.send((function, args))
            if not connection.poll(timeout):
                self._stop_process()
                raise WorkerTimeoutError(f"no result within the time limit of {timeout:g} s")
            result, error = connection.recv()
        except EOFError, OSError:
            exit_code = self._stop_process()
            status = "" if exit_code is None else f" with status {exit_code}"
            raise WorkerCrashError(f"the worker process crashed{status}") from None
        if error is not None:
            raise error
        return result

    def abort_calls(self) -> None:
        """Kill the process without waiting, and make all further calls fail. Thread-safe."""
        with self._lock:
            self._is_closed = True
            if self._process is not None:
                _kill_process_group(self._process.handle)

    def close(self) -> None:
        """Cancel the queued jobs, kill the process and remove its temporary files."""
        self.abort_calls()
        self._job_queue.shutdown(cancel_futures=True)
        self._stop_process()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _ensure_started(self) -> Connection:
        if self._process is None and not self._is_closed:
            self._start_process()
        process = self._process
        if process is None or self._is_closed:
            self._stop_process()
            raise WorkerError("the worker was shut down")
        return process.connection

    def _start_process(self) -> None:
        temporary_directory = tempfile.mkdtemp(prefix="optenh-")
        try:
            handle, connection = self._launch_process(temporary_directory)
        except BaseException:
            shutil.rmtree(temporary_directory, ignore_errors=True)
            raise
        with self._lock:
            self._process = _RunningProcess(handle, connection, temporary_directory)

    def _launch_process(self, temporary_directory: str) -> tuple[ProcessHandle, Connection]:
        if self._launcher is None and (spare_process := take_spare_process()):
            spare_process.start(self._env, serve_calls, os.getpid(), temporary_directory)
            return spare_process, spare_process.connection
        launcher = self._launcher or self._spawn_process
        connection, child_connection = Pipe()
        with child_connection:
            return launcher(child_connection, temporary_directory), connection

    def _spawn_process(self, connection: Connection, temporary_directory: str) -> ProcessHandle:
        from loky.backend import get_context

        process = get_context("loky").Process(
            target=serve_calls, args=(connection, os.getpid(), temporary_directory), env=self._env
        )
        with _SPAWN_LOCK:
            process.start()
        return process

    def _stop_process(self) -> int | None:
        """Kill the process, release its resources, and return its exit code if that is known."""
        with self._lock:
            process = self._process
            self._process = None
        if process is None:
            return None
        if self._on_exit is not None:
            self._on_exit()
        process.connection.close()
        _kill_process_group(process.handle)
        process.handle.join()
        shutil.rmtree(process.temporary_directory, ignore_errors=True)
        return process.handle.exitcode


def parallel_map[ItemT, ResultT](
    function: Callable[[ItemT], ResultT],
    items: Iterable[ItemT],
    worker_count: int,
    on_error: Callable[[ItemT, WorkerError], ResultT] | None = None,
    *,
    timeout_s: float | None = None,
) -> Iterator[ResultT]:
    """Yield `function(item)` for each item, in order, computed by whichever worker is idle.

    A process pool would fail all pending items when one of them crashes its worker. Here, only
    that item fails.

    Args:
        function: A picklable function.
        items: Picklable arguments. They are consumed lazily, a few for each worker at a time.
        worker_count: The number of processes.
        on_error: Returns the substitute result for a failed item. By default, the `WorkerError`
            is raised.
        timeout_s: The time limit for one item, in seconds.
    """
    idle_workers: SimpleQueue[WorkerProcess] = SimpleQueue()

    def process_item(item: ItemT) -> ResultT:
        worker = idle_workers.get()
        try:
            return worker.call_function(function, item, timeout=timeout_s)
        except WorkerError as error:
            if on_error is None:
                raise
            return on_error(item, error)
        finally:
            idle_workers.put(worker)

    with ExitStack() as stack:
        workers = [stack.enter_context(WorkerProcess()) for _ in range(worker_count)]
        threads = ThreadPoolExecutor(worker_count)
        stack.callback(threads.shutdown, cancel_futures=True)
        for worker in workers:
            stack.callback(worker.abort_calls)  # Runs before the shutdown, to unblock the threads.
            idle_workers.put(worker)
        buffer_size = BUFFERED_RESULTS_PER_WORKER * worker_count
        yield from threads.map(process_item, items, buffersize=buffer_size)


def resolve_worker_count(requested_count: int | None) -> int:
    """Return `requested_count`, validated, or the number of usable cores if it is None."""
    if requested_count is None:
        from loky import cpu_count

        return cpu_count()
    if not isinstance(requested_count, int) or requested_count < 1:
        raise InputError(f"the number of workers must be 1 or more, not {requested_count!r}")
    return requested_count


def convert_to_worker_error(error: Exception) -> WorkerError:
    """Return a picklable `WorkerError` with the message and the traceback of `error`."""
    traceback_text = "".join(traceback.format_exception(error))
    if isinstance(error, InputError):
        return WorkerInputError(str(error), traceback_text)
    return WorkerError(f"{type(error).__name__}: {error}", traceback_text)


def serve_calls(connection: Connection, parent_pid: int, temporary_directory: str) -> NoReturn:
    """Run in the child process: answer calls until the connection closes or the parent dies."""
    with suppress(AttributeError):  # Windows has no process groups.
        os.setsid()
    gc.set_threshold(GC_THRESHOLD)
    tempfile.tempdir = temporary_directory  # So that the files of a killed call are removed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    os.dup2(2, 1)  # Redirects stdout to stderr: the parent's stdout carries only its result.
    threading.Thread(
        target=_monitor_parent_process, args=(parent_pid, temporary_directory), daemon=True
    ).start()
    try:
        while True:
            connection.send(_execute_call(*connection.recv()))
    except EOFError, OSError:
        _exit_worker(temporary_directory)


def _execute_call(function: Callable[..., Any], args: tuple) -> tuple[Any, Exception | None]:
    """Return the result and None, or None and the error for the parent to raise."""
    try:
        return function(*args), None
    except SetupError as error:
        return None, error
    except Exception as error:
        return None, convert_to_worker_error(error)


def _monitor_parent_process(parent_pid: int, temporary_directory: str) -> NoReturn:
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_INTERVAL_S)
    _exit_worker(temporary_directory)


def _exit_worker(temporary_directory: str) -> NoReturn:
    shutil.rmtree(temporary_directory, ignore_errors=True)
    with suppress(AttributeError):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _kill_process_group(handle: ProcessHandle) -> None:
    """Kill a worker process and the programs that it started."""
    with suppress(AttributeError, OSError):  # It has no group yet, or the platform has none.
        os.killpg(handle.pid, signal.SIGKILL)
    handle.terminate()
