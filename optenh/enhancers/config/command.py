"""The configuration of a user's program, and of its configuration file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from optenh._internal import commands
from optenh.config.base import ConfigError, get_base_directory
from optenh.enhancers.base import Stage
from optenh.enhancers.config.external import ExternalStageConfig, SampleFormat
from optenh.enhancers.parameters import Parameter, Params
from optenh.enhancers.registry import BUILTIN_STAGE_NAMES
from optenh.enhancers.stages.external.adapter import ExternalAdapter, StageOptions
from optenh.enhancers.stages.external.command import (
    CommandBackend,
    check_placeholders,
    list_placeholders,
)
from optenh.enhancers.stages.external.config_file import ConfigFile
from optenh.enhancers.stages.external.config_paths import list_referenced_files
from optenh.errors import SetupError


class CommandStageConfig(ExternalStageConfig):
    """A program that reads a WAV file and writes an audio file.

    Building it doesn't require the configuration file, so a stored result opens without that.

    Attributes:
        format: The sample format of the input WAV file.
        command: The program and its arguments, which are run without a shell. They must have the
            placeholders `{input}` and `{output}`, and one for each parameter that `config` lacks.
        config: The path of the program's JSON, YAML, TOML or INI file, whose dotted keys can be
            tuned. The placeholder `{config}` is a copy of it with the trial's values.
    """

    KIND_KEY = "command"

    format: SampleFormat = "pcm_16"
    command: list[str]
    config: str | None = None

    @field_validator("command", mode="before")
    @classmethod
    def _parse_command(cls, command: Any) -> list[str]:
        return commands.parse_command(command, ["{input}", "{output}"])

    @field_validator("config", mode="before")
    @classmethod
    def _resolve_config_path(cls, value: Any) -> str:
        if not (isinstance(value, str | Path) and value):
            raise ValueError(f"expected the path of a JSON, YAML, TOML or INI file, got {value!r}")
        path = get_base_directory(value) / Path(value).expanduser()
        return str(path.parent.resolve() / path.name)  # A symbolic link keeps its own name.

    @model_validator(mode="after")
    def _check_config_placeholder(self) -> Self:
        if self.config and "config" not in list_placeholders(self.command):
            raise ConfigError(
                'no argument of command has {config}; write "{config}" where the program takes '
                "the path of its configuration file",
                "config",
            )
        return self

    def load_config_file(self) -> ConfigFile:
        """Return the parsed file `config`. Raises SetupError if it is missing or malformed."""
        assert self.config
        return ConfigFile.load(Path(self.config))

    def render_config_file(self, params: Params) -> bytes:
        """Return the content of the file `config` with `params`, which are all of this stage."""
        arguments = {self.get_argument_name(name): value for name, value in params.items()}
        backend = self._create_backend(list(arguments))
        return backend.render_config(self.load_config_file(), arguments)

    def build_stage(self, options: StageOptions, parameters: tuple[Parameter, ...]) -> Stage:
        backend = self._create_backend(list(options.argument_names.values()))
        return self.create_stage(parameters, ExternalAdapter(options, backend).prepare)

    def list_source_files(self) -> list[Path]:
        paths = commands.list_command_files(self.name, self.command)
        return [*paths, self.load_config_file().path] if self.config else paths

    def list_data_files(self) -> Iterable[Path]:
        return list_referenced_files(self.load_config_file()) if self.config else []

    def accepts_key_prefix(self, prefix: str) -> bool:
        if not self.config:
            return False
        # `start_from` may have parameters of built-in stages that this enhancer lacks.
        config_file = self._find_config_file() if prefix in BUILTIN_STAGE_NAMES else None
        return config_file is None or config_file.has_section(prefix)

    def get_argument_name(self, parameter_name: str) -> str:
        """Remove the stage prefix, unless the configuration file has a section with that name."""
        bare_name = super().get_argument_name(parameter_name)
        if bare_name == parameter_name or not self.config:
            return bare_name
        if bare_name in list_placeholders(self.command):
            return bare_name
        config_file = self._find_config_file()
        if config_file is None or config_file.has_key(parameter_name):
            return parameter_name
        is_prefixed = config_file.has_key(bare_name) or not config_file.has_section(self.name)
        return bare_name if is_prefixed else parameter_name

    def get_default_name(self) -> str:
        return commands.get_command_name(self.command)

    def _create_backend(self, argument_names: Sequence[str]) -> CommandBackend:
        check_placeholders(self.command, argument_names, has_config=bool(self.config))
        return CommandBackend(
            name=self.name,
            command=self.command,
            subtype=self.format.upper(),
            config_path=Path(self.config) if self.config else None,
            argument_names=argument_names,
        )

    def _find_config_file(self) -> ConfigFile | None:
        """Return the parsed file, or None if it is unreadable, which running it will report."""
        try:
            return self.load_config_file()
        except SetupError:
            return None
