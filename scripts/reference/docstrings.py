"""Descriptions from Google-style docstrings."""

import inspect
import re
from typing import Any

import griffe

UNDOCUMENTED_PATTERN = re.compile(r"UNDOCUMENTED\(([^)]*)\)")
# The start of an entry such as `workers, quiet: As for run.`
NAME_LIST_PATTERN = re.compile(r"^    \w+(?:,\s+\w+)+:", re.MULTILINE)


def require_description(text: str | None, name: str) -> str:
    """Return `text`, or if it is empty a marker that `find_undocumented_names` reports."""
    return text or f"UNDOCUMENTED({name})"


def find_undocumented_names(text: str) -> list[str]:
    """Return the names in generated `text` that have no description."""
    return sorted(set(UNDOCUMENTED_PATTERN.findall(text)))


def parse_sections(documented: Any) -> list[griffe.DocstringSection]:
    """Return the sections of the docstring of a function, property or class."""
    text = inspect.cleandoc(documented.__doc__ or "")
    # Griffe would take the text after a space for the type of the first name.
    text = NAME_LIST_PATTERN.sub(lambda match: "    " + "".join(match[0].split()), text)
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    return griffe.parse_google(griffe.Docstring(text), **options)


def get_prose(documented: Any) -> str:
    """Return the docstring without its sections, such as `Args:`."""
    sections = parse_sections(documented)
    paragraphs = [section.value for section in sections if section.kind == "text"]
    return require_description("\n\n".join(filter(None, paragraphs)), _get_name(documented))


def get_entries(documented: Any, kind: str) -> dict[str, str]:
    """Return the descriptions by name in the sections of `kind`: `parameters` or `attributes`.

    A class inherits the entries of its bases.
    """
    owners = reversed(documented.__mro__) if inspect.isclass(documented) else [documented]
    return {
        name: " ".join(entry.description.split())
        for owner in owners
        if owner is documented or owner.__module__.startswith("optenh")
        for section in parse_sections(owner)
        if section.kind == kind
        for entry in section.value
        for name in entry.name.split(",")
    }


def _get_name(documented: Any) -> str:
    """Return the name of a class, a function, a `property` or a `cached_property`."""
    function = getattr(documented, "fget", None) or getattr(documented, "func", documented)
    return function.__qualname__
