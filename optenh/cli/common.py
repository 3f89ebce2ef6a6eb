"""Options and output functions that several commands share."""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from optenh.errors import InputError

GATE_FAILED_EXIT_STATUS = 3
INTERRUPTED_EXIT_STATUS = 130
CLEANUP_TIMEOUT_S = 10

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
OverridesOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, such as scenes.tune=48."),
]
MeasuresOption = Annotated[
    list[str] | None,
    typer.Option(
        "--measure",
        "-m",
        metavar="MEASURE",
        help="A measure's name, FILE.py:FUNCTION or a YAML file. Can be repeated.",
    ),
]
AudiogramOption = Annotated[
    str | None,
    typer.Option(
        metavar="AUDIOGRAM",
        help="The hearing loss: a file, FILE:LISTENER, or mild, moderate or moderately_severe.",
    ),
]
LevelOption = Annotated[
    float | None,
    typer.Option(metavar="DB", help="The reference's level in dB SPL; by default 65."),
]
AlignOption = Annotated[
    bool, typer.Option(help="Estimate and remove each file's delay and clock drift.")
]
FullScaleOption = Annotated[
    float | None, typer.Option(metavar="DB", help="The level in dB SPL of an RMS of 1, if known.")
]
WorkersOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="The number of worker processes; by default one per core."),
]
PortOption = Annotated[
    int | None,
    typer.Option(
        min=1, max=65535, help="The TCP port. If the default is in use, any free port is taken."
    ),
]
OverwriteOption = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Replace files that you wrote or edited. An input is never replaced.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")]


@contextmanager
def exit_on_interrupt(message: str, *, debug: bool = False) -> Iterator[None]:
    """On Ctrl-C, print `message` and the exception's notes to stderr, and exit with status 130.

    The process ends within `CLEANUP_TIMEOUT_S`, unless `debug` is set: a debugger's prompt handles
    Ctrl-C and continues.
    """
    try:
        with nullcontext() if debug else _limit_cleanup_time(message):
            yield
    except KeyboardInterrupt as interrupt:
        print(message, *getattr(interrupt, "__notes__", ()), sep="\n", file=sys.stderr)
        raise typer.Exit(INTERRUPTED_EXIT_STATUS) from None


@contextmanager
def _limit_cleanup_time(message: str) -> Iterator[None]:
    """Print `message` and end the process if it still runs `CLEANUP_TIMEOUT_S` after SIGINT.

    KeyboardInterrupt can leave the lock of a `Future` acquired. The thread that sets its result
    then blocks forever, and so does the shutdown of its pool. An abrupt exit is safe: workers exit
    with their parent, and all stored progress survives a crash.
    """

    def exit_immediately() -> NoReturn:
        try:
            print(message, file=sys.stderr, flush=True)
        finally:
            os._exit(INTERRUPTED_EXIT_STATUS)

    def handle_sigint(*_: object) -> NoReturn:
        timer = threading.Timer(CLEANUP_TIMEOUT_S, exit_immediately)
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # A shell starts background jobs with SIGINT ignored.
        return
    signal.signal(signal.SIGINT, handle_sigint)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def parse_channels(text: str | None) -> list[int] | None:
    """Return the numbers in the value of `--channels`, such as `1,2,3,4`."""
    if text is None:
        return None
    entries = [entry.strip() for entry in text.split(",")]
    if not all(entry.isdecimal() for entry in entries):
        raise InputError(
            f"--channels is '{text}'; expected non-negative integers with commas, as in 1,2,3,4"
        )
    return [int(entry) for entry in entries]


def print_json(data: object) -> None:
    """Print `data` to stdout as indented JSON."""
    print(json.dumps(data, indent=2))


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    first_numeric_column: int | None = None,
    notes: Sequence[str] | None = None,
) -> None:
    """Print aligned columns to stdout. No cell is truncated or wrapped.

    Args:
        header: The column titles.
        rows: The cells of each row.
        first_numeric_column: The index from which columns are right-aligned.
        notes: For each row, text to print after its last column.
    """
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text_column_count = len(header) if first_numeric_column is None else first_numeric_column
    suffixes = ["", *notes] if notes else [""] * len(lines)
    for line, suffix in zip(lines, suffixes, strict=True):
        cells = [
            cell.ljust(width) if index < text_column_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        print("  ".join([*cells, suffix]).rstrip())
