"""The page sequence of each listener, and the storage of their answers.

Each answered page is one JSON file in `answers/`. `ratings.csv` is rebuilt from those files.
Each name has one active session, whose ID is a file in `sessions/`.
"""

import hashlib
import json
import random
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from optenh._internal.filesystem import create_output_directory, write_csv, write_text
from optenh.errors import InputError
from optenh.listening.stimuli import (
    REFERENCE_SYSTEM,
    MushraItem,
    MushraTestDefinition,
    get_audio_path,
)

RATINGS_FILE = "ratings.csv"
ANSWERS_DIRECTORY = "answers"
SESSIONS_DIRECTORY = "sessions"


class RatingRow(TypedDict):
    """One rating: an element of an answer file, and a row of `ratings.csv` in column order."""

    file: str
    reference: str
    system: str
    condition: str
    utterance: str
    listener: str
    scale: str
    rating: int
    comment: str


@dataclass(frozen=True, kw_only=True)
class Page:
    """One item, rated on one scale.

    Attributes:
        systems: The system behind each slider, from left to right.
        is_training: Whether this is a practice page, whose ratings are discarded.
    """

    scale: str
    item: MushraItem
    systems: list[str]
    is_training: bool


class ListenerSessionStore:
    """The sessions of all listeners of one test. All methods are thread-safe.

    A listener is identified by a case-insensitive name.

    Args:
        test_directory: Contains `test.json`, the audio files and any earlier answers.
    """

    def __init__(self, test_directory: Path) -> None:
        self.test_directory = test_directory
        self._definition = MushraTestDefinition.from_directory(test_directory)
        self._lock = threading.Lock()
        self._answers_directory = test_directory / ANSWERS_DIRECTORY
        create_output_directory(self._answers_directory)
        answer_paths = sorted(self._answers_directory.glob("*.json"))
        self._answers = {path.stem: _read_answer_file(path) for path in answer_paths}
        self._write_ratings_file()

    def list_pages(self, listener: str) -> list[Page]:
        """Return all pages of `listener`, in a random order that is the same on every call."""
        rng = random.Random(self._hash_with_secret(listener))
        definition = self._definition
        pages = []
        for scale in definition.scales:
            for item in [definition.training, *_shuffle_entries(definition.items, rng)]:
                systems = _shuffle_entries(definition.systems, rng)
                is_training = item == definition.training
                pages.append(Page(scale=scale, item=item, systems=systems, is_training=is_training))
        return pages

    def get_next_page_index(self, listener: str) -> int:
        """Return the index of the first unanswered page, or the page count if there is none."""
        page_count = len(self.list_pages(listener))
        for page_index in range(page_count):
            if self._get_answer_id(listener, page_index) not in self._answers:
                return page_index
        return page_count

    def start_session(self, listener: str, *, replace_existing: bool) -> str | None:
        """Make a new session the only active one of `listener`, and return its ID.

        Returns:
            None if the name already has a session or answers and `replace_existing` is False.
        """
        with self._lock:
            is_name_used = self.get_session_id(listener) or self.get_next_page_index(listener) > 0
            if is_name_used and not replace_existing:
                return None
            session_id = secrets.token_hex(16)
            path = self._get_session_path(listener)
            path.parent.mkdir(exist_ok=True)
            write_text(path, session_id)
            return session_id

    def get_session_id(self, listener: str) -> str | None:
        """Return the ID of the active session of `listener`, or None if there is none."""
        path = self._get_session_path(listener)
        return path.read_text() if path.exists() else None

    def get_token(self, listener: str) -> str:
        """Return the token that proves that an answer of `listener` belongs to this test."""
        # The prefix makes it differ from the hash that seeds the order, which must stay secret.
        return self._hash_with_secret(f"\n{listener}")

    def read_audio(self, listener: str, page_index: int, slot: int) -> bytes:
        """Return the WAV file of one slot: 0 is the open reference, and 1 is the first slider.

        Raises:
            IndexError: If `page_index` or `slot` is out of range.
        """
        page = self.list_pages(listener)[page_index]
        system = [REFERENCE_SYSTEM, *page.systems][slot]
        return (self.test_directory / get_audio_path(page.item, system)).read_bytes()

    def save_answer(
        self, listener: str, page_index: int, ratings: Sequence[int], comment: str
    ) -> bool:
        """Write the answer to one page to disk, unless the page is already answered.

        Args:
            listener: The listener's name.
            page_index: An index into `list_pages(listener)`.
            ratings: One rating from 0 to 100 for each slider, from left to right.
            comment: Free text about the page.

        Returns:
            False if the page already has a different answer, which is kept.
        """
        page = self.list_pages(listener)[page_index]
        answer_id = self._get_answer_id(listener, page_index)
        rows = [
            RatingRow(
                file=get_audio_path(page.item, system),
                reference=get_audio_path(page.item, REFERENCE_SYSTEM),
                system=system,
                condition=page.item.condition,
                utterance=page.item.name,
                listener=listener,
                scale=page.scale,
                rating=rating,
                comment=comment,
            )
            for system, rating in zip(page.systems, ratings, strict=True)
            if not page.is_training
        ]
        with self._lock:
            if answer_id not in self._answers:
                write_text(self._answers_directory / f"{answer_id}.json", json.dumps(rows))
                self._answers[answer_id] = rows
            self._write_ratings_file()
            stored_rows = self._answers[answer_id]
            return [row | {"listener": listener} for row in stored_rows] == rows

    def _hash_with_secret(self, text: str) -> str:
        message = f"{self._definition.secret} {text.casefold()}"
        return hashlib.sha256(message.encode()).hexdigest()[:20]

    def _get_answer_id(self, listener: str, page_index: int) -> str:
        return f"{self._hash_with_secret(listener)}-{page_index:04d}"

    def _get_session_path(self, listener: str) -> Path:
        return self.test_directory / SESSIONS_DIRECTORY / f"{self._hash_with_secret(listener)}.txt"

    def _write_ratings_file(self) -> None:
        """Write all ratings. A name keeps its first spelling, so that it counts as one listener."""
        spellings: dict[str, str] = {}
        rows = [
            row | {"listener": spellings.setdefault(row["listener"].casefold(), row["listener"])}
            for answer_id in sorted(self._answers)
            for row in self._answers[answer_id]
        ]
        write_csv(self.test_directory / RATINGS_FILE, list(RatingRow.__annotations__), rows)


def _read_answer_file(path: Path) -> list[RatingRow]:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(
            f"{path} is corrupt: expected JSON. Restore it, or delete it to repeat that page"
        ) from None


def _shuffle_entries[Entry](entries: Sequence[Entry], rng: random.Random) -> list[Entry]:
    """Return a shuffled copy of `entries`.

    Unlike `shuffle()`, `random()` is guaranteed to give the same sequence in all Python versions,
    so the order survives an upgrade in the middle of a session.
    """
    return sorted(entries, key=lambda _: rng.random())
