"""The reader of ratings tables in long, wide or list-in-cell layout, such as P.808 results."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas

from optenh._internal.tables import Table, unify_labels
from optenh.config.base import normalize_name
from optenh.errors import InputError
from optenh.ratings.columns import ColumnMapping, WideAxis, normalize_scale_name
from optenh.ratings.votes import (
    HIDDEN_REFERENCE_PATTERN,
    LABEL_COLUMNS,
    SCORE_PREFIX,
    VALUE_COLUMNS,
    match_labels,
)


class RatingRange(NamedTuple):
    """A common rating scale from `low` to `high`, and the largest rating accepted on it."""

    low: int
    high: int
    max_accepted: int


RATING_RANGES = (
    RatingRange(low=1, high=5, max_accepted=10),
    RatingRange(low=0, high=100, max_accepted=100),
)
MIN_IN_RANGE_FRACTION = 0.95  # Ratings are on a scale if more than this fraction is within it.
LIST_ENTRY_PATTERN = r"[^\[\],;'\"\s]+"


class TableReader:
    """Converts a ratings table to a votes table (see `optenh.ratings.votes`).

    The reader of a specific format overrides `detect_format`, and `read_labels` or
    `add_implied_labels`.

    Args:
        table: The cells of the file or sheet.
        columns: What each column contains.
        measure_names: Non-numeric text in a column with one of these names is an error. In other
            score columns it is a missing score.
    """

    format_name = "generic"

    def __init__(self, table: Table, columns: ColumnMapping, measure_names: Sequence[str]) -> None:
        self.table = table
        self.columns = columns
        self._measure_names = measure_names

    def detect_format(self) -> bool:
        """Return whether the table has this reader's format."""
        return True

    def read(self) -> pandas.DataFrame:
        """Return the validated votes table."""
        votes = self.add_implied_labels(self.read_raw_votes())
        votes = _normalize_labels(votes)
        _check_rated_items_are_named(votes, self.table)
        _check_rating_ranges(votes, self.table)
        return votes.reset_index(drop=True)

    def read_labels(self) -> pandas.DataFrame:
        """Return the `LABEL_COLUMNS` of each table row, indexed by line number."""
        cells = self.table.cells
        roles = self.columns.roles
        return pandas.DataFrame(
            {role: cells[roles[role]] if role in roles else "" for role in LABEL_COLUMNS},
            index=cells.index,
        )

    def add_implied_labels(self, votes: pandas.DataFrame) -> pandas.DataFrame:
        """Return `votes` with the labels that the format implies but has no column for."""
        return votes

    def read_raw_votes(self) -> pandas.DataFrame:
        """Return one row for each rating, indexed by line number, without implied labels."""
        rows = self._add_score_columns(self.read_labels())
        if self.columns.wide_indices:
            votes = self._expand_wide_columns(rows)
        elif self._has_rating_lists():
            votes = self._expand_rating_lists(rows)
        else:
            votes = self._expand_scale_columns(rows)
        votes = votes.reindex(columns=[*rows, *VALUE_COLUMNS])
        votes = votes[votes.rating.notna()].sort_index(kind="stable")
        if votes.empty:
            raise InputError(f"{self.table.name} has no ratings")

        for column in ("file", "reference"):
            votes[column] = votes[column].str.replace("\\", "/")
        # ITU-R BS.1534 calls the systems under test "conditions".
        has_no_systems = (votes.system == "").all()
        if has_no_systems and match_labels(votes.condition, HIDDEN_REFERENCE_PATTERN).any():
            votes = votes.assign(system=votes.condition, condition="")
        return votes

    def _add_score_columns(self, rows: pandas.DataFrame) -> pandas.DataFrame:
        measure_names = set(map(normalize_name, self._measure_names))
        scores = {}
        for index in self.columns.score_indices:
            name = self.table.column_names[index]
            is_measure = normalize_name(name) in measure_names
            scores[SCORE_PREFIX + name] = self.table.parse_column(index, strict=is_measure)
        return rows.assign(**scores)

    def _expand_wide_columns(self, rows: pandas.DataFrame) -> pandas.DataFrame:
        """Return the votes of a table with a column for each listener, system, file or vote."""
        axis = self.columns.wide_axis
        indices = self.columns.wide_indices
        column_names = [self.table.column_names[index] for index in indices]
        if axis == WideAxis.FILE and "listener" not in self.columns.roles:
            rows = rows.assign(listener=[f"row {index + 1}" for index in range(len(rows))])

        votes = pandas.concat([rows] * len(indices))
        votes["rating"] = np.concatenate([self.table.parse_column(index) for index in indices])
        if axis != WideAxis.VOTE:
            votes[str(axis)] = np.repeat(column_names, len(rows))
        if axis == WideAxis.FILE and all("-" in Path(name).stem for name in column_names):
            # The files are named <utterance>-<system>.wav.
            name_parts = [Path(name).stem.split("-", 1) for name in column_names]
            votes["utterance"], votes["system"] = np.repeat(name_parts, len(rows), axis=0).T
        return votes

    def _has_rating_lists(self) -> bool:
        index = self.columns.roles.get("rating")
        return index is not None and self.table.cells[index].str.startswith("[").any()

    def _expand_rating_lists(self, rows: pandas.DataFrame) -> pandas.DataFrame:
        """Return the votes of a table whose cells have parallel lists of ratings and listeners."""
        index = self.columns.roles["rating"]
        rating_lists = self.table.cells[index].str.findall(LIST_ENTRY_PATTERN)
        listener_lists = rows.listener.str.findall(LIST_ENTRY_PATTERN)
        has_listeners = rows.listener != ""
        is_mismatched = has_listeners & (listener_lists.str.len() != rating_lists.str.len())
        if is_mismatched.any():
            line_number = rows.index[is_mismatched][0]
            raise self.table.create_error(
                line_number, "the lists of ratings and listeners differ in length"
            )

        rating_cells = rating_lists.explode().fillna("").astype(str)
        ratings = self.table.parse_numbers(rating_cells, self.table.column_names[index])
        listeners = listener_lists.explode().astype(str).to_numpy() if has_listeners.all() else ""
        return rows.loc[rating_cells.index].assign(rating=ratings.to_numpy(), listener=listeners)

    def _expand_scale_columns(self, rows: pandas.DataFrame) -> pandas.DataFrame:
        """Return the votes of a long table, which has one rating column for each scale."""

        def parse_optional_column(index: int | None) -> pandas.Series | float:
            return np.nan if index is None else self.table.parse_column(index)

        vote_counts = parse_optional_column(self.columns.roles.get("votes"))
        has_single_scale = len(self.columns.scales) == 1
        return pandas.concat(
            rows.assign(
                scale=rows.scale.where(rows.scale != "", scale) if has_single_scale else scale,
                rating=self.table.parse_column(columns.rating_index),
                std=parse_optional_column(columns.std_index),
                votes=vote_counts,
            )
            for scale, columns in self.columns.scales.items()
        )


