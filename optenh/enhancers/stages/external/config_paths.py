"""The files that relative paths in a program's configuration file refer to.

A program resolves such a path against the file's directory or its working directory. Each run has
a copy of the file in a temporary working directory, so the paths get symbolic links there. The
values themselves stay as they are, since a string such as `fast` may only by chance name a file.
"""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from optenh.enhancers.stages.external.config_file import ConfigFile


class _Reference(NamedTuple):
    """A string that may be a relative path, and the directory that it is relative to."""

    relative_path: Path
    base_directory: Path

    @property
    def target(self) -> Path:
        return Path(os.path.normpath(self.base_directory / self.relative_path))


def write_linked_copy(config_file: ConfigFile, content: bytes, root: Path) -> Path:
    """Write `content` below `root` with the file's name, link its paths, and return its path."""
    directory = config_file.path.parent
    copy_path = _map_to_root(config_file.path, root)
    copy_path.parent.mkdir(parents=True)
    copy_path.write_bytes(content)  # Before any link exists, so the user's file is not written.
    for reference in _list_references(config_file):
        if reference.base_directory == directory:
            links = {path: path for path in _list_linked_paths(reference.target, directory)}
        else:
            name = reference.relative_path.parts[0]
            links = {directory / name: reference.base_directory / name}
        for path, target in links.items():
            link_path = _map_to_root(path, root)
            if not os.path.lexists(link_path):
                link_path.symlink_to(target)
    return copy_path


def list_referenced_files(config_file: ConfigFile) -> Iterator[Path]:
    """Yield the files that relative paths name, and those in the directories that they name."""
    for reference in _list_references(config_file):
        target = reference.target
        if not config_file.path.parent.is_relative_to(target):
            for path in _expand_prefix(target):
                yield from filter(os.path.isfile, [path, *path.rglob("*")])


def _list_references(config_file: ConfigFile) -> Iterator[_Reference]:
    """Yield each string that may be a relative path.

    Its base is the file's directory. If it names nothing there, but a file in a parent directory,
    the program is normally started in that one.
    """
    directory = config_file.path.parent
    for text in config_file.list_strings():
        path = Path(os.path.normpath(text))
        if not text or "\0" in text or path.is_absolute():
            continue
        base_directory = directory
        if not ((directory / path).exists() or os.pardir in path.parts):
            matches = (parent for parent in directory.parents if (parent / path).is_file())
            base_directory = next(matches, directory)
        yield _Reference(path, base_directory)


def _list_linked_paths(target: Path, directory: Path) -> list[Path]:
    """Return the paths to link for `target`: entries of `directory` or of one of its parents."""
    if directory.is_relative_to(target):
        return list(target.glob("*"))
    while not directory.is_relative_to(target.parent):
        target = target.parent
    return _expand_prefix(target)


def _expand_prefix(path: Path) -> list[Path]:
    """Return `path` if it exists, and files such as `model.onnx.data` that add a suffix to it."""
    paths = [path, *path.parent.glob(f"{glob.escape(path.name)}.*")]
    return list(filter(os.path.exists, paths))


def _map_to_root(path: Path, root: Path) -> Path:
    """Return the absolute `path` below `root`, so that `..` has the same meaning there."""
    return root / "root" / path.relative_to(path.anchor)
