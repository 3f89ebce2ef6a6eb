"""Matching of audio files by name and directory, without guessing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from optenh.audio.io import AUDIO_SUFFIXES

# In the Deep Noise Suppression Challenge's data, a pair's names share only this part.
FILE_ID_PATTERN = re.compile(r"(?<![a-z])fileid_\d+")

# The normalised components of a path, innermost first: `A/b.wav` is `("b", "a")`.
type PathKey = tuple[str, ...]


class FileIndex:
    """Matches paths by their trailing components, ignoring case and the audio extension.

    Args:
        paths: The paths to search, relative to their root and with forward slashes.
        match_file_ids: Whether names with the same `fileid_N` are equal. That identifies a file's
            reference, but not the file itself.
    """

    def __init__(self, paths: Iterable[str], *, match_file_ids: bool = False) -> None:
        self._match_file_ids = match_file_ids
        self._paths_by_tail: dict[PathKey, list[str]] = defaultdict(list)
        self._directory_names: set[str] = set()
        for path in paths:
            key = self._build_key(path)
            self._directory_names.update(key[1:])
            for length in range(1, len(key) + 1):
                self._paths_by_tail[key[:length]].append(path)

    def list_candidates(self, path: str, root: str = "") -> list[str]:
        """Return the indexed paths that share the most trailing components with `root`/`path`."""
        key = self._build_key(f"{root}/{path}")
        for length in range(len(key), 0, -1):
            if candidates := self._paths_by_tail.get(key[:length]):
                return candidates
        return []

    def find_match(self, path: str, root: str = "") -> str | None:
        """Return the only candidate, or None if there are several or its directory contradicts.

        Args:
            path: The path to match, with forward slashes.
            root: The directory that `path` is relative to. It can select among candidates, and
                contradicts one only by naming another directory of the index.
        """
        candidates = self.list_candidates(path, root)
        if path in candidates and not root:
            return path
        if len({self._build_key(candidate) for candidate in candidates}) != 1:
            return None
        if len(candidates) > 1:  # They differ only in extension, case or the text around an ID.
            name = path.rpartition("/")[2].casefold()
            candidates = [
                other for other in candidates if f"/{other.casefold()}".endswith(f"/{name}")
            ]
        if len(candidates) != 1 or self._has_contradiction(path, root, candidates[0]):
            return None
        return candidates[0]

    def _has_contradiction(self, path: str, root: str, candidate: str) -> bool:
        """Return whether the innermost directories that differ denote different recordings."""
        key = self._build_key(f"{root}/{path}")
        candidate_key = self._build_key(candidate)
        for depth, (name, candidate_name) in enumerate(zip(key, candidate_key, strict=False)):
            if name == candidate_name:
                continue
            if candidate_name in re.split(r"[\W_]", key[0]):  # As in p226/p226_001.wav.
                return False
            is_in_root = depth >= len(self._build_key(path))
            return not is_in_root or (name in self._directory_names and name not in candidate_key)
        return False

    def _build_key(self, path: str) -> PathKey:
        path = unicodedata.normalize("NFC", path).casefold()  # macOS decomposes accents.
        stem, dot, extension = path.rpartition(".")
        if dot + extension in AUDIO_SUFFIXES:
            path = stem
        components = [part for part in reversed(path.split("/")) if part not in ("", ".", "..")]
        if self._match_file_ids and components and (match := FILE_ID_PATTERN.search(components[0])):
            components[0] = match[0]
        return tuple(components)
