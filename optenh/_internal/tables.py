"""A tolerant reader for CSV files and workbooks.

Text must be UTF-8. The reader detects the separator and the header row, skips titles, blank
rows and a last row of totals or means, and accepts decimal commas and thousands separators.
"""

import csv
import io
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas
import python_calamine

from optenh._internal import number_parsing
from optenh._internal.filesystem import FORMULA_PREFIXES
from optenh.config.base import normalize_name
from optenh.errors import InputError

# Rates a row as a header candidate, usually by counting the known column names in it.
type HeaderScorer = Callable[[Sequence[str]], int]
# The cells of each row, by line number.
type _Rows = dict[int, list[str]]

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = ",;\t|"
HEADER_SEARCH_ROW_COUNT = 50
TYPE_INFERENCE_ROW_COUNT = 200
MAX_FILE_BYTES = 100_000_000
SUMMARY_ROW_LABELS = ("total", "totals", "grandtotal", "mean", "average")
MISSING_VALUE_MARKERS = ("", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none")


@dataclass(frozen=True, kw_only=True)
class Table:
    """The content of a text file, or of one sheet of a workbook.

    Attributes:
        path: The source file.
        sheet: The sheet's name, or "" for a text file.
        column_names: The cells of the header row.
        cells: The rows below the header as strings, indexed by line number and column index.
    """

    path: Path
    sheet: str
    column_names: list[str]
    cells: pandas.DataFrame

    @property
    def name(self) -> str:
        """The file and any sheet, for error messages."""
        return f"{self.path}, sheet '{self.sheet}'" if self.sheet else str(self.path)

    def create_error(self, line_number: object, message: str) -> InputError:
        """Return an error whose message starts with the table's name and `line_number`."""
        return InputError(f"{self.name}, line {line_number}: {message}")

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first column in `names` that exists, or None.

        Args:
            *names: Column names in the form of `normalize_name`, in order of preference.

        Raises:
            InputError: If two columns have that name and different content.
        """
        normalized_names = [normalize_name(column_name) for column_name in self.column_names]
        for name in names:
            indices = [index for index, other in enumerate(normalized_names) if other == name]
            if not indices:
                continue
            first_index, *duplicate_indices = indices
            if not all(self.cells[first_index].equals(self.cells[i]) for i in duplicate_indices):
                raise InputError(
                    f"{self.name} has two columns '{self.column_names[first_index]}' with "
                    "different values; keep one"
                )
            return first_index
        return None

    def parse_column(self, column_index: int, strict: bool = True) -> pandas.Series:
        """Return a column as floats, with NaN for missing values.

        A cell with other text raises InputError if `strict`, and otherwise becomes NaN. An
        ambiguous number, such as 1,250, always raises it.
        """
        cells = self.cells[column_index]
        if strict:
            return self.parse_numbers(cells, self.column_names[column_index])
        return self._convert_to_floats(cells, self.column_names[column_index])

    def parse_numbers(self, cells: pandas.Series, column_name: str) -> pandas.Series:
        """Return strings that are indexed by line number as floats, with NaN for missing values.

        Raises:
            InputError: For the first cell that is neither an unambiguous, finite number nor a
                missing value.
        """
        values = self._convert_to_floats(cells, column_name)
        unparsed_cells = cells[~np.isfinite(values)]
        invalid_cells = unparsed_cells[~unparsed_cells.str.casefold().isin(MISSING_VALUE_MARKERS)]
        if not invalid_cells.empty:
            raise self.create_error(
                invalid_cells.index[0],
                f"'{invalid_cells.iloc[0]}' in the column '{column_name}' is not a number; "
                "correct or clear the cell",
            )
        return values

    def is_numeric(self, column_index: int) -> bool:
        """Return whether most of the first non-empty cells of a column are numbers."""
        cells = self.cells[column_index]
        sample = cells[cells != ""].head(TYPE_INFERENCE_ROW_COUNT)
        texts = number_parsing.clean_numbers(sample)
        values = number_parsing.convert_to_floats(texts, thousands_marks=number_parsing.OTHER_MARK)
        return not sample.empty and values.notna().mean() > 0.5

    def _convert_to_floats(self, cells: pandas.Series, column_name: str) -> pandas.Series:
        texts = number_parsing.clean_numbers(cells)
        distinct_texts = texts.unique().tolist()
        thousands_marks = []
        for mark in number_parsing.OTHER_MARK:
            is_thousands_mark = self._is_thousands_mark(distinct_texts, mark)
            if is_thousands_mark is None:
                ambiguous_texts = texts[[number_parsing.is_ambiguous(text, mark) for text in texts]]
                text = ambiguous_texts.iloc[0]
                raise self.create_error(
                    ambiguous_texts.index[0],
                    f"'{text}' in the column '{column_name}' is ambiguous; write "
                    f"{text.replace(mark, '')} if '{mark}' separates thousands, or else {text}0",
                )
            if is_thousands_mark:
                thousands_marks.append(mark)
        return number_parsing.convert_to_floats(texts, thousands_marks)

    def _is_thousands_mark(self, texts: list[str], mark: str) -> bool | None:
        """Return whether `mark` separates thousands in a column, or None if that is ambiguous."""
        if self.sheet and mark == ".":  # Numeric cells are formatted with a decimal point.
            return False
        texts_with_mark = [text for text in texts if mark in text]
        if number_parsing.has_decimal_separator(texts_with_mark, mark):
            return False
        if number_parsing.has_thousands_separator(texts_with_mark, mark):
            return True
        if not any(number_parsing.is_ambiguous(text, mark) for text in texts_with_mark):
            return False
        other_mark = number_parsing.OTHER_MARK[mark]
        if number_parsing.has_decimal_separator(texts, other_mark):
            return None  # In a column of fractions, it may be a mistyped decimal separator.
        if self._decimal_marks == {other_mark}:
            # Without an integer, the column may have been pasted from another locale.
            return True if any(map(str.isdecimal, texts)) else None
        return False if mark == "." or self._decimal_marks == {mark} else None

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that the numeric columns of a text file use as decimal separators."""
        texts = [
            text
            for index in range(len(self.column_names))
            if not self.sheet and self.is_numeric(index)
            for text in number_parsing.clean_numbers(self.cells[index]).unique()
        ]
        marks = number_parsing.OTHER_MARK
        return {mark for mark in marks if number_parsing.has_decimal_separator(texts, mark)}


def unify_labels(labels: pandas.Series) -> pandas.Series:
    """Replace each label by the first equivalent one.

    Labels are equivalent if they differ only in case, spacing, Unicode form or final full stops.
    Unlike column names, they keep other punctuation: "snr-5" and "snr5" are different labels.
    """
    first_spellings: dict[str, str] = {}
    replacements = {}
    for label in labels.unique():
        words = unicodedata.normalize("NFKC", label).casefold().split()
        canonical_label = " ".join(words).rstrip(".")
        replacements[label] = first_spellings.setdefault(canonical_label, label)
    return labels.map(replacements)


def read_tables(path: Path, score_header: HeaderScorer) -> list[Table]:
    """Return the table in a text file, or one table for each non-empty sheet of a workbook.

    Args:
        path: A workbook or a delimited text file.
        score_header: Selects the header row and the separator: those with the highest score.

    Raises:
        InputError: If the file is unreadable, malformed, empty or too large.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB; split the file")
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            rows_by_sheet = _read_workbook(path)
        else:
            rows_by_sheet = {"": _read_text_file(path, score_header)}
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror or error}; check the path") from None
    except (python_calamine.CalamineError, csv.Error) as error:
        raise InputError(f"{path} can't be read as a table ({error}); save it again") from None

    tables = []
    for sheet, rows in rows_by_sheet.items():
        non_empty_rows = {line_number: row for line_number, row in rows.items() if any(row)}
        if non_empty_rows:
            tables.append(_build_table(path, sheet, non_empty_rows, score_header))
    if not tables:
        raise InputError(f"{path} is empty")
    return tables


def _read_workbook(path: Path) -> dict[str, _Rows]:
    workbook = python_calamine.CalamineWorkbook.from_path(path)
    supports_merged_cells = path.suffix.lower() != ".ods"
    return {
        name: _read_sheet(workbook.get_sheet_by_name(name, load_merged_cells=supports_merged_cells))
        for name in workbook.sheet_names
    }


def _read_sheet(sheet: python_calamine.CalamineSheet) -> _Rows:
    rows = sheet.to_python(skip_empty_area=False)
    # A merged cell has its value in its top row only. Copy it to the other rows that it spans.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return {
        line_number: [_format_workbook_cell(value) for value in row]
        for line_number, row in enumerate(rows, 1)
    }


def _format_workbook_cell(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return _clean_cell(str(value))


def _read_text_file(path: Path, score_header: HeaderScorer) -> _Rows:
    remedy = "save it as UTF-8 (in Excel: CSV UTF-8), or as an .xlsx workbook"
    try:
        text = path.read_text(encoding="utf-8-sig", newline="")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line_number}: the encoding is not UTF-8; {remedy}"
        ) from None
    if "\0" in text:
        raise InputError(f"{path} has NUL characters, so it is not UTF-8 text; {remedy}")

    def score_separator(separator: str) -> tuple[int, int]:
        """Return the best header score, with the number of columns to break ties."""
        rows = _parse_csv(text, separator, max_row_count=HEADER_SEARCH_ROW_COUNT)
        return max(((score_header(row), len(row)) for row in rows.values()), default=(0, 0))

    return _parse_csv(text, max(SEPARATORS, key=score_separator))


def _parse_csv(text: str, separator: str, max_row_count: int | None = None) -> _Rows:
    # The full parse is strict, so that an unmatched quote can't absorb the following rows. A
    # partial parse is not, because it may be trying the wrong separator.
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=True,
        strict=max_row_count is None,
    )
    rows = {}
    try:
        for row in islice(reader, max_row_count):
            rows[reader.line_num] = list(map(_clean_cell, row))
    except csv.Error as error:
        raise csv.Error(f"line {reader.line_num}: {error}; check the quotes") from None
    return rows


def _clean_cell(cell: str) -> str:
    """Remove surrounding whitespace, zero-width characters and the formula escape of write_csv."""
    cell = cell.strip().strip("\ufeff\u200b")
    is_escaped_formula = cell.startswith("'") and cell[1:].startswith(FORMULA_PREFIXES)
    return cell[1:] if is_escaped_formula else cell


def _find_header_line(rows: _Rows, score_header: HeaderScorer) -> int:
    """Return the line of the first best-scoring row, or of the fullest row if all score 0."""

    def rank_line(line_number: int) -> tuple[int, int]:
        row = rows[line_number]
        score = score_header(row)
        if score:
            return score, 0
        return 0, len(row) - row.count("")

    return max(islice(rows, HEADER_SEARCH_ROW_COUNT), key=rank_line)


def _build_table(path: Path, sheet: str, rows: _Rows, score_header: HeaderScorer) -> Table:
    header_line = _find_header_line(rows, score_header)
    column_names = rows[header_line]
    column_count = len(column_names)
    # Concatenated files repeat the header row.
    body = {
        line_number: row
        for line_number, row in rows.items()
        if line_number > header_line and row != column_names
    }
    if body and normalize_name(next(filter(None, body[max(body)]))) in SUMMARY_ROW_LABELS:
        body.popitem()
    padding = [""] * column_count
    cells = pandas.DataFrame(
        [
            row if len(row) == column_count else (row + padding)[:column_count]
            for row in body.values()
        ],
        index=list(body),
        columns=range(column_count),
        dtype=str,
    )
    table = Table(path=path, sheet=sheet, column_names=column_names, cells=cells)
    for line_number, row in body.items():
        if any(row[column_count:]):
            raise table.create_error(
                line_number,
                f"the row has more cells than the header ({len(row)}, expected {column_count}); "
                "quote any cell that contains the separator",
            )
    return table
