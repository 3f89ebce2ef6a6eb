"""The tables of `optenh list measures` and `optenh list enhancers`."""

from optenh.cli.listing import Row, describe_measures, describe_stages
from scripts.reference.docstrings import require_description
from scripts.reference.markdown import format_table

MEASURES_INTRODUCTION = """\
These are the measures that you can select by name, as `optenh list measures` prints them.
[Measures](../measures.md) explains how to choose one. The [margin](../concepts.md#margin) is the
smallest loss that counts as a degradation. "Reference" says whether the measure needs the clean
speech."""
PARAMETERS_INTRODUCTION = """\
These are the parameters of the built-in stages, as `optenh list enhancers` prints them.
[Algorithms](../algorithms.md) has the equations in which they appear. "Searched" says whether a
study tunes the parameter without an entry under [`search`](study.md#search). The defaults are
those of offline processing. A causal mode or a chain can have others, and a study's `study.yaml`
lists the ones that it used."""


def render_measure_blocks() -> list[str]:
    """Return the paragraphs of measures.md."""
    return ["# Table of measures", MEASURES_INTRODUCTION, _format_rows(describe_measures())]


def render_parameter_blocks() -> list[str]:
    """Return the paragraphs of parameters.md."""
    blocks = ["# Table of parameters", PARAMETERS_INTRODUCTION]
    for name, stage in describe_stages().items():
        summary = require_description(stage.summary, name)
        blocks += [f"## {name}", f"{summary}.", _format_rows(stage.parameter_rows)]
    return blocks


def _format_rows(rows: list[Row]) -> str:
    """Return a table of rows that start with a name and end with its description."""
    table_rows = []
    for row in rows:
        name, *values, description = map(str, row.values())
        table_rows.append([f"`{name}`", *values, require_description(description, name)])
    return format_table(list(rows[0]), table_rows)
