"""A `Backend` that writes MLflow's SQLite tables directly, without importing MLflow.

MLflow's client takes seconds to import and about 50 ms for each run, which is as long as a fast
trial. The tables are not public API, so this backend is used only if they have exactly the expected
columns. tests/tracking/test_backends.py checks that it writes the same rows as MLflow's client.
"""

import math
import os
import shutil
import sqlite3
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

from optenh.tracking.backend import Backend, RunStatus, StoredRun
from optenh.tracking.database import list_columns
from optenh.tracking.ui_state import DEFAULT_EXPERIMENT_ID, EXPERIMENT_TAGS

LOCK_TIMEOUT_S = 20
WORKSPACE = "default"
WORKSPACE_ENV_NAMES = ("MLFLOW_ENABLE_WORKSPACES", "MLFLOW_WORKSPACE")
RUN_NAME_TAG = "mlflow.runName"
METRIC_COLUMNS = "run_uuid, key, value, is_nan, timestamp, step"
EXPECTED_COLUMNS = {
    "experiments": "experiment_id, name, artifact_location, lifecycle_stage, creation_time, "
    "last_update_time, workspace",
    "experiment_tags": "experiment_id, key, value",
    "runs": "run_uuid, name, experiment_id, start_time, artifact_uri, status, lifecycle_stage, "
    "user_id, source_type, source_name, source_version, entry_point_name, end_time, deleted_time",
    "tags": "run_uuid, key, value",
    "params": "run_uuid, key, value",
    "metrics": METRIC_COLUMNS,
    "latest_metrics": METRIC_COLUMNS,
}
SELECT_EXPERIMENT = """
    SELECT experiment_id, artifact_location, lifecycle_stage FROM experiments
    WHERE name = ? AND workspace = ?
"""
UPDATE_LATEST_METRIC = """
    ON CONFLICT (key, run_uuid) DO UPDATE
    SET (value, is_nan, timestamp, step)
        = (excluded.value, excluded.is_nan, excluded.timestamp, excluded.step)
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)
"""


def is_database_supported(path: Path, experiment_name: str) -> bool:
    """Return whether `SqliteBackend` can log to this experiment, or else MLflow's client must."""
    if any(name in os.environ for name in WORKSPACE_ENV_NAMES):
        return False
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_S)) as database:
        for table, columns in EXPECTED_COLUMNS.items():
            if set(list_columns(database, table)) != set(columns.split(", ")):
                return False
        experiment = database.execute(SELECT_EXPERIMENT, [experiment_name, WORKSPACE]).fetchone()
    if experiment is None:
        return True
    _, artifact_location, lifecycle_stage = experiment
    return lifecycle_stage == "active" and str(artifact_location).startswith("file:")


