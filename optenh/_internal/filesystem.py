"""Atomic file writes, output directories and directory locks."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from optenh.errors import InputError

LOCK_FILE_NAME = ".lock"
# A spreadsheet program evaluates a CSV cell that starts with one of these as a formula.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def create_output_directory(path: Path) -> None:
    """Create the directory `path` and its parents. Raise InputError unless it is then writable."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"can't create the directory {path}: {error.strerror}; choose another output path"
        ) from None
    check_output_directory(path)


def check_output_directory(path: Path) -> None:
    """Raise InputError unless `path` is a writable directory, or can be created as one."""
    ancestor = next(filter(os.path.lexists, [path, *path.parents]))
    if not ancestor.is_dir():
        raise InputError(
            f"can't create the directory {path}: {ancestor} is not a directory; "
            "choose another output path"
        )
    if not os.access(ancestor, os.W_OK):
        raise InputError(f"the directory {ancestor} is read-only; choose another output path")


@contextmanager
def lock_directory(directory: Path, error_message: str) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, which is also released if the process is killed.

    Raises:
        InputError: With `error_message`, if the directory is already locked.
    """
    from filelock import FileLock, Timeout  # The import takes 0.1 s.

    try:
        lock = FileLock(directory / LOCK_FILE_NAME, blocking=False).acquire()
    except Timeout:
        raise InputError(error_message) from None
    with lock:
        yield


@contextmanager
def atomic_write(path: Path, *, per_process: bool = False) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted if not.

    Args:
        path: The destination file.
        per_process: Whether to put the process ID in the temporary name. Required if several
            processes may write `path` concurrently.
    """
    process_suffix = f".{os.getpid()}" if per_process else ""
    temporary_path = path.with_name(f".{path.name}{process_suffix}.part")
    try:
        yield temporary_path
        move_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def move_file(source_path: Path, destination_path: Path) -> None:
    """Flush a closed file to disk, and rename it atomically within its file system."""
    with source_path.open("r+b") as file:
        os.fsync(file.fileno())
    source_path.replace(destination_path)
    _sync_directory(destination_path.parent)


def _sync_directory(directory: Path) -> None:
    """Flush the directory's entries to disk, so that a rename persists after a power failure."""
    if os.name != "posix":
        return
    descriptor = os.open(directory, os.O_RDONLY)
    with suppress(OSError):  # Some network file systems don't support it.
        os.fsync(descriptor)
    os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8, without newline translation."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV file atomically. Text that looks like a formula gets a leading apostrophe.

    Args:
        path: The destination file.
        columns: The column names, in order.
        rows: Values by column name, consumed lazily. A missing value or NaN is an empty cell.
    """
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escape_cell, columns))
        for row in rows:
            writer.writerow([_escape_cell(row.get(column)) for column in columns])


def _escape_cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_PREFIXES) else value
    is_nan = value != value
    return None if is_nan else value
