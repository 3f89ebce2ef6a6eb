"""The trial journal, `ledger.jsonl`: one checksummed JSON line for each trial, in trial order."""

import json
import os
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple, Self

from optenh.errors import InputError
from optenh.search.trial import TrialRecord

CHECKSUM_SEPARATOR = b', "crc": '


class TrialKey(NamedTuple):
    """Identifies a trial within a study. `condition` is empty except in a per-condition search."""

    enhancer: str
    condition: str
    number: int

    @classmethod
    def from_trial(cls, trial: TrialRecord) -> Self:
        """Return the key of `trial`."""
        return cls(trial.enhancer, trial.condition, trial.number)


class TrialJournal:
    """The journal, opened for appending by the process that holds the study directory's lock.

    Opening it removes an incomplete last line, which a crash can leave.

    Attributes:
        path: The journal file.
        trials: All recorded trials, in the order of the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.trials = read_journal(path)
        with path.open("ab") as file:
            file.truncate(len(_read_complete_lines(path)))

    def get_trials(self, enhancer: str, condition: str = "") -> list[TrialRecord]:
        """Return the trials of one search."""
        return [t for t in self.trials if t.enhancer == enhancer and t.condition == condition]

    def append(self, trial: TrialRecord) -> None:
        """Write `trial` and flush it to the disk."""
        unclosed_json = json.dumps(trial.to_dict(), allow_nan=False).encode().removesuffix(b"}")
        with self.path.open("ab") as file:
            file.write(_append_checksum(unclosed_json) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.trials.append(trial)


def read_journal(path: Path) -> list[TrialRecord]:
    """Return the trials in a journal file, ignoring an incomplete last line.

    Raises:
        InputError: A line is corrupt, or the trials of a search aren't numbered consecutively.
    """
    trials = []
    trial_counts: Counter[tuple[str, str]] = Counter()
    for line_number, line in enumerate(_read_complete_lines(path).splitlines(), start=1):
        trial = _parse_line(line)
        if trial is None:
            raise _create_damage_error(path, line_number, "invalid checksum or content")
        expected_number = trial_counts[trial.enhancer, trial.condition]
        if trial.number != expected_number:
            cause = f"expected trial {expected_number}, got {trial.number}"
            raise _create_damage_error(path, line_number, cause)
        trial_counts[trial.enhancer, trial.condition] += 1
        trials.append(trial)
    return trials


def _parse_line(line: bytes) -> TrialRecord | None:
    """Return the trial in `line`, or None if the line is corrupt."""
    unclosed_json, _, _ = line.rpartition(CHECKSUM_SEPARATOR)
    if line != _append_checksum(unclosed_json):
        return None
    try:
        return TrialRecord.from_dict(json.loads(unclosed_json + b"}"))
    except KeyError, TypeError, ValueError:
        return None


def _create_damage_error(path: Path, line_number: int, cause: str) -> InputError:
    return InputError(
        f"{path}, line {line_number}: the ledger is damaged ({cause}); restore it, or delete that "
        "line and all later lines to repeat those trials"
    )


def _append_checksum(unclosed_json: bytes) -> bytes:
    """Close a JSON object with a `crc` member: the CRC-32 of all bytes before it."""
    return unclosed_json + CHECKSUM_SEPARATOR + b"%d}" % zlib.crc32(unclosed_json)


def _read_complete_lines(path: Path) -> bytes:
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]
