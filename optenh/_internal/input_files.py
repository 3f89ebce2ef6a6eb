"""Finding the files that a command's options refer to, so that no output replaces them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from optenh._internal.outputs import OutputHistory
from optenh.config.base import LocatedString, get_base_directory, resolve_path
from optenh.config.yaml_io import YAML_SUFFIXES, read_yaml
from optenh.errors import InputError


def iterate_input_files(*options: object) -> Iterator[Path]:
    """Yield the files that `options` name, and those that the YAML files among them name.

    Args:
        *options: Values, or nested lists, mappings and models of values. A path may have the form
            `FILE:NAME`. A directory, such as a study's or a model's, stands for its files, except
            the outputs that commands have written into it.
    """
    paths = list(iterate_named_paths(options))
    history = OutputHistory()
    for directory in filter(os.path.isdir, paths):
        yield from (path for path in directory.rglob("*") if not history.is_output(path))
    files = list(filter(os.path.isfile, paths))
    for file in files:  # A breadth-first search: the loop appends to the list.
        yield file
        if file.suffix.lower() in YAML_SUFFIXES:
            with suppress(InputError):  # The file's own reader reports the error.
                named_files = filter(os.path.isfile, iterate_named_paths(read_yaml(file)))
                files += set(named_files).difference(files)


def iterate_named_paths(value: object) -> Iterator[Path]:
    """Yield each existing file or directory that a string or a path nested in `value` names."""
    if isinstance(value, BaseModel):
        yield from iterate_named_paths(dict(value))
    elif isinstance(value, Mapping):
        yield from iterate_named_paths(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iterate_named_paths(item)
    elif isinstance(value, str | os.PathLike):
        parts = os.fspath(value).split(":")
        for part_count in range(len(parts), 0, -1):
            text = LocatedString.from_source(
                ":".join(parts[:part_count]), "", get_base_directory(value)
            )
            with suppress(ValueError, RuntimeError):  # A null character, or an unknown ~user.
                if text and (path := resolve_path(text)).exists():
                    yield path
