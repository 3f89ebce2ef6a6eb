"""Formatting the result of `describe_preset` as a C99 header of macros.

The user's text appears only in escaped string literals and in sanitised macro names, never in a
comment. Each kind of macro for a parameter has its own prefix, so no two kinds can collide.
"""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from optenh.errors import InputError

DEFAULT_PREFIX = "OPTENH"
PREFIX_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
MAX_STRING_LITERAL_BYTES = 4095  # The limit that C99 guarantees, and that -pedantic enforces.
MAX_INT = 2**31 - 1
MAX_LONG_LONG = 2**63 - 1
# Printable ASCII, without the characters that end a literal or start an escape or a trigraph.
LITERAL_BYTES = frozenset(range(0x20, 0x7F)) - frozenset(b'"\\?')

# A comment, and the value of each macro below it, by its name without the prefix.
type Section = tuple[str, Mapping[str, Any]]


def format_c_header(description: Mapping[str, Any], prefix: str = DEFAULT_PREFIX) -> str:
    """Return the header's text, which is ASCII.

    Args:
        description: From `describe_preset`.
        prefix: Starts every macro name. `check_prefix` must accept it.
    """
    guard = f"{prefix}_EXPORTED_H"
    lines = [
        "/* Written by `optenh export`. Arrays are initialisers, as in",
        f" * static const double positions[][3] = {prefix}_MIC_POSITIONS_M; */",
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        "#include <math.h>   /* INFINITY, NAN */",
        "#include <stddef.h> /* NULL */",
    ]
    for comment, values in (*_list_settings(description), *_list_parameters(description)):
        lines += ["", f"/* {comment} */"] if comment else [""]
        lines += [f"#define {prefix}_{name} {format_value(values[name])}" for name in values]
    return "\n".join([*lines, "", f"#endif /* {guard} */", ""])


def check_prefix(prefix: str) -> None:
    """Raise InputError unless `prefix` can start a macro name."""
    if not PREFIX_PATTERN.fullmatch(prefix):
        raise InputError(
            f"--prefix is {prefix!r}; expected a letter, then letters, digits or underscores"
        )


def format_value(value: Any) -> str:
    """Return a C expression, or an initialiser for a list. Other structures become JSON text."""
    if value is None:
        return "NULL"
    if isinstance(value, int | float):
        return _format_number(value)
    if isinstance(value, str):
        return _format_string(value)
    if _get_array_type(value):
        return "{" + ", ".join(map(format_value, value)) + "}"
    return _format_string(json.dumps(value, default=str))


def create_identifiers(names: Iterable[str]) -> dict[str, str]:
    """Return a distinct upper-case identifier for each name. A repeated one gets _2, _3, ..."""
    stems = {name: _sanitize_name(name) for name in names}
    reserved = set(stems.values())
    next_numbers: dict[str, int] = {}
    identifiers = {}
    for name, stem in stems.items():
        if stem not in next_numbers:
            identifiers[name] = stem
            next_numbers[stem] = 2
            continue
        while f"{stem}_{next_numbers[stem]}" in reserved:
            next_numbers[stem] += 1
        identifiers[name] = f"{stem}_{next_numbers[stem]}"
        reserved.add(identifiers[name])
    return identifiers


def _sanitize_name(name: str) -> str:
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Z0-9]+", "_", ascii_name.upper()).strip("_") or "UNNAMED"


