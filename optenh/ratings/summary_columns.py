"""Detection of the columns of a wide table that summarise its ratings, such as a row's mean."""

import re
from collections.abc import Sequence

import numpy as np
import pandas

from optenh._internal.tables import Table
from optenh.config.base import normalize_name

SUMMARY_NAME_PATTERN = re.compile(
    r"(mean|average|avg|median|variance|total|sum|count|minimum|maximum)(rating|score)?"
)
# These are also first names, so a column needs both the name and the values.
EXTREMES_BY_NAME = {"min": np.nanmin, "max": np.nanmax}
MIN_COMPARED_ROW_COUNT = 10  # With fewer rows, a listener can equal a statistic by chance.
ROUNDING_TOLERANCE = 0.051  # A statistic may be rounded to one decimal.
INTEGER_ROUNDING_TOLERANCE = 0.51
MIN_SPAN_FOR_INTEGER_ROUNDING = 20  # On a shorter scale, a listener can be that close to the mean.


def find_summary_columns(
    table: Table, indices: Sequence[int], rating_indices: Sequence[int]
) -> list[int]:
    """Return those of the numeric columns `indices` that summarise the ratings in each row.

    A summary has a known name, or equals a statistic of the rating columns to its left. The second
    rule works for column names in any language.

    Args:
        table: A wide ratings table.
        indices: The columns to examine, in ascending order.
        rating_indices: Those of `indices` that contain ratings, unless they are summaries.
    """
    summary_indices = []
    ratings = pandas.DataFrame(index=table.cells.index)
    for index in indices:
        name = normalize_name(table.column_names[index])
        if SUMMARY_NAME_PATTERN.fullmatch(name):
            summary_indices.append(index)
            continue
        values = table.parse_column(index, strict=False)
        if _equals_row_statistic(name, values, ratings):
            summary_indices.append(index)
        elif index in rating_indices:
            ratings[index] = values
    return summary_indices


def _equals_row_statistic(name: str, values: pandas.Series, ratings: pandas.DataFrame) -> bool:
    """Return whether `values` is each row's mean, standard deviation, or the extreme `name`."""
    is_compared = values.notna() & (ratings.max(axis=1) > ratings.min(axis=1))
    if is_compared.sum() < MIN_COMPARED_ROW_COUNT:
        return False
    rows = ratings[is_compared].to_numpy(float)
    is_long_scale = np.nanmax(rows) - np.nanmin(rows) >= MIN_SPAN_FOR_INTEGER_ROUNDING
    tolerance = INTEGER_ROUNDING_TOLERANCE if is_long_scale else ROUNDING_TOLERANCE
    statistics = [
        np.nanmean(rows, axis=1),
        np.nanstd(rows, axis=1),
        np.nanstd(rows, axis=1, ddof=1),
    ]
    if name in EXTREMES_BY_NAME:
        statistics.append(EXTREMES_BY_NAME[name](rows, axis=1))
    errors = np.abs(np.array(statistics) - values[is_compared].to_numpy(float))
    return bool((errors <= tolerance).all(axis=1).any())