def _normalize_labels(votes: pandas.DataFrame) -> pandas.DataFrame:
    """Return `votes` with canonical scale names and a single spelling of each label."""
    scales = votes.scale.map({name: normalize_scale_name(name) for name in votes.scale.unique()})
    labels = {
        column: unify_labels(votes[column])
        for column in ("test", "condition", "utterance", "system", "listener")
    }
    return votes.assign(scale=scales, **labels)


def _check_rated_items_are_named(votes: pandas.DataFrame, table: Table) -> None:
    is_named = (votes[["file", "utterance", "system"]] != "").any(axis=1).to_numpy()
    if not is_named.any():
        raise InputError(
            f"{table.name} has no file, utterance or system column to identify what was rated; "
            "select one, as in --column file=HEADING"
        )
    if not is_named.all():
        raise table.create_error(
            votes.index[~is_named][0],
            "the rating has no file, utterance or system; fill one in, or delete the row",
        )


def _check_rating_ranges(votes: pandas.DataFrame, table: Table) -> None:
    """Reject outliers, such as typos and codes for "no answer", which would dominate a mean."""
    for _, ratings in votes.groupby(["test", "scale"]).rating:
        rating_range = _infer_rating_range(ratings)
        if rating_range is None:
            continue
        outliers = ratings[~ratings.between(0, rating_range.max_accepted)]
        if not outliers.empty:
            raise table.create_error(
                outliers.index[0],
                f"{outliers.iloc[0]:g} is outside the rating scale of {rating_range.low} to "
                f"{rating_range.high}; correct or clear it",
            )


def _infer_rating_range(ratings: pandas.Series) -> RatingRange | None:
    for rating_range in RATING_RANGES:
        if ratings.between(rating_range.low, rating_range.high).mean() > MIN_IN_RANGE_FRACTION:
            return rating_range
    return None
