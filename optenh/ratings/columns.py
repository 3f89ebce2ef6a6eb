"""Inference of the role of each column in a ratings table from its name.

The names and patterns here are in the form of `normalize_name`: lower case, no punctuation.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from optenh._internal.tables import Table
from optenh.audio.io import AUDIO_SUFFIXES
from optenh.config.base import normalize_name
from optenh.errors import InputError, format_unknown_name
from optenh.ratings.config import RatingsConfig
from optenh.ratings.summary_columns import find_summary_columns

QUALITY = "quality"
INTELLIGIBILITY = "intelligibility"
QUALITY_ALIASES = ("", "mos", "ovrl", "overall", "overallquality")

# The column names of each role, in order of precedence.
ROLE_ALIASES = {
    role: aliases.split()
    for role, aliases in {
        "file": "file filepathdeg filepath filename shortfilename path audio audiofile wav clip "
        "wavfile stimulus degraded fileurl signalid",
        "reference": "reference filepathref ref referencefile reffile clean",
        "system": "system ratingstimulus systemid algorithm method model "
        "conditionnum conditionid con",
        "condition": "condition",
        "utterance": "utterance trialid utteranceid sentence item scene signal",
        "listener": "listener sessionuuid listenerid participantids participant participantid "
        "subject subjectid rater workerid",
        "test": "test sessiontestid db",
        "scale": "scale attribute",
        "rating": "rating ratingscore ratings mos samplemos vote score",
        "std": "std mosstd sd stdev",
        "votes": "votes nvotes n",
    }.items()
}
ALL_ROLE_ALIASES = {alias for aliases in ROLE_ALIASES.values() for alias in aliases}

SCALE_NAMES = (
    *(QUALITY, "ovrl", "overall", "reverberation"),
    *("sig", "bak"),  # ITU-T P.835
    *(INTELLIGIBILITY, "correctness"),
    *("noi", "col", "dis", "loud"),  # Noisiness, colouration, discontinuity and loudness
)
# `mos<any name>`, or a known scale with an optional `mos` suffix. A group captures the scale.
SCALE_PATTERN = re.compile(rf"mos(?!std|ci|sd|lqo)([a-z]+)|({'|'.join(SCALE_NAMES)})(?:mos)?")
# The lookahead excludes measures named after their standards, such as P.563 and P.862.2.
LISTENER_PATTERN = re.compile(r"(?!p(563|8\d\d))(l|p|listener|subject|subj|participant|rater)?\d+")
VOTE_PATTERN = re.compile(r"vote\d+")
# Numeric columns that are neither ratings nor scores.
METADATA_PATTERN = re.compile(
    r"|id|index|no|nr|number|row|unnamed\d+|age|delay(ms)?|ratingtime|(95)?ci\w*|\w*std|std\w*"
    r"|nwords|hits|wordscorrect|volume|date|timestamp"
)
NUMBER_PATTERN = re.compile(r"[-\d.,]+")
MIN_HEADER_FILE_COUNT = 3  # A data row can name two files: a signal and its reference.


class WideAxis(StrEnum):
    """What each rating column of a wide table represents."""

    LISTENER = "listener"
    SYSTEM = "system"
    FILE = "file"
    VOTE = "vote"  # An anonymous vote. Its column does not identify a listener.


class ScaleColumns(NamedTuple):
    """The column indices of one scale's rating and, if present, of its standard deviation."""

    rating_index: int
    std_index: int | None


@dataclass(frozen=True, kw_only=True)
class ColumnMapping:
    """The column indices of a ratings table, by content.

    Attributes:
        roles: The column of each role in `ROLE_ALIASES` that the table has.
        scales: The columns of each rating scale, in a long table.
        wide_indices: The rating columns, in a wide table.
        wide_axis: What the `wide_indices` represent, or None in a long table.
        summary_indices: The ignored statistics of each row's ratings, in a wide table.
        score_indices: The remaining numeric columns, which may be scores of measures.
    """

    roles: dict[str, int]
    scales: dict[str, ScaleColumns] = field(default_factory=dict)
    wide_indices: list[int] = field(default_factory=list)
    wide_axis: WideAxis | None = None
    summary_indices: list[int] = field(default_factory=list)
    score_indices: list[int]

    @property
    def has_ratings(self) -> bool:
        """Whether any column of ratings was identified."""
        return bool(self.wide_indices or self.scales)

    def format_summary(self, column_names: Sequence[str]) -> str:
        """Return the mapping as one line of text, given the table's `column_names`."""
        entries = [f"{role}={column_names[index]!r}" for role, index in self.roles.items()]
        for scale, columns in self.scales.items():
            entries.append(f"scale {scale}={column_names[columns.rating_index]!r}")
        if self.wide_indices:
            wide_names = [column_names[index] for index in self.wide_indices]
            entries.append(f"ratings by {self.wide_axis}={wide_names}")
        if self.score_indices:
            entries.append(f"scores={[column_names[index] for index in self.score_indices]}")
        return ", ".join(entries)


def normalize_scale_name(name: str) -> str:
    """Return the canonical name of a rating scale, such as `quality` for `MOS` or `OVRL`."""
    name = name.casefold().replace("correctness", INTELLIGIBILITY)
    return QUALITY if normalize_name(name) in QUALITY_ALIASES else name


