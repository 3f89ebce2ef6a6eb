"""External programs that a configuration specifies as an argument list. No shell is involved."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from optenh.config.base import get_base_directory
from optenh.errors import InputError, SetupError

INTERPRETER_PATTERN = re.compile(r"python[\d.]*|(ba)?sh|node|perl|ruby|octave|julia|Rscript")
MAX_SUMMARY_CHARACTERS = 300


def parse_command(command: object, placeholders: Sequence[str]) -> list[str]:
    """Validate a command from a configuration, and return it with absolute paths.

    Args:
        command: The configuration value: a list of the program and its arguments.
        placeholders: Strings such as "{input}", each of which must occur in an argument.

    Raises:
        ValueError: If `command` is not a flat list, or lacks a placeholder.
    """
    quoted_placeholders = ", ".join(f'"{placeholder}"' for placeholder in placeholders)
    example = f"[program, {quoted_placeholders}]"
    # YAML parses an unquoted {input} as a mapping.
    if not isinstance(command, list | tuple) or any(
        isinstance(argument, dict | list) for argument in command
    ):
        raise ValueError(
            f"expected a list with braces in quotes, such as {example}, because there is no "
            f"shell; got {command!r}"
        )
    for placeholder in placeholders:
        if not any(placeholder in str(argument) for argument in command[1:]):
            raise ValueError(f"no argument has {placeholder}; expected a command like {example}")
    return [
        resolve_argument(argument, is_program=index == 0) for index, argument in enumerate(command)
    ]


def resolve_argument(value: object, is_program: bool) -> str:
    """Make a path in a command absolute, since the command runs in another working directory.

    Args:
        value: An element of the command. A path is relative to the file that contains it.
        is_program: Whether it is the first element. A program is a path if it contains a slash,
            and is otherwise looked up on the PATH. An argument is a path if that file exists.
    """
    text = str(value)
    base_directory = get_base_directory(value)
    if not is_program:
        path = base_directory / text
        return str(path.resolve()) if os.path.isfile(path) else text  # noqa: PTH113
    if os.sep in text or "/" in text:
        # Don't resolve symbolic links: a virtual environment's python depends on its location.
        return os.path.abspath(base_directory / Path(text).expanduser())  # noqa: PTH100
    return text


def is_interpreter(program: Path) -> bool:
    """Return whether `program` is a known script interpreter, such as python or bash."""
    return bool(INTERPRETER_PATTERN.fullmatch(program.name))


def get_command_name(command: Sequence[str]) -> str:
    """Return a default name for a command: that of its script if it has one, or of its program."""
    program = Path(command[0])
    if is_interpreter(program) and Path(command[1]).is_absolute():
        program = Path(command[1])
    return re.sub(r"\W", "_", program.stem)


def find_program(name: str, program: str) -> Path:
    """Return the absolute path of `program`, or raise SetupError for the measure/stage `name`."""
    path = shutil.which(program)
    if not path:
        raise SetupError(
            f"{name} runs the program {program}, which is missing or not executable; put it on "
            "the PATH, or give its full path"
        )
    return Path(path).absolute()


def list_command_files(name: str, command: Sequence[str]) -> list[Path]:
    """Return the program and the arguments that are files, such as scripts and models.

    Args:
        name: The measure or stage that runs the command, for error messages.
        command: A command from `parse_command`.
    """
    arguments = [Path(argument) for argument in command[1:]]
    files = [path for path in arguments if path.is_absolute() and os.path.isfile(path)]  # noqa: PTH113
    return [find_program(name, command[0]), *files]


def run_command(
    name: str,
    command: Sequence[str],
    working_directory: Path,
    timeout_s: float | None = None,
    licence_exit_status: int | None = None,
) -> str:
    """Run a command and return its standard output.

    Args:
        name: The measure or stage that runs the command, for error messages.
        command: The program and its arguments.
        working_directory: The directory to run it in.
        timeout_s: The time after which the program is killed.
        licence_exit_status: The exit status with which the program reports a licence error.

    Raises:
        InputError: If the program times out, or exits with a non-zero status.
        SetupError: If the program can't be started, or reports a licence error.
    """
    try:
        process = subprocess.run(
            command,
            cwd=working_directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout_s,
            text=True,
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{name} exceeded its time limit of {timeout_s:g} s") from None
    except OSError as error:
        raise SetupError(f"{name} can't start {command[0]}: {error.strerror}") from None
    summary = summarize_output(process.stderr or process.stdout)
    if process.returncode == licence_exit_status:
        raise SetupError(f"{name} reports a licence error ({summary}); check its licence")
    if process.returncode != 0:
        raise InputError(f"{name} exited with status {process.returncode} ({summary})")
    return process.stdout


def summarize_output(output: str) -> str:
    """Return the end of a program's output as one line, for an error message."""
    return " ".join(output.split())[-MAX_SUMMARY_CHARACTERS:] or "no output"
