"""Reading audiograms from severity names, mappings, YAML and JSON files, and tables.

A table has one of three formats:

- long: one row for each frequency, with the columns frequency, left and right;
- wide: one row for each ear, with the column ear and one column for each frequency;
- severity: one row for each listener, with the column severity.

In each, an optional name column separates the listeners.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optenh.config import yaml_io
from optenh.config.base import normalize_name, resolve_path
from optenh.errors import InputError, format_unknown_name
from optenh.hearing.audiogram import SEVERITY_AUDIOGRAMS, Audiogram

if TYPE_CHECKING:
    from optenh._internal.tables import Table

# The normalised column names for each role, in order of preference.
COLUMN_NAMES_BY_ROLE = {
    "name": ("name", "listener", "listenerid", "id", "subject", "patient"),
    "ear": ("ear", "side"),
    "severity": ("severity", "hearingloss"),
    "frequencies": ("frequency", "frequencies", "frequencyhz", "freq", "hz"),
    "left": ("left", "leftdbhl", "leftdb", "leftear", "l"),
    "right": ("right", "rightdbhl", "rightdb", "rightear", "r"),
}
# The audiogram's fields for each value in the ear column.
FIELDS_BY_EAR_LABEL = {
    "left": ["left"],
    "l": ["left"],
    "right": ["right"],
    "r": ["right"],
    "both": ["left", "right"],
}
FREQUENCY_PATTERN = re.compile(
    r"(?P<number>\d+(?:[.,]\d+)?(?:e\+?\d+)?)(?P<kilo>k?)(?:hz)?", re.IGNORECASE
)
STANDARD_FREQUENCIES_HZ = (125, 250, 500, 750, 1_000, 1_500, 2_000, 3_000, 4_000, 6_000, 8_000)


def read_audiogram(source: Any) -> Audiogram:
    """Return the only audiogram of `source` (see `read_audiograms`), or raise InputError."""
    audiograms = read_audiograms(source)
    if len(audiograms) > 1:
        raise InputError(
            f"the source has {len(audiograms)} listeners; choose one, as in "
            f"{source}:{audiograms[0].name}"
        )
    return audiograms[0]


def read_audiograms(source: Any) -> list[Audiogram]:
    """Return one or more audiograms.

    Args:
        source: An Audiogram, a severity name, a path, `FILE:NAME` for one listener in a file, or
            data as in a YAML file: one audiogram, a list of them, or a mapping from their names.

    Raises:
        InputError: If the source is unreadable or invalid.
    """
    if isinstance(source, Audiogram):
        return [source]
    if not isinstance(source, str | PathLike):
        return _parse_audiograms(source, origin="", default_name="listener")
    path = resolve_path(source if isinstance(source, str) else Path(source))
    file_name, separator, listener_name = path.name.partition(":")
    if separator and not path.exists():
        return [_select_listener(path.with_name(file_name), listener_name)]
    if not path.suffix:
        return [get_severity_audiogram(str(source))]
    if path.suffix.lower() in (*yaml_io.YAML_SUFFIXES, ".json"):
        return _parse_audiograms(yaml_io.read_yaml(path), origin=str(path), default_name=path.stem)
    return _read_table(path)


def get_severity_audiogram(name: str) -> Audiogram:
    """Return the audiogram of a severity class, such as "mild" or "Moderately severe"."""
    audiograms = {audiogram.name: audiogram for audiogram in SEVERITY_AUDIOGRAMS}
    normalized_name = re.sub(r"[\s-]+", "_", name.strip().lower())
    if normalized_name not in audiograms:
        raise InputError(format_unknown_name("hearing loss", name, audiograms))
    return audiograms[normalized_name]


def _select_listener(path: Path, name: str) -> Audiogram:
    audiograms = {audiogram.name: audiogram for audiogram in read_audiograms(path)}
    if name not in audiograms:
        raise InputError(f"{path.name}: {format_unknown_name('listener', name, audiograms)}")
    return audiograms[name]


def _parse_audiograms(data: Any, origin: str, default_name: str) -> list[Audiogram]:
    """Parse one audiogram, a list of audiograms and severity names, or a mapping from names."""
    audiograms = []
    if isinstance(data, list) and data:
        for position, item in enumerate(data, 1):
            if isinstance(item, str):
                audiograms.append(get_severity_audiogram(item))
            else:
                audiograms += _parse_audiograms(item, origin, f"{default_name}-{position}")
        return audiograms
    if not (isinstance(data, Mapping) and data):
        raise InputError(f"{origin or 'an audiogram'} needs the keys frequencies, left and right")
    if all(isinstance(item, Mapping) for item in data.values()):
        for name, item in data.items():
            audiograms += _parse_audiograms(item, origin, name)
        return audiograms
    audiogram = yaml_io.validate_config(Audiogram, data, origin)
    if "name" not in audiogram.model_fields_set:
        audiogram = audiogram.model_copy(update={"name": str(default_name)})
    return [audiogram]


def _read_table(path: Path) -> list[Audiogram]:
    from optenh._internal.tables import read_tables  # It imports pandas, which is slow.

    table = read_tables(path, _score_header)[0]
    audiograms = _TableParser(table).parse_audiograms()
    if not audiograms:
        raise InputError(f"{table.name} has no audiogram")
    return audiograms


def _score_header(row: Sequence[str]) -> int:
    known_names = {name for names in COLUMN_NAMES_BY_ROLE.values() for name in names}
    # Ear labels also occur as values in the wide format, and frequencies in the long format.
    known_names -= FIELDS_BY_EAR_LABEL.keys()
    name_count = len(known_names.intersection(map(normalize_name, row)))
    frequency_count = sum(_parse_frequency_hz(cell) in STANDARD_FREQUENCIES_HZ for cell in row)
    return 2 * name_count + frequency_count // 3


class _TableParser:
    """Extracts the audiograms from a table in any of the three formats."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._parse_column = cache(table.parse_column)
        self._column_by_role: dict[str, int] = {}
        for role, names in COLUMN_NAMES_BY_ROLE.items():
            if (column_index := table.find_column(*names)) is not None:
                self._column_by_role[role] = column_index
        self._frequency_by_column: dict[int, float] = {}
        for column_index, column_name in enumerate(table.column_names):
            if frequency_hz := _parse_frequency_hz(column_name):
                self._frequency_by_column[column_index] = frequency_hz

    def parse_audiograms(self) -> list[Audiogram]:
        """Return one audiogram for each listener, in order of appearance."""
        audiograms = []
        for name, line_numbers in self._group_lines_by_listener().items():
            data = self._parse_listener(line_numbers) | {"name": name}
            origin = f"{self._table.name}, line {line_numbers[0]}"
            audiograms.append(yaml_io.validate_config(Audiogram, data, origin))
        return audiograms

    def _group_lines_by_listener(self) -> dict[str, list[int]]:
        """A row without a name belongs to the previous name, or else to the file's name."""
        from optenh._internal.tables import unify_labels

        cells = self._table.cells
        if "name" in self._column_by_role:
            names = cells[self._column_by_role["name"]]
        else:
            names = cells[0].map(lambda _: "")
        names = unify_labels(names.where(names != "").ffill().fillna(self._table.path.stem))
        groups = names.groupby(names, sort=False).groups
        return {name: list(line_numbers) for name, line_numbers in groups.items()}

    def _parse_listener(self, line_numbers: list[int]) -> dict[str, Any]:
        if self._column_by_role.keys() >= {"frequencies", "left", "right"}:
            return self._parse_long_format(line_numbers)
        if self._frequency_by_column:
            return self._parse_wide_format(line_numbers)
        if "severity" in self._column_by_role:
            return self._parse_severity_format(line_numbers)
        raise InputError(
            f"{self._table.name} needs the columns frequency, left and right; or ear, and one for "
            "each frequency; or listener and severity"
        )

    def _parse_long_format(self, line_numbers: list[int]) -> dict[str, Any]:
        data: dict[str, list[float]] = {"frequencies": []}
        for line_number in line_numbers:
            cell = self._get_cell(line_number, "frequencies")
            frequency_hz = _parse_frequency_hz(cell)
            if not frequency_hz:
                raise self._table.create_error(
                    line_number, f"'{cell}' is not a frequency; correct it, or delete the row"
                )
            data["frequencies"].append(frequency_hz)
        for field in ("left", "right"):
            column_index = self._column_by_role[field]
            data[field] = [self._get_threshold(line, column_index) for line in line_numbers]
        return data

    def _parse_wide_format(self, line_numbers: list[int]) -> dict[str, Any]:
        self._check_frequency_columns()
        data = {"frequencies": list(self._frequency_by_column.values())}
        for line_number in line_numbers:
            label = self._get_cell(line_number, "ear") if "ear" in self._column_by_role else "both"
            fields = FIELDS_BY_EAR_LABEL.get(label.lower().removesuffix(" ear"))
            if not fields:
                raise self._table.create_error(
                    line_number, f"the ear must be left, right or both, got '{label}'"
                )
            for field in fields:
                if field in data:
                    raise self._table.create_error(
                        line_number,
                        "each listener needs one row 'left' and one row 'right', got a second "
                        f"row for the {field} ear",
                    )
            thresholds = [self._get_threshold(line_number, i) for i in self._frequency_by_column]
            data |= dict.fromkeys(fields, thresholds)
        return data

    def _check_frequency_columns(self) -> None:
        """Reject a numeric column among or just before the frequencies: its name is mistyped."""
        known_columns = {*self._frequency_by_column, *self._column_by_role.values()}
        start = max(min(self._frequency_by_column) - 1, 0)
        for column_index in range(start, max(self._frequency_by_column) + 1):
            if column_index not in known_columns and self._table.is_numeric(column_index):
                raise InputError(
                    f"{self._table.name}: the column name "
                    f"'{self._table.column_names[column_index]}' is not a frequency; "
                    "correct it, or remove the column"
                )

    def _parse_severity_format(self, line_numbers: list[int]) -> dict[str, Any]:
        if len(line_numbers) > 1:
            raise self._table.create_error(
                line_numbers[1],
                f"the listener of line {line_numbers[0]} is listed twice; keep one row",
            )
        try:
            return get_severity_audiogram(self._get_cell(line_numbers[0], "severity")).model_dump()
        except InputError as error:
            raise self._table.create_error(line_numbers[0], str(error)) from None

    def _get_cell(self, line_number: int, role: str) -> str:
        return self._table.cells[self._column_by_role[role]][line_number]

    def _get_threshold(self, line_number: int, column_index: int) -> float:
        return float(self._parse_column(column_index)[line_number])


def _parse_frequency_hz(text: str) -> float:
    """Return the frequency in a string such as "500", "2k", "0.5 kHz" or "1,000", or else 0."""
    match = FREQUENCY_PATTERN.fullmatch("".join(text.split()))
    if not match:
        return 0
    value = float(match["number"].replace(",", "."))
    # No audiogram goes below 100 Hz, so a value below 20 is in kHz or has a thousands separator.
    is_in_khz = bool(match["kilo"]) or value < 20
    return value * 1000 if is_in_khz else value
