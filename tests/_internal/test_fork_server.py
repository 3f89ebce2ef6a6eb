import os
import time

import psutil
import pytest

from optenh._internal.fork_server import ForkServer
from optenh._internal.spare_processes import IS_FORK_SAFE
from optenh._internal.worker_process import WorkerCrashError, WorkerProcess

pytestmark = pytest.mark.skipif(not IS_FORK_SAFE, reason="the fork server is used only on Linux")

PRELOADED_MODULE = "colorsys"  # Nothing else imports it.


def wait_until(predicate, timeout_s=10):
    deadline = time.monotonic() + timeout_s
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def server_and_workers():
    server = ForkServer([PRELOADED_MODULE])
    workers = [WorkerProcess(launcher=server.fork_worker) for _ in range(2)]
    yield server, workers
    server.close(workers)


def test_workers_are_forked_from_one_server_with_modules_preloaded(server_and_workers):
    _, workers = server_and_workers

    parent_pids = {worker.call_function(os.getppid) for worker in workers}

    assert len(parent_pids) == 1
    assert os.getpid() not in parent_pids
    assert workers[0].call_function(eval, f"{PRELOADED_MODULE!r} in __import__('sys').modules")


def test_crashed_worker_reports_exit_status_and_is_replaced(server_and_workers):
    _, (worker, _) = server_and_workers

    with pytest.raises(WorkerCrashError, match="status 3"):
        worker.call_function(os._exit, 3)

    assert worker.call_function(abs, -1) == 1


def test_workers_exit_with_killed_server_and_server_restarts(server_and_workers):
    _, (first_worker, second_worker) = server_and_workers
    worker_process = psutil.Process(first_worker.call_function(os.getpid))

    worker_process.parent().kill()

    wait_until(lambda: has_exited(worker_process))
    assert second_worker.call_function(abs, -1) == 1


def test_close_ends_server_and_workers(server_and_workers):
    server, workers = server_and_workers
    pids = [
        workers[0].call_function(os.getppid),
        *(worker.call_function(os.getpid) for worker in workers),
    ]

    server.close(workers)

    assert not any(map(psutil.pid_exists, pids))


def test_close_does_not_wait_for_imports(tmp_path, monkeypatch):
    marker_path = tmp_path / "import-started"
    (tmp_path / "slow_import.py").write_text(
        f"import time\nopen({str(marker_path)!r}, 'w').close()\ntime.sleep(60)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    server = ForkServer(["slow_import"])
    worker = WorkerProcess(launcher=server.fork_worker)
    worker.submit(worker.call_function, abs, -1)
    wait_until(marker_path.exists)
    start_time = time.monotonic()

    server.close([worker])

    assert time.monotonic() - start_time < 10
