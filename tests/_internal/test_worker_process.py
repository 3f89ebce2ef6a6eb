import os
import time
from functools import partial
from operator import call

import pytest

from optenh._internal.worker_process import (
    WorkerCrashError,
    WorkerError,
    WorkerInputError,
    WorkerProcess,
    WorkerTimeoutError,
    parallel_map,
    resolve_worker_count,
)


@pytest.mark.parametrize(
    ("function", "argument", "error_type", "message"),
    [
        (int, "x", WorkerError, "ValueError: invalid literal"),
        (resolve_worker_count, 0, WorkerInputError, "^the number of workers"),
        (os._exit, 3, WorkerCrashError, "status 3"),
        (time.sleep, 60, WorkerTimeoutError, "time limit of 1 s"),
    ],
)
def test_call_reports_failure_and_next_call_succeeds(function, argument, error_type, message):
    with WorkerProcess() as worker:
        assert worker.call_function(os.getenv, "OPENBLAS_NUM_THREADS") == "1"
        with pytest.raises(error_type, match=message):
            worker.call_function(function, argument, timeout=1)
        assert worker.call_function(abs, -1) == 1


def test_numba_has_one_thread_in_a_worker(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS")

    with WorkerProcess() as worker:
        assert worker.call_function(os.getenv, "NUMBA_NUM_THREADS") == "1"


def test_worker_error_contains_traceback():
    with WorkerProcess() as worker, pytest.raises(WorkerError) as error_info:
        worker.call_function(resolve_worker_count, 0)

    assert "in resolve_worker_count" in error_info.value.traceback_text


def test_parallel_map_crash_fails_only_its_item():
    functions = [partial(abs, -1), partial(os._exit, 3), partial(abs, -2), partial(abs, -3)]

    results = parallel_map(call, functions, 2, on_error=lambda _, error: type(error))

    assert list(results) == [1, WorkerCrashError, 2, 3]


def test_parallel_map_raises_without_waiting_for_running_items():
    functions = [partial(int, "x"), partial(time.sleep, 60)]
    start_time = time.monotonic()

    with pytest.raises(WorkerError, match="ValueError"):
        list(parallel_map(call, functions, 2))

    assert time.monotonic() - start_time < 30


def test_parallel_map_assigns_items_to_idle_worker(tmp_path):
    # The first item blocks until the third has run, which static round-robin scheduling would
    # queue behind it.
    fifo_path = tmp_path / "fifo"
    os.mkfifo(fifo_path)
    functions = [fifo_path.read_text, partial(abs, -1), partial(fifo_path.write_text, "ab")]

    assert list(parallel_map(call, functions, 2)) == ["ab", 1, 2]
