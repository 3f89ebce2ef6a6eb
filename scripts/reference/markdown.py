"""Markdown that renders equally on GitHub and on the site."""

import re
from collections.abc import Iterable, Sequence

CODE_SPAN_PATTERN = re.compile(r"(`[^`]*`)")


def format_anchor(heading: str) -> str:
    """Return the anchor that GitHub generates for `heading`."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def escape_prose(text: str) -> str:
    """Escape the characters outside code spans that would start a tag, emphasis or maths."""
    parts = CODE_SPAN_PATTERN.split(text)
    parts[::2] = [re.sub(r"[*$]", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def format_table(column_names: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table whose cells are `rows`, each on one line."""
    lines = [column_names, ["---"] * len(column_names), *rows]
    return "\n".join(f"| {' | '.join(map(_format_cell, line))} |" for line in lines)


def _format_cell(value: object) -> str:
    return escape_prose(" ".join(str(value).split())).replace("|", r"\|")