class SqliteBackend(Backend):
    """See `Backend` for the methods. `is_database_supported` must be true for the arguments.

    Args:
        path: The database file.
        experiment_name: The experiment. It is created if necessary.
        artifact_directory: Where the artifacts of a new experiment go.
    """

    def __init__(self, path: Path, experiment_name: str, artifact_directory: Path) -> None:
        self._path = path
        self._database: sqlite3.Connection
        self._last_time_ms = 0
        with self.begin_transaction():
            # MLflow would add this experiment, which fails once the database is read-only.
            self._insert_experiment(DEFAULT_EXPERIMENT_ID, "Default", artifact_directory)
            is_new = self._insert_experiment(None, experiment_name, artifact_directory)
            self._experiment_id, self._artifact_location, _ = self._database.execute(
                SELECT_EXPERIMENT, [experiment_name, WORKSPACE]
            ).fetchone()
            if is_new:
                for key, value in EXPERIMENT_TAGS.items():
                    self.set_experiment_tag(key, value)

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        # No connection stays open, since another process may replace the file to migrate it.
        self._database = sqlite3.connect(self._path, timeout=LOCK_TIMEOUT_S)
        with closing(self._database), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def set_experiment_tag(self, key: str, value: str) -> None:
        self._insert_rows("experiment_tags", [(self._experiment_id, key, value)], "REPLACE")

    def search_runs(self, tags: Mapping[str, str]) -> list[StoredRun]:
        has_tag = "AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value = ?) "
        rows = self._database.execute(
            "SELECT run_uuid, status, start_time, artifact_uri FROM runs "
            f"WHERE experiment_id = ? AND lifecycle_stage = 'active' {has_tag * len(tags)}"
            "ORDER BY start_time DESC",
            [self._experiment_id, *(text for tag in tags.items() for text in tag)],
        )
        return [
            StoredRun(
                run_id=run_id,
                status=status,
                start_time_ms=start_time_ms,
                artifact_uri=artifact_uri,
                tags=self._select_values("tags", run_id),
                metric_keys=frozenset(self._select_values("latest_metrics", run_id)),
            )
            for run_id, status, start_time_ms, artifact_uri in rows
        ]

    def create_run(self, name: str, tags: Mapping[str, str]) -> StoredRun:
        run_id = uuid4().hex
        run = StoredRun(
            run_id=run_id,
            status="RUNNING",
            start_time_ms=self._get_next_time_ms(),
            artifact_uri=f"{self._artifact_location.rstrip('/')}/{run_id}/artifacts",
            tags={**tags, RUN_NAME_TAG: name},
            metric_keys=frozenset(),
        )
        row = (run_id, name, self._experiment_id, run.start_time_ms, run.artifact_uri, run.status)
        default_values = ("active", "unknown", "UNKNOWN", "", "", "", None, None)
        self._insert_rows("runs", [row + default_values], "ABORT")
        self._insert_rows("tags", [(run_id, *tag) for tag in run.tags.items()], "ABORT")
        return run

    def log_batch(
        self, run: StoredRun, metrics: Mapping[str, float], params: Mapping[str, str], step: int = 0
    ) -> None:
        metric_rows = [
            (run.run_id, key, _to_finite(value), math.isnan(value), run.start_time_ms, step)
            for key, value in metrics.items()
        ]
        self._insert_rows("metrics", metric_rows, "IGNORE")
        self._insert_rows("latest_metrics", metric_rows, "ABORT", UPDATE_LATEST_METRIC)
        self._insert_rows("params", [(run.run_id, *param) for param in params.items()], "IGNORE")

    def get_metric_history(self, run: StoredRun, key: str) -> list[float]:
        rows = self._database.execute(
            "SELECT value, is_nan FROM metrics WHERE run_uuid = ? AND key = ? ORDER BY step",
            [run.run_id, key],
        )
        return [math.nan if is_nan else value for value, is_nan in rows]

    def set_tag(self, run: StoredRun, key: str, value: str) -> None:
        self._insert_rows("tags", [(run.run_id, key, value)], "REPLACE")

    def delete_tag(self, run: StoredRun, key: str) -> None:
        self._database.execute("DELETE FROM tags WHERE run_uuid = ? AND key = ?", [run.run_id, key])

    def log_artifact(self, run: StoredRun, path: Path) -> None:
        directory = Path.from_uri(run.artifact_uri)
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, directory / path.name)

    def count_artifacts(self, run: StoredRun) -> int:
        return len(list(Path.from_uri(run.artifact_uri).glob("*")))

    def terminate_run(self, run: StoredRun, status: RunStatus) -> None:
        self._database.execute(
            "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?",
            [status, self._get_next_time_ms(), run.run_id],
        )

    def delete_run(self, run: StoredRun) -> None:
        self._database.execute(
            "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?",
            [self._get_next_time_ms(), run.run_id],
        )

    def _insert_experiment(self, experiment_id: str | None, name: str, directory: Path) -> bool:
        """Return whether the experiment was missing. SQLite generates an ID that is None."""
        time_ms = self._get_next_time_ms()
        row = (experiment_id, name, directory.as_uri(), "active", time_ms, time_ms, WORKSPACE)
        return self._insert_rows("experiments", [row], "IGNORE") > 0

    def _insert_rows(
        self, table: str, rows: list[tuple], on_conflict: str, upsert_clause: str = ""
    ) -> int:
        """Insert `rows` with the table's `EXPECTED_COLUMNS`, and return how many were written."""
        columns = EXPECTED_COLUMNS[table]
        placeholders = ", ".join("?" for _ in columns.split(", "))
        statement = f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({placeholders})"
        return self._database.executemany(statement + upsert_clause, rows).rowcount

    def _select_values(self, table: str, run_id: str) -> dict[str, str]:
        query = f"SELECT key, value FROM {table} WHERE run_uuid = ?"
        return dict(self._database.execute(query, [run_id]))

    def _get_next_time_ms(self) -> int:
        """Return strictly increasing Unix times, because MLflow orders runs by start time."""
        self._last_time_ms = max(time.time_ns() // 1_000_000, self._last_time_ms + 1)
        return self._last_time_ms


def _to_finite(value: float) -> float:
    """Return the number that MLflow stores: 0 for NaN, and the largest float for infinity."""
    if math.isinf(value):
        return math.copysign(sys.float_info.max, value)
    return 0.0 if math.isnan(value) else float(value)
