"""Databases of other MLflow versions."""

import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from optenh.tracking.database import prepare_database
from tests.support import search_mlflow_runs

pytestmark = pytest.mark.slow

MLFLOW_2_REVISION = "4465047574b1"  # The schema of MLflow 2.16.


def create_old_database(path):
    """Write one experiment with one run, in a schema that MLflow's own migrations build."""
    import sqlalchemy
    from alembic import command
    from mlflow.store.db import utils

    engine = sqlalchemy.create_engine(f"sqlite:///{path}")
    utils.InitialBase.metadata.create_all(engine)
    config = utils._get_alembic_config(str(engine.url))
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, MLFLOW_2_REVISION)
        connection.exec_driver_sql(
            "INSERT INTO experiments (experiment_id, name, lifecycle_stage) "
            "VALUES (1, 'old', 'active')"
        )
        connection.exec_driver_sql(
            "INSERT INTO runs (run_uuid, name, experiment_id, lifecycle_stage, status, user_id, "
            "start_time) VALUES ('abc', 'se/0', 1, 'active', 'FINISHED', 'user', 1)"
        )
    engine.dispose()


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def test_old_database_is_backed_up_once_and_migrated(tmp_path, caplog):
    create_old_database(tmp_path / "mlflow.db")

    for _ in range(2):
        prepare_database(tmp_path / "mlflow.db")

    (backup_path,) = tmp_path.glob("*backup*")
    assert execute_sql(backup_path, "SELECT * FROM alembic_version") == [(MLFLOW_2_REVISION,)]
    assert [run.info.run_name for run in search_mlflow_runs(tmp_path, "old")] == ["se/0"]
    assert backup_path.name in caplog.text


def test_database_that_cannot_be_migrated_keeps_its_runs(tmp_path, caplog):
    from mlflow import MlflowClient

    path = tmp_path / "mlflow.db"
    create_old_database(path)
    execute_sql(path, "UPDATE alembic_version SET version_num = 'newer'")
    execute_sql(path, "ALTER TABLE runs ADD COLUMN new_column TEXT")
    execute_sql(path, "INSERT INTO params (key, value, run_uuid) VALUES ('mu', '0.5', 'abc')")
    execute_sql(path, "CREATE TABLE new_table AS SELECT 1 AS value")

    prepare_database(path)

    (backup_path,) = tmp_path.glob("*backup*")
    assert execute_sql(backup_path, "SELECT * FROM alembic_version") == [("newer",)]
    assert MlflowClient(f"sqlite:///{path}").create_experiment("new")
    (run,) = search_mlflow_runs(tmp_path, "old")
    assert (run.info.run_name, run.data.params) == ("se/0", {"mu": "0.5"})
    assert "except for some in the tables new_table." in caplog.text


def test_new_database_is_closed_before_it_is_renamed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # It has no template.
    is_open_by_name = {}
    replace_file = Path.replace

    def record_replace(path, target):
        open_paths = {file.path for file in psutil.Process().open_files()}
        is_open_by_name[target.name] = str(path) in open_paths
        return replace_file(path, target)

    monkeypatch.setattr(Path, "replace", record_replace)

    prepare_database(tmp_path / "100% new?" / "mlflow.db")

    assert is_open_by_name["mlflow.db"] is False
