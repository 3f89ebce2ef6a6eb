"""Finding each item's file in a system's directory."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from optenh.audio.file_index import FileIndex
from optenh.audio.io import OUTPUT_FORMATS
from optenh.comparison.items import Item


def match_files(items: Sequence[Item], file_names: Sequence[str]) -> list[str | None]:
    """Return the one of `file_names` that belongs to each item, or None. No file serves two items.

    Args:
        items: The items.
        file_names: Paths relative to the system's directory, with slashes.
    """
    index = FileIndex(file_names, match_file_ids=True)
    matches = [next(filter(None, map(index.find_match, _list_names(item))), None) for item in items]
    match_counts = Counter(matches)
    return [
        match if match and (match_counts[match] == 1 or _has_same_path(item, match)) else None
        for item, match in zip(items, matches, strict=True)
    ]


def describe_missing_file(item: Item, directory: Path, index: FileIndex) -> str:
    """Return why `match_files` found no file for `item` in `directory`, whose files `index` has."""
    path = PurePosixPath(item.name)
    candidates = index.list_candidates(item.name)
    is_ambiguous = len(candidates) > 1 and (
        not path.parent.name or PurePosixPath(candidates[0]).parent.name == path.parent.name
    )
    if is_ambiguous:
        return f"both {candidates[0]} and {candidates[1]} in {directory} could be its output"
    return "the file is missing"


def _list_names(item: Item) -> list[str]:
    names = [item.name, *item.aliases]
    # `optenh enhance` appends .wav to a suffix that it cannot write.
    unwritable_names = [name for name in names if Path(name).suffix.lower() not in OUTPUT_FORMATS]
    return names + [f"{name}.wav" for name in unwritable_names]


def _has_same_path(item: Item, file_name: str) -> bool:
    def normalize_path(name: str) -> PurePosixPath:
        return PurePosixPath(name.casefold()).with_suffix("")

    return normalize_path(file_name) in map(normalize_path, _list_names(item))
