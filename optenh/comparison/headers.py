"""What the files' headers show before any scoring: unreadable and truncated audio, and rates."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from optenh.audio.alignment import MAX_MISSING_S
from optenh.audio.io import AudioReader
from optenh.comparison.items import Item
from optenh.comparison.outputs import OutputTask, UnusableItemError, check_duration
from optenh.errors import InputError

# Without an input or a reference, the longest output may be longer only by its latency.
MAX_MISSING_FRACTION = 0.25


class Header(NamedTuple):
    """The sample rate in Hz and the duration in seconds of a file."""

    fs: int
    duration_s: float


class HeaderCheck(NamedTuple):
    """The result for one item.

    Attributes:
        errors: By system name, why its output cannot be scored.
        rates: By system name, the rate in Hz at which its output is scored, if it can be.
    """

    errors: dict[str, InputError]
    rates: dict[str, int]


def check_headers(item: Item, tasks: Mapping[str, OutputTask]) -> HeaderCheck:
    """Check the files of `item`, given its `tasks` by system name."""
    try:
        needs_input = any(task.path is None for task in tasks.values())
        input_header, reference_header = _read_item_headers(item, needs_input)
    except InputError as error:
        return HeaderCheck(dict.fromkeys(tasks, UnusableItemError(str(error))), {})

    errors: dict[str, InputError] = {}
    headers: dict[str, Header] = {}
    for name, task in tasks.items():
        try:
            if header := _read_header(task.path) if task.path else input_header:
                headers[name] = header
        except InputError as error:
            errors[name] = error.with_traceback(None)
    if headers and not item.scene:  # A scene's duration is known only when it is rendered.
        errors |= _find_truncated_outputs(headers, input_header, reference_header)

    item_rates = [item.scene.fs] if item.scene else []
    item_rates += [reference_header.fs] if reference_header else []
    rates = {
        name: min([*item_rates, headers[name].fs] if name in headers else item_rates)
        for name in tasks.keys() - errors.keys()
    }
    return HeaderCheck(errors, rates)


def _read_header(path: Path) -> Header:
    with AudioReader(path) as reader:
        return Header(reader.fs, reader.length / reader.fs)


def _read_item_headers(item: Item, needs_input: bool) -> tuple[Header | None, Header | None]:
    """Return the headers of the input and the reference, as far as the item has such files."""
    if item.error_message:
        raise InputError(item.error_message)
    input_header = None
    if item.input_path:
        with suppress(*([] if needs_input else [InputError])):
            input_header = _read_header(item.input_path)
    return input_header, _read_header(item.reference_path) if item.reference_path else None


def _find_truncated_outputs(
    headers: Mapping[str, Header], input_header: Header | None, reference_header: Header | None
) -> dict[str, InputError]:
    longest_s = max(header.duration_s for header in headers.values())
    expected_s = input_header.duration_s if input_header else longest_s
    tolerance_s = MAX_MISSING_S
    if reference_header:
        expected_s = min(expected_s, reference_header.duration_s)
    elif not input_header:
        tolerance_s = max(MAX_MISSING_S, MAX_MISSING_FRACTION * longest_s)
    errors = {}
    for name, header in headers.items():
        try:
            check_duration(header.duration_s, expected_s, tolerance_s)
        except InputError as error:
            errors[name] = error.with_traceback(None)
    return errors
