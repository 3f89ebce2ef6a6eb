"""Joining a table of precomputed scores (`--scores`) to a votes table."""

from pathlib import Path

import pandas

from optenh._internal.tables import Table, read_tables
from optenh.audio.file_index import FileIndex
from optenh.config.base import normalize_name
from optenh.errors import InputError
from optenh.ratings.columns import METADATA_PATTERN, ROLE_ALIASES, count_header_cells
from optenh.ratings.votes import SCORE_PREFIX


def join_score_table(votes: pandas.DataFrame, path: Path) -> pandas.DataFrame:
    """Return `votes` with a score column for each numeric column of the table at `path`.

    Rows are matched by file if both tables name files, and otherwise by utterance and system.
    A vote with no matching row gets NaN scores.
    """
    table = read_tables(path, count_header_cells)[0]
    key_indices = {
        role: index
        for role in ("file", "utterance", "system")
        if (index := table.find_column(*ROLE_ALIASES[role])) is not None
    }
    if "file" in key_indices and (votes.file != "").any():
        key_roles = ["file"]
    elif "utterance" in key_indices and "system" in key_indices:
        key_roles = ["utterance", "system"]
    else:
        raise InputError(f"{table.name} needs a column file, or the columns utterance and system")

    line_numbers = _match_line_numbers(
        table,
        table_keys=_build_keys([table.cells[key_indices[role]] for role in key_roles]),
        vote_keys=_build_keys([votes[role] for role in key_roles]),
    )
    scores = {
        SCORE_PREFIX + name: line_numbers.map(table.parse_column(index))
        for index, name in enumerate(table.column_names)
        if index not in key_indices.values()
        and not METADATA_PATTERN.fullmatch(normalize_name(name))
        and table.is_numeric(index)
    }
    return votes.assign(**scores)


def _build_keys(columns: list[pandas.Series]) -> pandas.Series:
    """Join the cells of each row to a path-like key."""
    keys = columns[0]
    for column in columns[1:]:
        keys = keys + "/" + column
    return keys.str.replace("\\", "/")


def _match_line_numbers(
    table: Table, table_keys: pandas.Series, vote_keys: pandas.Series
) -> pandas.Series:
    """Return the line of `table` that matches each vote, or NaN if there is none."""
    duplicates = table_keys[table_keys.duplicated()]
    if not duplicates.empty:
        raise table.create_error(
            duplicates.index[0], f"{duplicates.iloc[0]} is listed twice; keep one"
        )
    file_index = FileIndex(list(table_keys))
    lines_by_key = dict(zip(table_keys, table_keys.index, strict=True))
    line_numbers = vote_keys.map(
        {key: lines_by_key.get(file_index.find_match(key)) for key in vote_keys.unique()}
    )
    if line_numbers.isna().all():
        raise InputError(f"{table.name} has none of the rated files, such as {vote_keys.iloc[0]}")
    return line_numbers
