"""The reference of the Python API, from signatures and docstrings."""

import dataclasses
import inspect
import re
from annotationlib import Format
from collections.abc import Callable
from functools import cached_property
from typing import Any

import optenh
from optenh.analysis.sensitivity import Sensitivity
from optenh.comparison.result import Comparison
from optenh.enhancers.microphones import MicrophoneFault
from optenh.results.adaptation import ParameterChoice
from optenh.validation.result import Validation
from scripts.reference.docstrings import get_entries, get_prose, parse_sections, require_description
from scripts.reference.markdown import escape_prose, format_anchor, format_table

INTRODUCTION = """\
These names are the public API of the package `optenh`. [Python](../python.md) has examples. The
other modules are internal, apart from those that [Extending optenh](../extending.md) uses."""
RETURNED_CLASSES = (Comparison, Sensitivity, Validation, ParameterChoice, MicrophoneFault)
CONSTRUCTED_CLASSES = (optenh.Stream,)  # Users get the instances of the others from functions.
MAX_SIGNATURE_WIDTH = 80


def render_blocks() -> list[str]:
    """Return the paragraphs of python.md."""
    exported = {f"optenh.{name}": getattr(optenh, name) for name in optenh.__all__}
    plots = exported.pop("optenh.plots")
    objects_by_group = {
        "Functions": {name: item for name, item in exported.items() if not inspect.isclass(item)},
        "Classes": {name: item for name, item in exported.items() if inspect.isclass(item)},
        "Returned objects": {cls.__name__: cls for cls in RETURNED_CLASSES},
        "Plots": {f"optenh.plots.{name}": getattr(plots, name) for name in plots.__all__},
    }
    blocks = ["# Python API", INTRODUCTION]
    for group, objects in objects_by_group.items():
        index_rows = [
            (f"[`{name}`](#{format_anchor(name)})", get_prose(item).partition("\n\n")[0])
            for name, item in objects.items()
        ]
        blocks += [f"## {group}", format_table(["name", "purpose"], index_rows)]
        for name, item in objects.items():
            render = _render_class if inspect.isclass(item) else _render_function
            blocks += [f"### {name}", *render(item)]
    return blocks


def _render_function(function: Callable[..., Any]) -> list[str]:
    signature = _get_signature(function)
    return [
        _format_signature(function.__name__, signature),
        escape_prose(get_prose(function)),
        _format_arguments(function, signature),
        *_render_outcomes(function),
    ]


def _render_class(cls: type) -> list[str]:
    blocks = [escape_prose(get_prose(cls))]
    if cls in CONSTRUCTED_CLASSES:
        signature = _get_signature(cls.__init__)
        blocks.insert(0, _format_signature(cls.__name__, signature))
        blocks += [_format_arguments(cls, signature), *_render_outcomes(cls)]

    members = {name: member for name, member in vars(cls).items() if not name.startswith("_")}
    descriptions = dict.fromkeys(_list_field_names(cls), "") | get_entries(cls, "attributes")
    for name, member in members.items():
        if isinstance(member, property | cached_property):
            descriptions[name] = descriptions.get(name) or get_prose(member)
    rows = [
        (f"`{name}`", require_description(description, f"{cls.__name__}.{name}"))
        for name, description in descriptions.items()
        if not description.startswith("Internal:")
    ]
    if rows:
        blocks.append(format_table(["attribute", "description"], rows))
    for name, member in members.items():
        if inspect.isfunction(member) and not (member.__doc__ or "").startswith("Internal:"):
            blocks += [f"#### {cls.__name__}.{name}", *_render_function(member)]
    return blocks


def _list_field_names(cls: type) -> list[str]:
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    else:
        names = [*getattr(cls, "model_fields", ()), *getattr(cls, "_fields", ())]
    return [name for name in names if not name.startswith("_")]


def _get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature without `self`, with the annotations as they are written."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [value for name, value in signature.parameters.items() if name != "self"]
    return signature.replace(parameters=parameters)


def _format_signature(name: str, signature: inspect.Signature) -> str:
    width = MAX_SIGNATURE_WIDTH - len(name)
    text = signature.format(max_width=width, quote_annotation_strings=False)
    text = re.sub(r"<function (\w+) at \w+>", r"\1", text)
    return f"```pyi\ndef {name}{text}: ...\n```"


def _format_arguments(documented: Any, signature: inspect.Signature) -> str:
    entries = get_entries(documented, "parameters")
    descriptions = {name.lstrip("*"): description for name, description in entries.items()}
    rows = [
        (
            f"`{name}`",
            require_description(descriptions.get(name), f"{documented.__qualname__}.{name}"),
        )
        for name in signature.parameters
    ]
    return format_table(["argument", "description"], rows) if rows else ""


def _render_outcomes(documented: Any) -> list[str]:
    """Return a paragraph for each entry of the sections `Returns:` and `Raises:`."""
    blocks = []
    for section in parse_sections(documented):
        if section.kind == "returns":
            blocks += [f"**Returns:** {escape_prose(item.description)}" for item in section.value]
        elif section.kind == "raises":
            blocks += [
                f"**Raises `{item.annotation}`:** {escape_prose(item.description)}"
                for item in section.value
            ]
    return blocks
