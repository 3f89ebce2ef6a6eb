"""A study's directory: its file names, and the comparison of saved configurations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from optenh.errors import InputError

STUDY_FILE = "study.yaml"
JOURNAL_FILE = "ledger.jsonl"
TRIALS_FILE = "trials.csv"
PRESET_FILE = "best.yaml"
RESULT_FILE = "result.json"
HELD_OUT_FILE = "held_out.csv"
REPORT_FILE = "report.html"
WORKER_ERROR_LOG = "worker_errors.log"
EXAMPLES_DIRECTORY = "examples"
LISTENING_DIRECTORY = "listening"
HEARING_LOSS_PREFIX = "heard-"  # Marks example audio after the hearing loss simulation.


class Difference(NamedTuple):
    """A value that differs between two configurations. `key` is its dotted path."""

    key: str
    old: Any
    new: Any


def find_differences(old: Any, new: Any, key: str = "") -> Iterator[Difference]:
    """Yield the values that differ between two trees of dicts and lists, rooted at `key`."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old = dict(enumerate(old))
        new = dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for child in old | new:
            child_key = f"{key}.{child}" if key else child
            yield from find_differences(old.get(child, "unset"), new.get(child, "unset"), child_key)
    elif old != new:
        yield Difference(key, old, new)


def get_example_path(study_directory: Path, scene_index: int, system: str) -> Path:
    """Return the path of the example audio of one test scene and system."""
    return study_directory / EXAMPLES_DIRECTORY / f"{scene_index:04d}-{system}.flac"


def require_result_file(study_directory: Path, file_name: str) -> Path:
    """Return the path of a file that every finished study has.

    Raises:
        InputError: The study is unfinished, or `study_directory` contains no study.
    """
    path = study_directory / file_name
    if path.is_file():
        return path
    if (study_directory / JOURNAL_FILE).is_file():
        raise InputError(
            f"the study in {study_directory} is not finished: {file_name} is missing; run the "
            "study again to resume it"
        )
    nested_studies = sorted(match.parent for match in study_directory.glob(f"*/{RESULT_FILE}"))
    if nested_studies:
        remedy = f"did you mean {nested_studies[0]}?"
    else:
        remedy = "expected a path such as runs/quickstart"
    raise InputError(f"{study_directory} is not a study directory; {remedy}")
