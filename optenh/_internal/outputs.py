"""The policy that decides which existing files a command may replace.

An input is never replaced. Any other file is replaced only if optenh wrote its present content for
the same purpose, or if the user sets `overwrite`.

Each output directory has a hidden manifest with one JSON line for each file that was written there.
It holds file names, so it stays valid in a moved or copied directory. Lines are only appended, so
concurrent commands need no lock. A line is appended before its file is renamed into the directory,
so both the old and the new content are recognised after an interruption.
"""

import json
import os
import secrets
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

from optenh._internal.filesystem import check_output_directory, create_output_directory, move_file
from optenh._internal.fingerprint import compute_file_digest
from optenh.errors import InputError

MANIFEST_FILE = ".optenh-outputs"


class Purpose(Enum):
    """The kind of an output file. Manifests store the names, and error messages show the values."""

    SCORES = "a table of scores"
    ENHANCED_AUDIO = "enhanced audio"
    SCENES = "simulated scenes"
    VALIDATION = "a validation report"
    COMPOSITE = "a composite measure"
    SUBMISSION = "a submission"
    STARTER_STUDY = "a starter study"
    SENSITIVITY = "a sensitivity analysis"
    NOTEBOOK = "an analysis notebook"
    EXPORT = "exported parameters"
    TEST_VECTORS = "test vectors"
    COMPARISON = "a comparison"


class OutputHistory:
    """The files that optenh has written. Each directory's manifest is read once."""

    def __init__(self) -> None:
        self._digests: dict[tuple[Path, str], set[str]] = defaultdict(set)
        self._loaded_directories: set[Path] = set()

    def get_digests(self, path: Path, purpose: Purpose) -> set[str]:
        """Return the digest of each content that was written to `path` for `purpose`."""
        if path.parent not in self._loaded_directories:
            self._load_manifest(path.parent)
        return self._digests[path, purpose.name]

    def is_output(self, path: Path) -> bool:
        """Return whether optenh wrote `path` for any purpose. It may have been edited since."""
        return any(self.get_digests(path, purpose) for purpose in Purpose)

    def _load_manifest(self, directory: Path) -> None:
        self._loaded_directories.add(directory)
        with suppress(OSError), (directory / MANIFEST_FILE).open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # A full disk leaves an incomplete line.
                    name, purpose_name, digest = json.loads(line)
                    self._digests[directory / name, purpose_name].add(digest)


class OutputPlan:
    """The files that one command will write or remove. Create it before any work.

    Args:
        purpose: The kind of the files.
        paths: The files.
        inputs: The files that the command reads. They are consumed only if one of `paths` exists.
        overwrite: Whether to replace a file that is not an unedited output for `purpose`.

    Raises:
        InputError: One of `paths` must not be replaced, or cannot be written.
    """

    def __init__(
        self, purpose: Purpose, paths: Iterable[Path], *, inputs: Iterable[Path], overwrite: bool
    ) -> None:
        self._purpose = purpose
        self._overwrite = overwrite
        paths = list(paths)
        for directory in {path.parent for path in paths}:
            check_output_directory(directory)
        existing_paths = [path for path in paths if os.path.lexists(_resolve_parent(path))]
        if existing_paths:
            _check_no_input(existing_paths, inputs)
        history = OutputHistory()
        self._approved_versions = {_get_file_version(path) for path in existing_paths}
        for path in existing_paths:
            self._check_replaceable(path, history)

    @contextmanager
    def stage_file(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path with the same name, which replaces `path` if no error occurs."""
        with self.stage_directory(path.parent) as staging_directory:
            yield staging_directory / path.name

    @contextmanager
    def stage_directory(self, directory: Path) -> Iterator[Path]:
        """Yield an empty directory, whose files are moved to `directory` if no error occurs."""
        create_output_directory(directory)
        # tempfile's directories are private, and on Windows their files would inherit that.
        staging_directory = directory / f".optenh-{secrets.token_hex(8)}"
        staging_directory.mkdir()
        try:
            yield staging_directory
            for staged_path in list(staging_directory.iterdir()):
                path = directory / staged_path.name
                self._check_unchanged(path)
                _append_record(path, self._purpose, compute_file_digest([staged_path]))
                move_file(staged_path, path)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def remove_file(self, path: Path) -> None:
        """Remove one of the plan's files, if it exists."""
        self._check_unchanged(path)
        path.unlink(missing_ok=True)

    def _check_unchanged(self, path: Path) -> None:
        """Apply the policy again if `path` was created or modified while the command ran."""
        if os.path.lexists(path) and _get_file_version(path) not in self._approved_versions:
            self._check_replaceable(path, OutputHistory())

    def _check_replaceable(self, path: Path, history: OutputHistory) -> None:
        resolved_path = _resolve_parent(path)
        if resolved_path.exists() and not resolved_path.is_file():
            raise InputError(f"{path} exists and is not a regular file; choose another output path")
        if self._overwrite:
            return
        digests = history.get_digests(resolved_path, self._purpose)
        if not (digests and resolved_path.exists()):
            cause = f"exists, and optenh did not write it as {self._purpose.value}"
        elif compute_file_digest([resolved_path]) not in digests:
            cause = "was modified after optenh wrote it"
        else:
            return
        raise InputError(f"{path} {cause}; choose another output path, or add --overwrite")


def _check_no_input(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    inputs_by_id = {_get_file_id(path): path for path in inputs if path.exists()}
    for path in map(_resolve_parent, paths):
        if path.exists() and (input_path := inputs_by_id.get(_get_file_id(path))):
            raise InputError(
                f"the output would overwrite the input {input_path}; choose another output path"
            )


def _append_record(path: Path, purpose: Purpose, digest: str) -> None:
    # The leading newline terminates an incomplete line. One unbuffered write appends atomically.
    line = "\n" + json.dumps([path.name, purpose.name, digest])
    with path.with_name(MANIFEST_FILE).open("ab", buffering=0) as file:
        file.write(line.encode())


def _resolve_parent(path: Path) -> Path:
    """Return the file that `path` names once its directories exist, as for `new/../a.csv`."""
    return path.parent.resolve() / path.name


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode, which identify a file across links and letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _get_file_version(path: Path) -> tuple[int, int, int]:
    """Return the inode, modification time and size, which change when a file is written."""
    status = _resolve_parent(path).lstat()
    return status.st_ino, status.st_mtime_ns, status.st_size
