"""The reference of the command line, from the help texts that Typer generates."""

import re
from collections.abc import Iterator
from typing import Any

import typer

from optenh.cli import app
from scripts.reference.docstrings import require_description
from scripts.reference.markdown import escape_prose, format_anchor, format_table

INTRODUCTION = """\
`optenh COMMAND --help` prints the same text for one command. Every command has one of these exit
statuses:

| status | meaning |
| --- | --- |
| 0 | The command succeeded. |
| 1 | The work failed, for example because an enhancer crashed or a file could not be written. |
| 2 | An argument, a configuration or an input file is invalid. The message names it. |
| 3 | The command worked, but a requirement such as `--require` or `--fail-if-worse` is not met. |
| 130 | Ctrl-C interrupted the command. |"""


def render_blocks() -> list[str]:
    """Return the paragraphs of cli.md."""
    command = typer.main.get_command(app)
    root_context = typer.Context(command, info_name="optenh")
    contexts = list(_iterate_command_contexts(root_context))
    index_rows = [
        (
            f"[`{context.command_path}`](#{format_anchor(context.command_path)})",
            _get_help_paragraphs(context)[0],
        )
        for context in contexts
    ]
    blocks = ["# Command line", INTRODUCTION, format_table(["command", "purpose"], index_rows)]
    blocks += ["These options precede the command:", _format_parameters(root_context)]
    for context in contexts:
        blocks += [f"## {context.command_path}", _format_usage(context)]
        blocks += [*map(escape_prose, _get_help_paragraphs(context)), _format_parameters(context)]
    return blocks


def _iterate_command_contexts(context: typer.Context) -> Iterator[typer.Context]:
    """Yield a context for each command below `context` that has no subcommands."""
    subcommands: dict[str, Any] = getattr(context.command, "commands", {})
    if not subcommands:
        yield context
    for name, command in subcommands.items():
        yield from _iterate_command_contexts(typer.Context(command, context, info_name=name))


def _get_help_paragraphs(context: typer.Context) -> list[str]:
    text = require_description(context.command.help, context.command_path)
    # Click does not wrap a paragraph that starts with a backspace character.
    return text.replace("\b\n", "").split("\n\n")


def _format_usage(context: typer.Context) -> str:
    words = [context.command_path]
    for parameter in context.command.params:
        if parameter.param_type_name == "argument":
            name = _get_argument_name(parameter)
            words.append(name if parameter.required else f"[{name}]")
    return f"`{' '.join(words)} [OPTIONS]`"


def _get_argument_name(parameter: Any) -> str:
    return (parameter.metavar or parameter.name.upper()).strip("[]")


def _format_parameters(context: typer.Context) -> str:
    rows = []
    for parameter in context.command.params:
        if record := parameter.get_help_record(context):
            syntax, description = record
            if parameter.param_type_name == "argument":
                syntax = _get_argument_name(parameter)
            if not getattr(parameter, "help", None):
                description = require_description(None, f"{context.command_path} {parameter.name}")
            # GitHub and the site disagree about a | in a code span in a table.
            rows.append((f"`{re.sub(r'\s*\|\s*', '/', syntax)}`", description))
    return format_table(["argument or option", "description"], rows) if rows else ""
