"""Logging to MLflow from a background process. A logging failure never stops the caller."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from optenh._internal.worker_process import WorkerError, WorkerInputError, WorkerProcess
from optenh.errors import StudyError
from optenh.tracking import store
from optenh.tracking.database import relocate_artifact_uris
from optenh.tracking.runs import RunRecord, RunsTableView
from optenh.tracking.store import RunStore
from optenh.tracking.uri import (
    ARTIFACT_DIRECTORY_NAME,
    DATABASE_NAME,
    DISABLED_URI,
    SQLITE_PREFIX,
    redact_credentials,
    to_sqlite_uri,
)

NO_TELEMETRY_ENV = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
# The user's environment overrides these. With MLflow's own retries, a closed port blocks one call
# for four minutes.
CLIENT_DEFAULTS_ENV = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
CALL_TIMEOUT_S = 120
MIN_RETRY_DELAY_S = 1
MAX_RETRY_DELAY_S = 15
# How long a failing call is repeated: in the background; while the caller waits for it; and while
# the caller waits for a store that has never responded.
BACKGROUND_RETRY_TIMEOUT_S = 1800
BLOCKING_RETRY_TIMEOUT_S = 15
CONNECT_RETRY_TIMEOUT_S = 2
OUTAGE_WARNING_DELAY_S = 60
MAX_ERROR_LENGTH = 300
# A commit costs more than a run, so the trials for an SQLite database are written in batches.
BATCH_INTERVAL_S = 2
MAX_BATCH_SIZE = 100

type StoreMethod = Callable[..., None]

logger = logging.getLogger(__name__)


class Tracker:
    """Queues MLflow calls, which run in order in a background process.

    A call that MLflow rejects is skipped. After any other failure the call is repeated, and the
    later calls wait in the queue. If the retries time out, all further calls are dropped. At most
    one warning is logged. With the URI `none`, all calls are dropped and no process starts.

    Args:
        output_directory: Holds the default database and its artifacts.
        uri: The tracking URI. The default is `MLFLOW_TRACKING_URI`, or else that database.
    """

    def __init__(self, output_directory: Path, uri: str | None = None) -> None:
        self._output_directory = output_directory.resolve()
        self._default_uri = to_sqlite_uri(self._output_directory / DATABASE_NAME)
        self._uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or self._default_uri
        self._is_disabled = self._uri.lower() == DISABLED_URI
        self._store_arguments: tuple[str, str, str, Path]
        self._is_store_open = False
        self._has_connected = False
        self._has_warned = False
        self._is_caller_waiting = threading.Event()
        self._batch_lock = threading.Lock()
        self._open_batch: list[RunRecord] | None = None  # A queued batch that accepts more trials.
        env = {name: os.environ.get(name, value) for name, value in CLIENT_DEFAULTS_ENV.items()}
        self._process = WorkerProcess(env | NO_TELEMETRY_ENV)
        if not self._is_disabled:
            self._process.submit(self._process.call_function, store.initialize_process, self._uri)

    @property
    def is_database_missing(self) -> bool:
        """Whether `select_experiment` would create the default database."""
        database_path = self._output_directory / DATABASE_NAME
        return self._uri == self._default_uri and not database_path.exists()

    def select_experiment(self, experiment_name: str, owner_id: str) -> None:
        """Select the experiment, and the ID that marks this study's or training's runs in it."""
        if self._uri == self._default_uri:
            relocate_artifact_uris(self._output_directory)
        artifact_directory = self._output_directory / ARTIFACT_DIRECTORY_NAME
        store_arguments = (self._uri, experiment_name, owner_id, artifact_directory)
        self._close_batch()
        self._process.submit(self._replace_store, store_arguments)

    def save_view(self, view: RunsTableView) -> None:
        """Queue the layout of the experiment's table of runs."""
        self._submit_call(RunStore.save_view, view)

    def log_trial(self, run: RunRecord) -> None:
        """Queue a trial's run. A trial that MLflow already has is not logged again."""
        if not self._uri.startswith(SQLITE_PREFIX):
            self._submit_call(RunStore.log_runs, [run])
            return
        with self._batch_lock:
            if self._open_batch is None or len(self._open_batch) == MAX_BATCH_SIZE:
                self._open_batch = []
                self._process.submit(self._log_batch, self._open_batch)
            self._open_batch.append(run)

    def mark_exported_trial(self, run_name: str) -> None:
        """Queue moving the tag of the exported trial, and the table's first row, to this run."""
        self._submit_call(RunStore.mark_exported_trial, run_name)

    def log_summary(self, run: RunRecord, artifacts: Sequence[Path]) -> None:
        """Replace the study's summary run, and wait until all queued calls are done."""
        self._submit_call(RunStore.log_summary, run, artifacts)
        self.flush()

    def update_summary_artifacts(self, artifacts: Sequence[Path]) -> None:
        """Add or replace files of the summary run, and wait until all queued calls are done."""
        self._submit_call(RunStore.update_summary_artifacts, artifacts)
        self.flush()

    def log_run(self, run: RunRecord, artifacts: Sequence[Path]) -> None:
        """Log a new run, and wait until all queued calls are done."""
        self._submit_call(RunStore.log_run, run, artifacts)
        self.flush()

    def log_training_history(
        self, run_name: str, params: Mapping[str, object], epochs: Sequence[Mapping[str, float]]
    ) -> None:
        """Queue the metrics of all `epochs` so far. Those that MLflow has are skipped."""
        self._submit_call(RunStore.log_training_history, run_name, params, epochs)

    def finish_training(self, artifacts: Sequence[Path]) -> None:
        """End the training's run with `artifacts`, and wait until all queued calls are done."""
        self._submit_call(RunStore.finish_training, artifacts)
        self.flush()

    def flush(self) -> None:
        """Wait until all queued calls are done."""
        self._is_caller_waiting.set()
        self._process.submit(self._is_caller_waiting.clear).result()

    def close(self) -> None:
        """Drop the queued calls and stop the background process."""
        self._is_disabled = True
        self._is_caller_waiting.set()
        self._process.close()

    def _replace_store(self, store_arguments: tuple[str, str, str, Path]) -> None:
        self._store_arguments = store_arguments
        self._is_store_open = False
        self._call_with_retries(None, ())

    def _submit_call(self, method: StoreMethod, *arguments: object) -> None:
        self._close_batch()
        self._process.submit(self._call_with_retries, method, arguments)

    def _close_batch(self) -> None:
        with self._batch_lock:
            self._open_batch = None

    def _log_batch(self, runs: list[RunRecord]) -> None:
        if runs is self._open_batch:
            self._is_caller_waiting.wait(BATCH_INTERVAL_S)
        with self._batch_lock:
            if runs is self._open_batch:
                self._open_batch = None
        self._call_with_retries(RunStore.log_runs, (runs,))

    def _call_with_retries(self, method: StoreMethod | None, arguments: tuple[object, ...]) -> None:
        """Open the store if necessary, and call `method` of `RunStore` unless it is None."""
        start_time = time.monotonic()
        while not self._is_disabled:
            try:
                self._call_store(method, arguments)
                return
            except WorkerInputError as error:
                self._warn_once(error)
                if not self._is_store_open:
                    self._is_disabled = True
                return
            except WorkerError as error:
                self._is_store_open = False  # A new store reads what the failed call has logged.
                self._wait_or_disable(error, outage_s=time.monotonic() - start_time)

    def _call_store(self, method: StoreMethod | None, arguments: tuple[object, ...]) -> None:
        if not self._is_store_open:
            self._process.call_function(
                store.open_store, *self._store_arguments, timeout=CALL_TIMEOUT_S
            )
            self._is_store_open = True
            self._has_connected = True
        if method is not None:
            self._process.call_function(
                store.call_store, method, *arguments, timeout=CALL_TIMEOUT_S
            )

    def _wait_or_disable(self, error: WorkerError, outage_s: float) -> None:
        """Wait until the next retry is due, or stop recording if the retries have timed out."""
        if not self._is_caller_waiting.is_set():
            timeout_s = BACKGROUND_RETRY_TIMEOUT_S
        else:
            timeout_s = BLOCKING_RETRY_TIMEOUT_S if self._has_connected else CONNECT_RETRY_TIMEOUT_S
        if outage_s >= min(timeout_s, OUTAGE_WARNING_DELAY_S):
            self._warn_once(error)
        if outage_s >= timeout_s:
            self._is_disabled = True
        elif not self._is_caller_waiting.is_set():
            self._is_caller_waiting.wait(min(MIN_RETRY_DELAY_S + outage_s, MAX_RETRY_DELAY_S))
        elif not self._is_disabled:
            time.sleep(MIN_RETRY_DELAY_S)

    def _warn_once(self, error: WorkerError) -> None:
        if self._has_warned or self._is_disabled:  # close() interrupts a call on purpose.
            return
        self._has_warned = True
        cause = redact_credentials(str(error), self._uri).partition("\n")[0]
        logger.warning(
            f"MLflow is not recording ({cause[:MAX_ERROR_LENGTH]}). The results are not "
            "affected; repeat the command later to log any missing runs."
        )


@contextmanager
def open_tracker(output_directory: Path, uri: str | None = None) -> Iterator[Tracker]:
    """Yield a `Tracker` with these arguments, and close it afterwards."""
    tracker = Tracker(output_directory, uri)
    try:
        yield tracker
    except StudyError:
        tracker.flush()  # The failed trials explain the error, so they are logged.
        raise
    finally:
        tracker.close()
