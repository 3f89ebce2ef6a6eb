"""Reading the table that lists the user's recordings, and the audio files that it names."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import pandas

from optenh._internal.tables import Table, read_tables, unify_labels
from optenh.audio import Signal, as_rate
from optenh.audio.channel_map import ChannelMap
from optenh.audio.io import AudioReader
from optenh.audio.transcript_files import clean_transcript, find_transcript, read_transcript
from optenh.config.base import normalize_name
from optenh.errors import InputError

FILE_SUFFIXES = ("", "file", "filename", "path", "filepath", "wav", "audio", "speech", "signal")
LABEL_SUFFIXES = ("", "id", "name", "label", "code", "no", "nr", "number")


def _combine_names(stems: Sequence[str], suffixes: Sequence[str]) -> tuple[str, ...]:
    return tuple(stem + suffix for stem, suffix in product(stems, suffixes))


# The accepted headers of each column in the form of `normalize_name`, in order of preference.
COLUMN_ALIASES = {
    "file": (
        *("file", "filename", "path", "filepath"),
        *_combine_names(
            ("recording", "noisy", "mixture", "mix", "degraded", "input", "audio", "wav"),
            FILE_SUFFIXES,
        ),
    ),
    "reference": _combine_names(("reference", "ref", "clean", "target", "dry"), FILE_SUFFIXES),
    "condition": _combine_names(("condition", "cond"), LABEL_SUFFIXES),
    "talker": _combine_names(
        ("talker", "speaker", "spk", "spkr", "subject", "participant", "reader", "client"),
        LABEL_SUFFIXES,
    ),
    "room": _combine_names(("room", "venue"), LABEL_SUFFIXES),
    "split": _combine_names(("split", "set", "subset", "partition"), ("", "name")),
    "transcript": ("transcript", "transcripts", "transcription", "text"),
}
MIN_DURATION_S = 1
MAX_DURATION_S = 20  # Longer recordings are truncated.


def read_recording_table(path: Path) -> tuple[Table, pandas.DataFrame]:
    """Read and validate a table of recordings.

    Returns:
        The raw table, for error messages, and its rows, indexed by line number and sorted by
        file. They have every column of `COLUMN_ALIASES`; missing values are empty strings.
    """
    table = read_tables(path, _count_known_headers)[0]
    indices = _find_columns(table)
    if indices["file"] is None:
        raise InputError(f"{table.name} has no column 'file'; add a header row with it")
    cells = {
        column: "" if index is None else table.cells[index] for column, index in indices.items()
    }
    rows = pandas.DataFrame(cells, table.cells.index)
    # A line with text in its first cell only, and no file name, is a comment.
    has_only_first_cell = (table.cells.iloc[:, 1:] == "").all(axis=1)
    has_file_suffix = rows.file.str.contains(r"\.\w{2,4}$")
    rows = rows[has_file_suffix | ~has_only_first_cell].copy()
    if rows.empty:
        raise InputError(f"{table.name} lists no recordings")
    for column in ("file", "reference"):
        rows[column] = rows[column].str.replace("\\", "/")
    for column in ("condition", "talker", "room", "split"):
        rows[column] = unify_labels(rows[column])
    _check_rows(table, rows)
    return table, rows.sort_values("file")


def read_listed_audio(
    table: Table,
    line_number: Hashable,
    name: str,
    channel_map: ChannelMap | None = None,
    max_duration_s: float = MAX_DURATION_S,
) -> tuple[Signal, int]:
    """Return the samples, shape (samples, channels), and the rate in Hz of a listed file.

    Args:
        table: The table that lists the file.
        line_number: The file's line in the table, for error messages.
        name: The file's path, relative to the table.
        channel_map: Selects the microphones from a device's capture. By default all channels.
        max_duration_s: The samples after this time are not read.
    """
    with _open_listed_audio(table, line_number, name) as reader:
        reader.require_defined_channel_order()
        fs = as_rate(reader.fs)
        samples = reader.read(0, round(max_duration_s * fs))
    if channel_map:
        samples = channel_map.select_channels(samples)
    if len(samples) < MIN_DURATION_S * fs or not samples.any():
        message = f"{name} is silent or lasts under {MIN_DURATION_S} s; remove the row"
        raise table.create_error(line_number, message)
    return samples, fs


def find_listed_transcript(table: Table, row: pandas.Series) -> str:
    """Return the transcript of a row's whole recording, or an empty string.

    The cell `transcript` has the text or the path of a text file. If it is empty, a text file
    beside the recording or its reference is used.
    """
    directory = table.path.parent
    if row.transcript.lower().endswith(".txt"):
        text_path = directory / row.transcript.replace("\\", "/")
        if not text_path.is_file():
            raise table.create_error(row.name, f"{text_path} doesn't exist; check the path")
        return read_transcript(text_path)
    audio_paths = [directory / name for name in (row.file, row.reference) if name]
    return clean_transcript(row.transcript) or find_transcript(*audio_paths)


def read_listed_duration(table: Table, line_number: Hashable, name: str) -> float:
    """Return the duration in seconds of a listed file. See `read_listed_audio`."""
    with _open_listed_audio(table, line_number, name) as reader:
        return reader.length / reader.fs


def read_first_sample_rate(path: Path) -> int:
    """Return the sample rate in Hz of the alphabetically first recording in the table."""
    table, rows = read_recording_table(path)
    _, fs = read_listed_audio(table, rows.index[0], rows.file.iloc[0])
    return fs


def list_ignored_columns(table: Table) -> list[str]:
    """Return the headers of the columns that have values and that are not read."""
    used_indices = set(_find_columns(table).values())
    return [
        name or f"column {index + 1}"
        for index, name in enumerate(table.column_names)
        if index not in used_indices and (table.cells[index] != "").any()
    ]


@contextmanager
def _open_listed_audio(table: Table, line_number: Hashable, name: str) -> Iterator[AudioReader]:
    """Open a listed file, and add the table's line number to any InputError."""
    try:
        with AudioReader(table.path.parent / name) as reader:
            yield reader
    except InputError as error:
        raise table.create_error(line_number, str(error)) from None


def _find_columns(table: Table) -> dict[str, int | None]:
    return {column: table.find_column(*aliases) for column, aliases in COLUMN_ALIASES.items()}


def _count_known_headers(cells: Sequence[str]) -> int:
    known_headers = {alias for aliases in COLUMN_ALIASES.values() for alias in aliases}
    return len({normalize_name(cell) for cell in cells} & known_headers)


def _check_rows(table: Table, rows: pandas.DataFrame) -> None:
    for column in ("file", "reference", "talker", "room"):
        is_missing = rows[column] == ""
        if is_missing.any() and not is_missing.all():
            message = f"the row has no {column}; expected one in every row, or in none"
            if column == "reference":
                message += (
                    f". {is_missing.sum()} of {len(rows)} rows have none: move those to another "
                    "table, or remove the column and use a measure that needs no reference"
                )
            raise table.create_error(is_missing.idxmax(), message)
    duplicates = rows.file[rows.file.duplicated()]
    if not duplicates.empty:
        message = f"{duplicates.iloc[0]} is listed twice; keep one"
        raise table.create_error(duplicates.index[0], message)
