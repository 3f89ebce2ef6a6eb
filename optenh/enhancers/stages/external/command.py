"""The backend that runs a user's program."""

import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from optenh._internal import commands
from optenh.audio import Signal
from optenh.audio.io import AudioReader
from optenh.audio.signals import compute_pcm16_gain
from optenh.enhancers.parameters import Params, Value
from optenh.enhancers.stages.external.adapter import Runner
from optenh.enhancers.stages.external.config_file import ConfigFile
from optenh.enhancers.stages.external.config_paths import write_linked_copy
from optenh.errors import InputError

PLACEHOLDER_PATTERN = re.compile(r"\{([A-Za-z_][\w.-]*)\}")


@dataclass(frozen=True, kw_only=True)
class CommandBackend:
    """Runs a program that reads the WAV file `{input}` and writes the audio file `{output}`.

    Attributes:
        name: The stage's name, for error messages.
        command: The program, and its arguments with placeholders in braces.
        subtype: The sample format of the input file, as soundfile names it.
        config_path: The configuration file of which each run gets a copy as `{config}`, or None.
        argument_names: The parameters, each a placeholder or a key of the configuration file.
    """

    name: str
    command: Sequence[str]
    subtype: str
    config_path: Path | None
    argument_names: Sequence[str]

    def create_runner(self, mics: np.ndarray | None) -> Runner:
        """Return a function that runs the command once, in a temporary directory.

        Raises:
            SetupError: If the configuration file is unreadable, or lacks a parameter.
        """
        if self.config_path is None:
            return partial(self._run_command, None)
        config_file = ConfigFile.load(self.config_path)
        config_file.check_keys(self._select_file_keys(config_file))
        return partial(self._run_command, config_file)

    def render_config(self, config_file: ConfigFile, arguments: Params) -> bytes:
        """Return the content of `config_file` with the values in `arguments`."""
        keys = self._select_file_keys(config_file)
        return config_file.render_content({key: arguments[key] for key in keys})

    def _select_file_keys(self, config_file: ConfigFile) -> list[str]:
        """Return the argument names, without those that only the command line has."""
        placeholders = list_placeholders(self.command)
        return [
            name
            for name in self.argument_names
            if name not in placeholders or config_file.has_key(name)
        ]

    def _run_command(
        self, config_file: ConfigFile | None, signal: Signal, fs: int, arguments: Params
    ) -> tuple[Signal, int]:
        gain = compute_pcm16_gain(signal) if self.subtype == "PCM_16" else 1
        with tempfile.TemporaryDirectory(prefix="optenh-") as directory_name:
            directory = Path(directory_name)
            paths = {"input": directory / "input.wav", "output": directory / "output.wav"}
            soundfile.write(paths["input"], gain * signal, fs, self.subtype)
            working_directory = directory
            if config_file:
                content = self.render_config(config_file, arguments)
                paths["config"] = write_linked_copy(config_file, content, directory)
                working_directory = paths["config"].parent
            command = self._format_command({**arguments, **paths})
            commands.run_command(self.name, command, working_directory)
            if not paths["output"].exists():
                raise InputError(f"{self.name} wrote nothing to {{output}}; expected an audio file")
            with AudioReader(paths["output"]) as reader:
                return reader.read(dtype=np.float64) / gain, reader.fs

    def _format_command(self, values: Params) -> list[str]:
        program, *templates = self.command
        arguments = [
            PLACEHOLDER_PATTERN.sub(lambda match: _format_value(values[match[1]]), template)
            for template in templates
        ]
        return [str(commands.find_program(self.name, program)), *arguments]


def list_placeholders(command: Sequence[str]) -> set[str]:
    """Return the names in braces in the arguments of `command`."""
    return {name for text in command[1:] for name in PLACEHOLDER_PATTERN.findall(text)}


def check_placeholders(
    command: Sequence[str], argument_names: Collection[str], *, has_config: bool
) -> None:
    """Raise InputError unless the placeholders in `command` and `argument_names` correspond.

    With a configuration file, a parameter needs no placeholder.
    """
    placeholders = list_placeholders(command)
    path_names = {"input", "output", "config"} if has_config else {"input", "output"}
    if undeclared_names := placeholders - {*path_names, *argument_names}:
        name = min(undeclared_names)
        remedy = f"add an entry for {name} under search"
        if name == "config":
            remedy = "add the key config with the path of the program's configuration file"
        raise InputError(
            f"command has the placeholder {{{name}}}, which is not a parameter; {remedy}"
        )
    unused_names = set(argument_names) - placeholders
    if unused_names and not has_config:
        name = min(unused_names)
        raise InputError(f"{name} is under search, but command has no placeholder {{{name}}}")


def _format_value(value: Value) -> str:
    """Format a command-line value. Programs expect `true`, and may not parse `1e-05`."""
    if isinstance(value, list):
        return ",".join(map(_format_value, value))
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")
    return str(value).lower() if isinstance(value, bool) else str(value)
