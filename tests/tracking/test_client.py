import time

import psutil
import pytest

from optenh._internal.worker_process import WorkerError, WorkerInputError, WorkerProcess
from optenh.tracking import client, store
from optenh.tracking.client import open_tracker
from optenh.tracking.runs import RunRecord, make_metric_keys, make_param_keys
from tests.support import search_mlflow_runs


def create_trial_run(name, metrics, is_failed=False):
    tags = {"optenh.trial": name}
    return RunRecord(name=name, params={}, metrics=metrics, tags=tags, is_failed=is_failed)


@pytest.mark.slow
def test_log_trial_completes_interrupted_run_and_marks_failed_trial(tmp_path):
    backend = store.open_backend(f"sqlite:///{tmp_path}/mlflow.db", "study", tmp_path)
    with backend.begin_transaction():
        backend.create_run("se/0", {"optenh.study": "id", "optenh.trial": "se/0"})

    with open_tracker(tmp_path) as tracker:
        tracker.select_experiment("study", "id")
        tracker.log_trial(create_trial_run("se/0", {"stoi": 0.8}))
        tracker.log_trial(create_trial_run("se/1", {}, is_failed=True))
        tracker.flush()

    runs = search_mlflow_runs(tmp_path, "study")
    assert sorted((run.info.run_name, run.info.status, run.data.metrics) for run in runs) == [
        ("se/0", "FINISHED", {"stoi": 0.8}),
        ("se/1", "FAILED", {}),
    ]


@pytest.mark.slow
def test_background_process_disables_telemetry(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    existing_children = set(psutil.Process().children())

    with open_tracker(tmp_path) as tracker:
        tracker.flush()
        children = set(psutil.Process().children()) - existing_children
        environments = [child.environ() for child in children]

    assert any(
        env.get("DO_NOT_TRACK") == env.get("MLFLOW_DISABLE_TELEMETRY") == "true"
        for env in environments
    )


def test_uri_none_writes_nothing(tmp_path):
    with open_tracker(tmp_path, "None") as tracker:
        tracker.select_experiment("study", "id")
        tracker.log_run(create_trial_run("se/0", {"stoi": 0.8}), [])

    assert list(tmp_path.iterdir()) == []


class FakeStoreProcess:
    """Replaces `WorkerProcess.call_function`. Each call raises the next of `errors`."""

    def __init__(self):
        self.errors = []
        self.logged_names = []
        self.open_count = 0
        self.batch_count = 0

    def call_function(self, function, *arguments, timeout=None):
        if function is store.initialize_process:
            return
        if self.errors:
            raise self.errors.pop(0)
        if function is store.open_store:
            self.open_count += 1
        else:
            self.logged_names += [run.name for run in arguments[1]]
            self.batch_count += 1


@pytest.fixture
def fake_process(monkeypatch):
    process = FakeStoreProcess()
    monkeypatch.setattr(WorkerProcess, "call_function", process.call_function)
    monkeypatch.setattr(client, "MIN_RETRY_DELAY_S", 0.01)
    return process


def log_trials_after_errors(output_directory, process, errors):
    with open_tracker(output_directory, "http://127.0.0.1:1") as tracker:
        tracker.select_experiment("study", "id")
        tracker.flush()
        process.errors = errors
        for number in range(3):
            tracker.log_trial(create_trial_run(f"se/{number}", {}))
        tracker.flush()


def test_short_outage_loses_no_run_and_logs_no_warning(tmp_path, fake_process, caplog):
    log_trials_after_errors(tmp_path, fake_process, [WorkerError("connection refused")] * 4)

    assert fake_process.logged_names == ["se/0", "se/1", "se/2"]
    assert fake_process.open_count == 2
    assert not caplog.records


def test_trials_for_sqlite_are_logged_in_order_in_batches(tmp_path, fake_process, monkeypatch):
    monkeypatch.setattr(client, "BATCH_INTERVAL_S", 600)  # Only `flush` ends the wait.
    names = [f"se/{number}" for number in range(client.MAX_BATCH_SIZE + 1)]

    with open_tracker(tmp_path) as tracker:
        tracker.select_experiment("study", "id")
        for name in names:
            tracker.log_trial(create_trial_run(name, {}))
        tracker.flush()

    assert fake_process.logged_names == names
    assert fake_process.batch_count == 2


def test_rejected_run_does_not_end_recording(tmp_path, fake_process, caplog):
    log_trials_after_errors(tmp_path, fake_process, [WorkerInputError("invalid value")])

    assert fake_process.logged_names == ["se/1", "se/2"]
    assert len(caplog.records) == 1


def test_long_outage_ends_recording_with_one_warning(tmp_path, fake_process, caplog, monkeypatch):
    monkeypatch.setattr(client, "BLOCKING_RETRY_TIMEOUT_S", 0.05)

    log_trials_after_errors(tmp_path, fake_process, [WorkerError("connection refused")] * 100)

    assert fake_process.logged_names == []
    assert len(caplog.records) == 1


def test_flush_interrupts_retry_delay_if_store_never_responded(tmp_path, fake_process, monkeypatch):
    monkeypatch.setattr(client, "MIN_RETRY_DELAY_S", 60)
    monkeypatch.setattr(client, "CONNECT_RETRY_TIMEOUT_S", 0)
    fake_process.errors = [WorkerError("connection refused")] * 100
    start_time = time.monotonic()

    with open_tracker(tmp_path) as tracker:
        tracker.select_experiment("study", "id")
        while len(fake_process.errors) == 100:
            time.sleep(0.001)
        time.sleep(0.05)
        tracker.flush()

    assert time.monotonic() - start_time < client.MAX_RETRY_DELAY_S / 2


def test_make_param_keys_keeps_valid_names_and_ignores_order():
    names = ["gain(0)", "gain[0]", "gain_0_", "se.mu", "../up"]

    keys = make_param_keys(names)

    assert keys == make_param_keys(reversed(names))
    assert list(map(keys.get, names)) == ["gain_0__2", "gain_0__3", "gain_0_", "se.mu", "_._up"]


def test_make_metric_keys_keeps_labels_distinct():
    keys = make_metric_keys(["far (2 m)", "far [2 m]", "near"])

    assert keys == {"far (2 m)": "far _2 m_", "far [2 m]": "far _2 m__2", "near": "near"}