def _list_settings(description: Mapping[str, Any]) -> Iterator[Section]:
    enhancer = description["enhancer"]
    yield (
        "The version of optenh, the enhancer, and any reason not to use it.",
        {
            "VERSION": description["version"],
            "ENHANCER": enhancer if isinstance(enhancer, str) else enhancer["name"],
            "WARNING": description["warning"],
        },
    )
    latency_samples = description["latency_samples"]
    yield (
        "The processing mode. The latency is -1 if the enhancer needs the entire recording.",
        {
            "SAMPLE_RATE_HZ": description["sample_rate"],
            "IS_CAUSAL": description["causal"],
            "IS_LOW_LATENCY": description["low_latency"],
            "IS_BINAURAL": description["binaural"],
            "LATENCY_SAMPLES": -1 if latency_samples is None else latency_samples,
        },
    )
    stage_identifiers = create_identifiers(entry["stage"] for entry in description["framing"])
    for entry in description["framing"]:
        stage = stage_identifiers[entry["stage"]]
        yield (
            "The frames of a stage, in samples.",
            {
                f"FRAME_SAMPLE_RATE_HZ_{stage}": entry["sample_rate"],
                f"FRAME_LENGTH_{stage}": entry["frame_length"],
                f"HOP_{stage}": entry["hop"],
                f"WINDOW_{stage}": entry["window"],
            },
        )
    yield from _list_array_settings(description)
    if listener := description["listener"]:
        audiogram = listener["audiogram"]
        levels = {
            "AUDIOGRAM_COUNT": len(audiogram["frequencies"]),
            "AUDIOGRAM_FREQUENCIES_HZ": list(audiogram["frequencies"]),
            "AUDIOGRAM_LEFT_DB_HL": list(audiogram["left"]),
            "AUDIOGRAM_RIGHT_DB_HL": list(audiogram["right"]),
            "MAX_LEVEL_DB_SPL": listener["max_level"],
            "SPEECH_LEVEL_DB_SPL": listener["level"],
        }
        if listener["full_scale"] is not None:
            levels["FULL_SCALE_DB_SPL"] = listener["full_scale"]
        yield "The listener to whom the compressor is fitted.", levels


def _list_array_settings(description: Mapping[str, Any]) -> Iterator[Section]:
    if mics := description["mics"]:
        yield (
            "The x, y and z of each microphone. The first microphone is the reference.",
            {"MIC_COUNT": len(mics), "MIC_POSITIONS_M": mics},
        )
    if channels := description["channels"]:
        values = {"CHANNEL_MAP": channels}
        if description["channel_count"]:
            values["CHANNEL_COUNT"] = description["channel_count"]
        yield "The index of each microphone's channel in a capture, from 0.", values
    if look := description["look"]:
        yield (
            "The talker's direction, anticlockwise from the x axis.",
            {"LOOK_AZIMUTH_DEG": look["azimuth"], "LOOK_WIDTH_DEG": look["width"]},
        )


def _list_parameters(description: Mapping[str, Any]) -> Iterator[Section]:
    params = description["params"]
    yield (
        "Each parameter has its value, its name in optenh, and any unit and length.",
        {"PARAMETER_COUNT": len(params)},
    )
    for name, identifier in create_identifiers(params).items():
        values = {f"PARAM_{identifier}": params[name], f"NAME_{identifier}": name}
        if unit := description["units"][name]:
            values[f"UNIT_{identifier}"] = unit
        if _get_array_type(params[name]):
            values[f"LENGTH_{identifier}"] = len(params[name])
        yield "", values


def _get_array_type(value: Any) -> tuple[object, ...] | None:
    """Return the lengths and element kind of a list that fits a C array, or else None."""
    if not isinstance(value, list | tuple) or not value:
        return None
    if all(isinstance(item, str) for item in value):
        return len(value), str
    if all(isinstance(item, float) or _is_representable_int(item) for item in value):
        return len(value), float
    row_types = {_get_array_type(item) for item in value}
    row_type = row_types.pop() if len(row_types) == 1 else None
    return row_type and (len(value), *row_type)


def _is_representable_int(value: Any) -> bool:
    return isinstance(value, int) and abs(value) <= MAX_LONG_LONG


def _format_number(value: float) -> str:
    """Return a constant that converts to exactly `value`. A huge integer becomes a string."""
    if isinstance(value, int):
        if not _is_representable_int(value):
            return _format_string(str(value))
        text = f"{value:d}" if abs(value) <= MAX_INT else f"{value:d}LL"
    elif math.isnan(value):
        text = "NAN"
    elif math.isinf(value):
        text = "INFINITY" if value > 0 else "-INFINITY"
    else:
        text = repr(float(value))
    return f"({text})" if text.startswith("-") else text


def _format_string(text: str) -> str:
    """Return a string with the UTF-8 bytes of `text`.

    Escapes are octal, because a hexadecimal one would take in the digits that follow it.
    """
    content = text.encode(errors="surrogatepass")
    if len(content) > MAX_STRING_LITERAL_BYTES:
        characters = "".join(f"'\\{byte:03o}', " for byte in content)
        return f"((const char[]){{{characters}0}})"
    characters = "".join(
        chr(byte) if byte in LITERAL_BYTES else f"\\{byte:03o}" for byte in content
    )
    return f'"{characters}"'
