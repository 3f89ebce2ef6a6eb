"""Creation, migration and relocation of MLflow's SQLite database."""

import logging
import shutil
import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path

from optenh._internal.filesystem import atomic_write, create_output_directory
from optenh.errors import InputError
from optenh.tracking.uri import ARTIFACT_DIRECTORY_NAME, DATABASE_NAME, to_sqlite_uri

ARTIFACT_URI_COLUMNS = {"experiments": "artifact_location", "runs": "artifact_uri"}

logger = logging.getLogger(__name__)


def prepare_database(path: Path) -> None:
    """Ensure that `path` is a database with the schema of the installed MLflow.

    A database with another schema is backed up and migrated. If MLflow cannot migrate it, its rows
    are copied to a new one. MLflow cannot open a database whose creation or migration was
    interrupted, so both happen under a temporary name.
    """
    from filelock import FileLock

    if _has_current_schema(path):  # Before locking, since the directory may be read-only.
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if _has_current_schema(path):
            return
        temporary_path = path.with_name(f"{path.name}.part")
        _remove_database(temporary_path)
        if path.exists():
            _write_migrated_copy(path, temporary_path)
        else:
            _write_empty_database(temporary_path)
        temporary_path.replace(path)


def _has_current_schema(path: Path) -> bool:
    if not path.exists():
        return False
    revision = _read_schema_revision(path)
    template_path = _get_template_path()
    if template_path.is_file():  # This saves the import of MLflow, which takes seconds.
        return revision == _read_schema_revision(template_path)

    from mlflow.store.db.utils import _get_latest_schema_revision

    return revision == _get_latest_schema_revision()


def _read_schema_revision(path: Path) -> str | None:
    """Return the Alembic revision of a database, or None if it has none."""
    with closing(sqlite3.connect(path)) as database:
        if not list_columns(database, "alembic_version"):
            return None
        return database.execute("SELECT MAX(version_num) FROM alembic_version").fetchone()[0]


def _write_migrated_copy(path: Path, copy_path: Path) -> None:
    """Back up the database at `path`, and write one with the current schema to `copy_path`."""
    candidates = (path.with_name(f"{path.name}.backup-{number}") for number in count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    with (
        atomic_write(backup_path) as temporary_path,
        closing(sqlite3.connect(path)) as database,
        closing(sqlite3.connect(temporary_path)) as backup,
    ):
        database.backup(backup)
    shutil.copyfile(backup_path, copy_path)
    try:
        _upgrade_schema(copy_path)
        outcome = "It was migrated"
    except Exception as error:  # A migration script may raise any exception.
        _remove_database(copy_path)
        _write_empty_database(copy_path)
        outcome = (
            f"Its migration failed with {type(error).__name__}, so its rows were copied to a new "
            "database"
        )
        if incomplete_tables := _copy_rows(backup_path, copy_path):
            outcome += (
                f", except for some in the tables {', '.join(incomplete_tables)}. "
                "`optenh run STUDY_DIRECTORY` logs a study again from its ledger"
            )
    logger.warning(
        f"{path} is from another version of MLflow. {outcome}. The backup is {backup_path}"
    )


def _copy_rows(source_path: Path, destination_path: Path) -> list[str]:
    """Copy the columns that both databases have, and return the tables that lose rows."""
    incomplete_tables = []
    with closing(sqlite3.connect(destination_path)) as database, database:
        database.execute("ATTACH ? AS source", [str(source_path)])
        tables = database.execute(
            "SELECT name FROM source.sqlite_schema "
            "WHERE type = 'table' AND name != 'alembic_version' AND name NOT LIKE 'sqlite%'"
        ).fetchall()
        for (table,) in tables:
            destination_columns = list_columns(database, table)
            columns = ", ".join(
                f'"{column}"'
                for column in list_columns(database, table, schema="source")
                if column in destination_columns
            )
            copied_count = 0
            if columns:
                copied_count = database.execute(
                    f'INSERT OR IGNORE INTO main."{table}" ({columns}) '
                    f'SELECT {columns} FROM source."{table}"'
                ).rowcount
            (row_count,) = database.execute(f'SELECT COUNT(*) FROM source."{table}"').fetchone()
            if copied_count < row_count:
                incomplete_tables.append(table)
    return incomplete_tables


def list_columns(database: sqlite3.Connection, table: str, schema: str = "main") -> list[str]:
    """Return the column names of `table`. The list is empty if there is no such table."""
    rows = database.execute("SELECT name FROM pragma_table_info(?, ?)", [table, schema])
    return [name for (name,) in rows]


def _write_empty_database(path: Path) -> None:
    """MLflow's schema migrations take a second, so their result is cached for each version."""
    template_path = _get_template_path()
    if template_path.is_file():
        shutil.copyfile(template_path, path)
        return
    _upgrade_schema(path)
    with suppress(OSError, InputError):  # The cache directory may be read-only.
        create_output_directory(template_path.parent)
        with atomic_write(template_path, per_process=True) as temporary_path:
            shutil.copyfile(path, temporary_path)


def _upgrade_schema(path: Path) -> None:
    """Create or migrate the schema, and close the file: Windows cannot rename an open file.

    MLflow's public client keeps its connections open, so this uses the functions that
    `mlflow db upgrade` uses.
    """
    from mlflow.store.db import utils

    engine = utils.create_sqlalchemy_engine(to_sqlite_uri(path))
    try:
        if _read_schema_revision(path):
            utils._upgrade_db(engine)
        else:
            utils._initialize_tables(engine)
    finally:
        engine.dispose()


def _get_template_path() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("optenh") / f"mlflow-{version('mlflow')}.db"


def _remove_database(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def relocate_artifact_uris(output_directory: Path) -> None:
    """Update the default database's artifact URIs after `output_directory` was moved or copied.

    MLflow stores them as absolute URIs, and has no API to change them.
    """
    database_path = output_directory / DATABASE_NAME
    if not database_path.is_file():
        return
    artifact_root = (output_directory / ARTIFACT_DIRECTORY_NAME).as_uri()
    with suppress(sqlite3.Error), closing(sqlite3.connect(database_path)) as database, database:
        for table, column in ARTIFACT_URI_COLUMNS.items():
            update = f"UPDATE {table} SET {column} = ? WHERE {column} = ?"
            for (old_uri,) in database.execute(f"SELECT {column} FROM {table}").fetchall():
                old_parent, _, suffix = str(old_uri).rpartition(f"/{ARTIFACT_DIRECTORY_NAME}")
                if old_parent.startswith("file:") and old_parent != output_directory.as_uri():
                    database.execute(update, [artifact_root + suffix, old_uri])