def count_header_cells(row: Sequence[str], extra_names: Iterable[str] = ()) -> int:
    """Return how many cells of `row` are recognised column names. The header row has the most.

    Args:
        row: The cells of a candidate header row.
        extra_names: Further column names to recognise, such as those from `--column`.
    """
    known_names = ALL_ROLE_ALIASES | set(map(normalize_name, extra_names))
    recognized_names = {
        name
        for name in map(normalize_name, row)
        if name in known_names or SCALE_PATTERN.fullmatch(name)
    }
    file_count = sum(1 for cell in row if _is_audio_file_name(cell))
    if file_count >= MIN_HEADER_FILE_COUNT and not any(map(NUMBER_PATTERN.fullmatch, row)):
        return len(recognized_names) + file_count  # A wide table with a column for each file.
    return len(recognized_names)


def infer_column_mapping(
    table: Table, config: RatingsConfig, measure_names: Sequence[str]
) -> ColumnMapping:
    """Return what each column of `table` contains.

    Args:
        table: The ratings table.
        config: Its `columns` and `wide` override the inference.
        measure_names: A column with one of these names contains scores, never ratings.
    """
    names = [normalize_name(name) for name in table.column_names]
    roles = _infer_roles(table, config)
    numeric_indices = [
        index
        for index, name in enumerate(names)
        if index not in roles.values()
        and not METADATA_PATTERN.fullmatch(name)
        and table.is_numeric(index)
    ]
    score_names = set(map(normalize_name, measure_names))
    candidate_indices = [index for index in numeric_indices if names[index] not in score_names]
    has_explicit_rating = "rating" in config.columns

    if not has_explicit_rating:
        for axis, wide_indices in _group_wide_columns(table, candidate_indices, config).items():
            if len(wide_indices) > 1:
                summary_indices = find_summary_columns(table, candidate_indices, wide_indices)
                used_indices = [index for index in numeric_indices if index not in summary_indices]
                return ColumnMapping(
                    roles=roles,
                    wide_indices=[index for index in used_indices if index in wide_indices],
                    wide_axis=axis,
                    summary_indices=summary_indices,
                    score_indices=[index for index in used_indices if index not in wide_indices],
                )

    scales = {}
    if "rating" in roles:
        scales[QUALITY] = ScaleColumns(roles["rating"], roles.get("std"))
    has_single_rating_column = has_explicit_rating or ("rating" in roles and "scale" in roles)
    if not has_single_rating_column:
        scales |= _find_scale_columns(table, candidate_indices)
    rating_indices = {columns.rating_index for columns in scales.values()}
    return ColumnMapping(
        roles=roles,
        scales=scales,
        score_indices=[index for index in numeric_indices if index not in rating_indices],
    )


def _is_audio_file_name(text: str) -> bool:
    is_email_address = "@" in text and text.casefold().endswith(".au")
    return text.casefold().endswith(tuple(AUDIO_SUFFIXES)) and not is_email_address


def _infer_roles(table: Table, config: RatingsConfig) -> dict[str, int]:
    """Return the column index of each role: from `config.columns`, or else by its aliases."""
    roles: dict[str, int] = {}
    for explicit_role, column_name in config.columns.items():
        index = table.find_column(normalize_name(column_name))
        if index is None:
            message = format_unknown_name("column", column_name, table.column_names)
            raise InputError(f"{table.name}: {message}")
        roles[explicit_role] = index

    def assign_role(role: str, aliases: Sequence[str]) -> None:
        if role in roles:
            return
        index = table.find_column(*aliases)
        if index is not None and index not in roles.values():
            roles[role] = index

    for role, aliases in ROLE_ALIASES.items():
        assign_role(role, aliases)
    # If another column names the utterance, `signal` is one system's output for one listener.
    assign_role("file", ["signal"])

    if "rating" in roles and "rating" not in config.columns:
        _check_rating_column_is_unique(table, roles)
    return roles


def _check_rating_column_is_unique(table: Table, roles: dict[str, int]) -> None:
    indices = [table.find_column(name) for name in ("rating", "mos", "vote")]
    column_names = [table.column_names[index] for index in indices if index is not None]
    if len(column_names) > 1 and "listener" not in roles:
        raise InputError(
            f"{table.name} has several rating columns ({', '.join(column_names)}); select one, as "
            f"in --column rating={table.column_names[roles['rating']]}"
        )


def _group_wide_columns(
    table: Table, indices: list[int], config: RatingsConfig
) -> dict[WideAxis, list[int]]:
    """Return which of the columns `indices` fit each wide axis, in order of precedence."""
    if config.wide == "listeners":
        return {WideAxis.LISTENER: indices}
    if config.wide == "systems":
        return {WideAxis.SYSTEM: indices}

    def select_matching(pattern: re.Pattern[str]) -> list[int]:
        return [i for i in indices if pattern.fullmatch(normalize_name(table.column_names[i]))]

    return {
        WideAxis.FILE: [i for i in indices if _is_audio_file_name(table.column_names[i])],
        WideAxis.VOTE: select_matching(VOTE_PATTERN),
        WideAxis.LISTENER: select_matching(LISTENER_PATTERN),
    }


def _find_scale_columns(table: Table, indices: list[int]) -> dict[str, ScaleColumns]:
    """Return the columns among `indices` that are named after a rating scale, by scale."""
    scales = {}
    for index in indices:
        name = normalize_name(table.column_names[index])
        if match := SCALE_PATTERN.fullmatch(name):
            scale = match[1] or match[2]
            std_index = table.find_column(f"std{scale}", f"{scale}std", f"{name}std")
            scales[normalize_scale_name(scale)] = ScaleColumns(index, std_index)
    return scales
