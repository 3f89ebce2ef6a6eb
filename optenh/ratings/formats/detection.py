"""Selection of the sheet and the reader for a ratings file."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas

from optenh._internal.tables import Table, read_tables
from optenh.config.base import normalize_name
from optenh.errors import InputError, format_unknown_name
from optenh.ratings.columns import ColumnMapping, count_header_cells, infer_column_mapping
from optenh.ratings.config import RatingsConfig
from optenh.ratings.formats import clarity
from optenh.ratings.formats.generic import TableReader
from optenh.ratings.formats.nisqa import NisqaReader
from optenh.ratings.formats.tcd_voip import TcdVoipReader
from optenh.ratings.formats.webmushra import WebMushraReader, hide_questionnaire

logger = logging.getLogger(__name__)

# The first reader that detects its format reads the table. The last one accepts any table.
TABLE_READERS = (TcdVoipReader, NisqaReader, WebMushraReader, TableReader)
MAX_LISTED_COLUMNS = 5


def read_votes(path: Path, config: RatingsConfig, measure_names: Sequence[str]) -> pandas.DataFrame:
    """Read a ratings file of any supported format, and log the inferred column mapping.

    Args:
        path: A delimited text file, a workbook, or Clarity's JSON.
        config: The options that override the inference.
        measure_names: The names of the columns that are known to contain scores.

    Returns:
        A votes table (see `optenh.ratings.votes`), with audio paths as the file has them.
    """
    if clarity.is_clarity_file(path):
        logger.info("%s: Clarity format", path)
        return clarity.read_votes(path, Path(config.audio) if config.audio else None)

    table, columns = _find_ratings_table(path, config, measure_names)
    readers = (reader_class(table, columns, measure_names) for reader_class in TABLE_READERS)
    reader = next(reader for reader in readers if reader.detect_format())
    logger.info(
        "%s: %s format; columns: %s",
        table.name,
        reader.format_name,
        columns.format_summary(table.column_names),
    )
    if columns.summary_indices:
        logger.warning(
            "%s: ignoring the columns that summarise other columns: %s",
            table.name,
            ", ".join(table.column_names[index] for index in columns.summary_indices),
        )
    return reader.read()


def _find_ratings_table(
    path: Path, config: RatingsConfig, measure_names: Sequence[str]
) -> tuple[Table, ColumnMapping]:
    """Return the only table or sheet of `path` that has ratings, and its column mapping."""
    candidates = [
        (table, infer_column_mapping(table, config, measure_names))
        for table in _read_candidate_tables(path, config)
    ]
    matches = [(table, columns) for table, columns in candidates if columns.has_ratings]
    if len(matches) == 1:
        return matches[0]
    if matches:
        sheets = ", ".join(f"'{table.sheet}'" for table, _ in matches)
        raise InputError(f"{path} has ratings on the sheets {sheets}; choose one with --sheet")

    numeric_names = {
        table.name: [table.column_names[index] for index in columns.score_indices]
        for table, columns in candidates
    }
    table_name = max(numeric_names, key=lambda name: len(numeric_names[name]))
    listed_names = ", ".join(numeric_names[table_name][:MAX_LISTED_COLUMNS]) or "none"
    if (unlisted_count := len(numeric_names[table_name]) - MAX_LISTED_COLUMNS) > 0:
        listed_names += f" and {unlisted_count} more"
    raise InputError(
        f"{table_name}: cannot infer which columns are ratings (numeric columns: {listed_names}). "
        "Select one with --column rating=HEADING, or if there is one for each listener or "
        "system, add --wide listeners or --wide systems"
    )


def _read_candidate_tables(path: Path, config: RatingsConfig) -> list[Table]:
    """Return the tables of `path`, narrowed down by `config.sheet` and `config.columns`."""
    tables = read_tables(path, partial(count_header_cells, extra_names=config.columns.values()))
    tables = [hide_questionnaire(table, config.columns.values()) for table in tables]
    is_workbook = bool(tables[0].sheet)
    if config.sheet and is_workbook:
        sheets = [table.sheet for table in tables]
        requested_sheet = normalize_name(config.sheet)
        tables = [table for table in tables if normalize_name(table.sheet) == requested_sheet]
        if not tables:
            raise InputError(f"{path}: {format_unknown_name('sheet', config.sheet, sheets)}")
    required_names = [normalize_name(name) for name in config.columns.values()]
    complete_tables = [
        table
        for table in tables
        if all(table.find_column(name) is not None for name in required_names)
    ]
    # If no table has all these columns, `infer_column_mapping` reports the missing one.
    return complete_tables or tables
