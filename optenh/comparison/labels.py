"""Inferring the talkers, rooms and conditions of recordings from their paths."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path, PurePosixPath

from optenh.comparison.items import SHARED_REFERENCE_LABEL, Item
from optenh.errors import InputError
from optenh.scenes.grouping import GroupKind, find_explicit_labels, group_files

MAX_INFERRED_CONDITION_COUNT = 20


def complete_labels(items: Sequence[Item], *, infer_conditions: bool) -> list[Item]:
    """Return `items` with each label that none of them has, where their paths show it."""
    names = [item.name for item in items]
    references = [item.reference_path for item in items]
    # Only the references' names are certain not to have a level for the noise or the SNR.
    reference_names = _get_relative_names(references)
    has_shared_reference = len(set(reference_names)) < len(reference_names)
    inferred_labels = {
        "talker": find_explicit_labels(names, GroupKind.TALKER)
        or _infer_talkers(reference_names)
        or _infer_talkers(names),
        "room": find_explicit_labels(names, GroupKind.ROOM),
        "condition": _infer_conditions(names) if infer_conditions else None,
        SHARED_REFERENCE_LABEL: reference_names if has_shared_reference else None,
    }
    new_labels = {
        key: labels
        for key, labels in inferred_labels.items()
        if labels and not any(item.labels.get(key) for item in items)
    }
    return [
        replace(item, labels={**item.labels, **{key: new_labels[key][i] for key in new_labels}})
        for i, item in enumerate(items)
    ]


def strip_common_directory(paths: Sequence[Path]) -> list[str]:
    """Return each path relative to the deepest directory that contains all, with slashes."""
    absolute_paths = [os.path.normpath(path.absolute()) for path in paths]
    directory = os.path.commonpath(list(map(os.path.dirname, absolute_paths)))
    return [Path(path).relative_to(directory).as_posix() for path in absolute_paths]


def _get_relative_names(paths: Sequence[Path | None]) -> list[str]:
    """Return `strip_common_directory(paths)`, or an empty list if any is None."""
    known_paths = [path for path in paths if path]
    return strip_common_directory(known_paths) if len(known_paths) == len(paths) > 0 else []


def _infer_talkers(names: Sequence[str]) -> list[str] | None:
    """Return the talker of each file, or None unless the names show several talkers."""
    paths = list(map(Path, strip_common_directory(list(map(Path, names))))) if names else []
    try:
        groups = group_files(Path(), sorted(set(paths)), GroupKind.TALKER)
    except InputError:
        return None
    talkers = {path: talker for talker, group in groups.items() for path in group}
    return [talkers.get(path, "") for path in paths] if len(groups) > 1 else None


def _infer_conditions(names: Sequence[str]) -> list[str] | None:
    """Return the outermost subdirectory that varies, unless it has too many values."""
    parents = [PurePosixPath(name).parent.parts for name in names]
    for level in zip_longest(*parents, fillvalue=""):
        if 1 < len(set(level)) <= MAX_INFERRED_CONDITION_COUNT:
            return list(level)
    return None
