"""Paths in saved configuration files, which remain valid when a project or a file is moved.

A loaded configuration has absolute paths. A saved one has paths relative to the file, which remain
valid if the project is moved as a whole. The original absolute paths can be stored with it, for the
case that only the saved file is moved.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from optenh.config.base import map_leaves

# Matches any string. The suffix is that of a function reference, `file.py:function`.
PATH_PATTERN = re.compile(r"(?P<path>.*?)(?P<suffix>(?<=\.py):[\w.]+)?", re.DOTALL)


def relativize_paths(
    data: Any, directory: Path, path_filter: Callable[[str], bool] = os.path.isfile
) -> tuple[Any, dict[str, str]]:
    """Make the absolute paths in nested dicts and lists relative to `directory`.

    A path stays absolute if it shares no more with `directory` than the home directory or one of
    its parents: it is then not part of the same project.

    Args:
        data: A configuration value.
        directory: The directory of the file that `data` is saved in.
        path_filter: Returns whether a string is a path. By default, it must name a file.

    Returns:
        The converted copy of `data`, and the original of each converted string.
    """
    directory = directory.resolve()
    home_directory = Path(os.path.expanduser("~"))  # noqa: PTH111 (pathlib raises if it is unset)
    project_directories = [
        parent
        for parent in (directory, *directory.parents[:-1])
        if not home_directory.is_relative_to(parent)
    ]
    original_paths = {}

    def relativize_path(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        path, suffix = _split_suffix(value)
        if not (any(map(Path(path).is_relative_to, project_directories)) and path_filter(path)):
            return value
        relative_path = Path(os.path.relpath(path, directory)).as_posix()
        # Without a slash, a program would be looked up on the PATH.
        prefix = "" if relative_path.startswith("../") else "./"
        converted = f"{prefix}{relative_path}{suffix}"
        original_paths[converted] = value
        return converted

    return map_leaves(relativize_path, data), original_paths


def restore_paths(data: Any, directory: Path, original_paths: Mapping[str, str]) -> Any:
    """Invert `relativize_paths`. A path that doesn't exist relative to `directory` is the original.

    Args:
        data: A configuration value from a saved file.
        directory: The present directory of that file.
        original_paths: The second result of `relativize_paths`.
    """
    directory = directory.resolve()

    def restore_path(value: Any) -> Any:
        if not (isinstance(value, str) and value in original_paths):
            return value
        relative_path, suffix = _split_suffix(value)
        # Don't resolve symbolic links: a virtual environment's python depends on its location.
        path = Path(os.path.normpath(directory / relative_path))
        return f"{path}{suffix}" if path.exists() else str(original_paths[value])

    return map_leaves(restore_path, data)


def _split_suffix(value: str) -> tuple[str, str]:
    match = PATH_PATTERN.fullmatch(value)
    assert match
    return match["path"], match["suffix"] or ""
