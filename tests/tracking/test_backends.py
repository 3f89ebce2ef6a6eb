"""`SqliteBackend` against MLflow's own client."""

import math
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from optenh.tracking.client_backend import ClientBackend
from optenh.tracking.database import prepare_database
from optenh.tracking.runs import SORT_METRIC, SUMMARY_TAG, TRIAL_TAG, RunRecord, RunsTableView
from optenh.tracking.sqlite_backend import SqliteBackend
from optenh.tracking.store import RunStore, open_backend
from optenh.tracking.uri import to_sqlite_uri
from tests.support import search_mlflow_runs

pytestmark = pytest.mark.slow


def create_trial_run(number, metrics, is_failed=False):
    name = f"se/{number}"
    params = {"gain[0]": number, "text": "é'" * 4000}
    return RunRecord(
        name=name, params=params, metrics=metrics, tags={TRIAL_TAG: name}, is_failed=is_failed
    )


def log_sessions(create_backend, artifact_path):
    """Call every method of `RunStore`: in a study, in its extension, and in a repetition."""
    extreme_metrics = {"nan": math.nan, "high": math.inf, "low": -math.inf, "scenes": 4}
    for trial_count in (2, 3, 3):
        store = RunStore(create_backend(), "owner")
        trials = [
            create_trial_run(0, {SORT_METRIC: 0.5, f"added_in_session_{trial_count}": 1.0}),
            create_trial_run(1, {SORT_METRIC: 0.7, **extreme_metrics}),
            create_trial_run(2, {SORT_METRIC: 0.9}, is_failed=True),
        ]
        tags = {SUMMARY_TAG: str(trial_count)}
        summary = RunRecord(name=f"summary {trial_count}", params={}, metrics={}, tags=tags)
        epochs = [{"loss": 1 / epoch} for epoch in range(1, trial_count + 1)]
        with store.backend.begin_transaction():
            store.save_view(RunsTableView(metrics=[str(trial_count)], params=[], tags=[]))
            store.log_runs(trials[:trial_count] * 2)
            store.mark_exported_trial(f"se/{trial_count - 1}")
            store.log_summary(summary, [artifact_path])
            store.log_training_history("training", {"rate": 0.1}, epochs)
            store.finish_training([artifact_path])


def dump_database(directory):
    """Return the rows of all tables, with constants for run IDs, times and `directory`."""
    with closing(sqlite3.connect(directory / "mlflow.db")) as database:
        replacements = dict(database.execute("SELECT run_uuid, name FROM runs"))
        replacements[directory.as_uri()] = "DIRECTORY"
        database.execute("UPDATE experiments SET artifact_location = '' WHERE name = 'Default'")
        database.row_factory = sqlite3.Row
        lines = []
        query = "SELECT name FROM sqlite_schema WHERE type = 'table'"
        for (table,) in database.execute(query).fetchall():
            for row in map(dict, database.execute(f"SELECT * FROM {table}")):
                line = f"{table} { {k: bool(v) if 'time' in k else v for k, v in row.items()} }"
                for text, replacement in replacements.items():
                    line = line.replace(text, replacement)
                lines.append(line)
    return sorted(lines)


def test_sqlite_backend_writes_the_rows_and_files_of_mlflow_client(tmp_path):
    from mlflow import MlflowClient

    artifact_path = tmp_path / "report.html"
    artifact_path.write_text("content")
    actual_path, expected_path = (tmp_path / name / "mlflow.db" for name in ("direct é", "client"))
    for path in (actual_path, expected_path):
        prepare_database(path)

    log_sessions(partial(SqliteBackend, actual_path, "study", actual_path.parent), artifact_path)
    log_sessions(
        partial(ClientBackend, to_sqlite_uri(expected_path), "study", expected_path.parent),
        artifact_path,
    )

    assert dump_database(actual_path.parent) == dump_database(expected_path.parent)
    runs = search_mlflow_runs(actual_path.parent, "study")
    names = [run.info.run_name for run in runs]
    assert names == ["summary 3", "se/2", "training", "se/1", "se/0"]
    client = MlflowClient(to_sqlite_uri(actual_path))
    (artifact,) = client.list_artifacts(runs[0].info.run_id)
    assert (artifact.path, artifact.file_size) == ("report.html", len("content"))


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE runs ADD COLUMN new_column TEXT",
        "UPDATE experiments SET lifecycle_stage = 'deleted' WHERE name = 'study'",
        "UPDATE experiments SET artifact_location = 'mlflow-artifacts:/1'",
    ],
)
def test_unsupported_database_uses_mlflow_client(tmp_path, statement):
    path = tmp_path / "mlflow.db"
    assert isinstance(open_backend(to_sqlite_uri(path), "study", tmp_path), SqliteBackend)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)

    assert isinstance(open_backend(to_sqlite_uri(path), "study", tmp_path), ClientBackend)


def test_new_database_needs_no_import_of_mlflow_once_its_template_is_cached(tmp_path):
    code = (
        "import sys, pathlib; from optenh.tracking.store import open_store;"
        "open_store(sys.argv[1], 'study', 'owner', pathlib.Path.cwd());"
        "assert 'mlflow' not in sys.modules"
    )
    prepare_database(tmp_path / "first.db")

    subprocess.run([sys.executable, "-c", code, to_sqlite_uri(tmp_path / "second.db")], check=True)
