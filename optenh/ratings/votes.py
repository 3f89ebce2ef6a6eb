"""The votes table: the long-format DataFrame that every ratings format is converted to.

A row is one listener's vote or the mean of several votes. The columns are:

- `LABEL_COLUMNS`: strings, empty if unknown. `audiogram` is a JSON-serialised `Audiogram`.
- `VALUE_COLUMNS`: floats. `std` and `votes` (the vote count) are NaN unless the row is a mean.
- Any number of score columns, named `SCORE_PREFIX` plus the name of the measure.
"""

import re

import pandas

from optenh.config.base import normalize_name

LABEL_COLUMNS = [
    "test",
    "scale",
    "condition",
    "utterance",
    "system",
    "file",
    "reference",
    "listener",
    "audiogram",
]
VALUE_COLUMNS = ["rating", "std", "votes"]
SCORE_PREFIX = "score:"

# These patterns match normalised system names.
HIDDEN_REFERENCE_PATTERN = re.compile(r"(hidden)?ref(erence)?")
ANCHOR_PATTERN = re.compile(r"\w*anchor\w*|lp(35|70|7)(00|k|khz)?")
MID_ANCHOR_PATTERN = re.compile(r"(?=\w*(anchor|lp))\w*(70|7k|7000|mid|anchor7$|lp7$)\w*")


def match_labels(labels: pandas.Series, pattern: re.Pattern[str]) -> pandas.Series:
    """Return a boolean mask of the `labels` whose normalised form matches `pattern`."""
    return labels.isin(
        [label for label in labels.unique() if pattern.fullmatch(normalize_name(label))]
    )


def list_score_names(votes: pandas.DataFrame) -> list[str]:
    """Return the names of the score columns, without `SCORE_PREFIX`."""
    return [
        column.removeprefix(SCORE_PREFIX) for column in votes if column.startswith(SCORE_PREFIX)
    ]
