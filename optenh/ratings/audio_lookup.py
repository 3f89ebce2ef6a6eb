"""Resolution of the audio names in a votes table to files on disk."""

from functools import cached_property
from pathlib import Path, PurePosixPath

import pandas

from optenh.audio.file_index import FileIndex
from optenh.audio.io import find_audio_files
from optenh.errors import InputError
from optenh.ratings.votes import HIDDEN_REFERENCE_PATTERN, match_labels


class AudioDirectory:
    """Finds audio files at their path relative to `root`, or else anywhere below `root`."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a directory; check the path")
        self._root = root

    def resolve_names(self, names: pandas.Series) -> pandas.Series:
        """Return the absolute path of each name. For a missing file, it is the expected path.

        An empty name stays empty. A URL is matched like a path and never fetched.
        """
        return names.map({name: self._resolve_name(name) for name in names.unique()})

    def find_references(self, names: pandas.Series, paths: pandas.Series) -> pandas.Series:
        """Return the absolute path of each rated file's reference, or else the expected path.

        Args:
            names: The rated files, as the votes table names them.
            paths: Their absolute paths.
        """
        paths_by_name = dict(zip(names, paths, strict=True))
        return names.map(
            {name: self._find_reference(name, path) for name, path in paths_by_name.items()}
        )

    def find_system_output(self, name: str, system: str) -> str | None:
        """Return the only relative path that ends in `system/name` or `name/system`, if any."""
        for path in (f"{system}/{name}", f"{name}/{system}"):
            match = self._index.find_match(path)
            if match and "/" in match:  # A file in the root matches on one component only.
                return match
        return None

    def _resolve_name(self, name: str) -> str:
        if not name:
            return ""
        if not (self._root / name).is_file():
            name = self._index.find_match(name) or name
        return str((self._root / name).resolve())

    def _find_reference(self, rated_name: str, rated_path: str) -> str:
        if not rated_name:
            return ""
        expected_path = (self._root / PurePosixPath(rated_name).name).resolve()
        if not expected_path.is_file() and (name := self._reference_index.find_match(rated_name)):
            path = str((self._root / name).resolve())
            # If the rated files are below the root too, each would match itself.
            if path != rated_path or name != rated_name:
                return path
        return str(expected_path)

    @cached_property
    def _names(self) -> list[str]:
        return [path.relative_to(self._root).as_posix() for path in find_audio_files(self._root)]

    @cached_property
    def _index(self) -> FileIndex:
        return FileIndex(self._names)

    @cached_property
    def _reference_index(self) -> FileIndex:
        return FileIndex(self._names, match_file_ids=True)


def fill_system_outputs(votes: pandas.DataFrame, audio_directory: Path) -> pandas.DataFrame:
    """Return `votes` with a path in each `file` that is empty or is shared by several systems.

    The path is looked up below `audio_directory`, by the system and by the file name or else the
    utterance. A `file` without a match is unchanged.
    """
    is_shared = votes.groupby("file").system.transform("nunique") > 1
    names = votes.file.where(votes.file != "", votes.utterance)
    needs_lookup = (is_shared | (votes.file == "")) & (names != "") & (votes.system != "")
    if not needs_lookup.any():
        return votes
    lookup = AudioDirectory(audio_directory)
    keys = list(zip(names[needs_lookup], votes.system[needs_lookup], strict=True))
    paths = {key: lookup.find_system_output(*key) for key in set(keys)}
    files = votes.file.copy()
    files[needs_lookup] = [
        paths[key] or file for key, file in zip(keys, files[needs_lookup], strict=True)
    ]
    return votes.assign(file=files)


def fill_missing_references(votes: pandas.DataFrame) -> pandas.DataFrame:
    """Return `votes` with each empty `reference` set to its utterance's hidden reference."""
    is_hidden_reference = match_labels(votes.system, HIDDEN_REFERENCE_PATTERN)
    reference_votes = votes[is_hidden_reference & (votes.utterance != "")]
    if reference_votes.empty:
        return votes
    keys = ["test", "condition", "utterance"]
    reference_files = reference_votes.groupby(keys).file.first()
    hidden_references = votes[keys].join(reference_files, on=keys).file.fillna("")
    return votes.assign(reference=votes.reference.where(votes.reference != "", hidden_references))


def resolve_audio_paths(
    votes: pandas.DataFrame, audio_directory: Path, reference_directory: Path | None
) -> pandas.DataFrame:
    """Return `votes` with absolute paths in `file` and `reference`.

    Args:
        votes: A votes table.
        audio_directory: The directory of the rated files, and by default of the references.
        reference_directory: If given, an unnamed reference is matched to its rated file here.
    """
    signal_lookup = AudioDirectory(audio_directory)
    files = signal_lookup.resolve_names(votes.file)
    if not reference_directory:
        return votes.assign(reference=signal_lookup.resolve_names(votes.reference), file=files)
    reference_lookup = AudioDirectory(reference_directory)
    references = reference_lookup.resolve_names(votes.reference)
    matched_references = reference_lookup.find_references(votes.file, files)
    return votes.assign(
        reference=references.where(references != "", matched_references), file=files
    )


def mark_reference_copies(votes: pandas.DataFrame) -> pandas.DataFrame:
    """Return `votes` with `reference` set to `file` where the two files have equal content.

    Aggregation then treats a renamed copy of the reference as a hidden reference.
    """
    pairs = list(zip(votes.file, votes.reference, strict=True))
    references = {
        (file, reference): file if _has_equal_content(Path(file), Path(reference)) else reference
        for file, reference in set(pairs)
    }
    return votes.assign(reference=[references[pair] for pair in pairs])


def _has_equal_content(first: Path, second: Path) -> bool:
    return (
        first.is_file()
        and second.is_file()
        and first.stat().st_size == second.stat().st_size
        and first.read_bytes() == second.read_bytes()
    )
