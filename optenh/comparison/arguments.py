"""The forms in which `optenh.compare` accepts systems, and the name of its output directory."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from optenh.errors import InputError
from optenh.results.result import Result
from optenh.study.directory import PRESET_FILE

DIRECTORY_PREFIX = "comparison-"
MAX_NAME_LENGTH = 80

type PathArgument = str | os.PathLike[str] | Result
type SystemArguments = Iterable[PathArgument] | Mapping[str, PathArgument]


def format_argument(argument: object) -> str:
    """Return the text of a path, or the directory of a study's result."""
    if isinstance(argument, Result):
        return str(argument.folder)
    if not isinstance(argument, str | os.PathLike) or not os.fspath(argument):
        raise InputError(f"expected a path, a name or a study's result, got {argument!r:.80}")
    return os.fspath(argument)


def to_optional_path(argument: PathArgument | None) -> Path | None:
    """Return the path that `argument` names, or None if it is None."""
    return None if argument is None else Path(format_argument(argument)).expanduser()


def name_systems(systems: SystemArguments) -> dict[str, str]:
    """Return each system's argument by its name: its key in a mapping, or else the argument."""
    if isinstance(systems, Mapping):
        return {str(name): format_argument(argument) for name, argument in systems.items()}
    is_single = isinstance(systems, str) or not isinstance(systems, Iterable)
    arguments = list(map(format_argument, [systems] if is_single else systems))
    for argument, count in Counter(arguments).items():
        if count > 1:
            raise InputError(f"the system {argument} is listed {count} times; keep one")
    return {argument: argument for argument in arguments}


def get_directory_name(system_names: Iterable[str]) -> str:
    """Return a name such as `comparison-unprocessed-vs-quickstart`."""
    paths = [Path(name).resolve() for name in system_names]
    name = "-vs-".join(
        path.parent.name if path.name == PRESET_FILE else path.name for path in paths
    )
    return DIRECTORY_PREFIX + re.sub(r"[^\w-]", "_", name)[:MAX_NAME_LENGTH]
