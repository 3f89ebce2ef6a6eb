"""The interface of every kind of enhancer configuration, and that of a built-in stage."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import field_validator, model_serializer

from optenh.config.base import ConfigError, ConfigModel
from optenh.enhancers.base import OFFLINE_MODE, ProcessingMode, Stage
from optenh.enhancers.parameters import Parameter, Params, Value
from optenh.enhancers.pipeline import Enhancer
from optenh.enhancers.registry import BUILTIN_STAGE_NAMES, STAGE_FACTORIES
from optenh.enhancers.stages import compressor
from optenh.errors import InputError

if TYPE_CHECKING:
    from optenh.enhancers.config.external import ExternalStageConfig

NAME_PATTERN = re.compile(r"\w[\w+-]{0,99}")

type ParametersByStage = Mapping[str, Sequence[Parameter]]


class _UnconstrainedParameter(Parameter):
    """A parameter of an external stage outside a search, whose range only its own code knows."""

    def accepts_value(self, value: Value) -> bool:
        return True

    def validate_value(self, value: Value) -> Value:
        return value


class BaseEnhancerConfig(ConfigModel):
    """The interface of every kind of enhancer configuration.

    Attributes:
        KIND_KEY: The key that selects this class, or None if the name alone selects it.
        name: The enhancer's name in the results, and the prefix of a stage's parameters. By default
            it is that of the function, class or program, or the stages' names joined by `+`.
    """

    KIND_KEY: ClassVar[str | None] = None

    name: str = ""

    @classmethod
    def list_keys(cls) -> list[str]:
        """Return the keys that a mapping of this kind may have."""
        return list(cls.model_fields)

    @property
    def stage_configs(self) -> list[BaseEnhancerConfig]:
        """The stages in processing order, with nested chains flattened."""
        return [self]

    @property
    def external_stages(self) -> list[ExternalStageConfig]:
        """The stages that run a user's function, class or command."""
        return []

    @property
    def builtin_stages(self) -> list[BuiltinStageConfig]:
        """The stages that are part of optenh."""
        return [stage for stage in self.stage_configs if isinstance(stage, BuiltinStageConfig)]

    @property
    def has_compressor(self) -> bool:
        """Whether the last stage is the compressor."""
        return self.stage_configs[-1].name == compressor.NAME

    def has_stage(self, name: str) -> bool:
        """Return whether one of the stages is called `name`."""
        return any(stage.name == name for stage in self.stage_configs)

    def find_external_stage(self, parameter_name: str) -> ExternalStageConfig | None:
        """Return the external stage that a parameter belongs to, or None.

        Args:
            parameter_name: `stage.parameter`, or a bare name if there is one external stage. The
                dotted key of a configuration file needs no prefix if one stage has such a file.

        Raises:
            InputError: If a bare name is ambiguous.
        """
        stages = self.external_stages
        prefix, separator, _ = parameter_name.partition(".")
        if separator and self.has_stage(prefix):
            return next((stage for stage in stages if stage.name == prefix), None)
        if separator:
            stages = [stage for stage in stages if stage.accepts_key_prefix(prefix)]
        if len(stages) > 1:
            raise InputError(
                f"{self.name} has several external stages, so the parameter {parameter_name} needs "
                f"a stage prefix; write it as {stages[0].name}.{parameter_name}"
            )
        return stages[0] if stages else None

    def build_enhancer(
        self,
        external_parameters: Mapping[str, Parameter] | None = None,
        mode: ProcessingMode = OFFLINE_MODE,
    ) -> Enhancer:
        """Return the enhancer.

        Args:
            external_parameters: The parameters of external stages, by name. Those that belong to
                no stage of this enhancer are ignored.
            mode: The processing mode of every stage.
        """
        parameters_by_stage = defaultdict(list)
        for name, parameter in (external_parameters or {}).items():
            if stage := self.find_external_stage(name):
                parameters_by_stage[stage.name].append(parameter)
        stages = self.build_stages(parameters_by_stage, mode)
        return Enhancer(name=self.name, stages=tuple(stages), mode=mode)

    def build_with_params(self, params: Params, mode: ProcessingMode = OFFLINE_MODE) -> Enhancer:
        """Return the enhancer, whose external stages have the parameters in `params`."""
        parameters = {
            name: _UnconstrainedParameter(name, default=value) for name, value in params.items()
        }
        return self.build_enhancer(parameters, mode)

    @abstractmethod
    def build_stages(self, parameters: ParametersByStage, mode: ProcessingMode) -> list[Stage]:
        """Return the stages. `parameters` has those of each external stage, by its name."""

    def load_functions(self) -> None:
        """Import the user's functions, without calling them."""

    def to_portable(self) -> Self:
        """Return a configuration for other processes, with import paths in place of callables."""
        return self

    def get_default_name(self) -> str:
        """Return the name to use if none is specified."""
        return self.name

    def to_canonical(self) -> BaseEnhancerConfig:
        """Return the form that serialising and parsing reproduce, with a validated name."""
        name = str(self.name or self.get_default_name())
        if not NAME_PATTERN.fullmatch(name):
            raise ConfigError(
                f"invalid name {name!r}; expected up to 100 letters, digits, _ and -", "name"
            )
        if name in BUILTIN_STAGE_NAMES and self.external_stages:
            raise ConfigError(f"{name!r} is a built-in stage; set a different name", "name")
        return self.model_copy(update={"name": name})

    @abstractmethod
    def to_yaml_value(self) -> str | dict[str, Any]:
        """Return the YAML value that represents this configuration."""

    @model_serializer
    def _serialize_model(self) -> Any:
        return self.to_yaml_value()


class BuiltinStageConfig(BaseEnhancerConfig):
    """A built-in stage, written as its name in any letter case."""

    @field_validator("name")
    @classmethod
    def _normalize_name(cls, name: str) -> str:
        return name.lower()

    def build_stages(self, parameters: ParametersByStage, mode: ProcessingMode) -> list[Stage]:
        return [STAGE_FACTORIES[self.name](mode)]

    def to_yaml_value(self) -> str:
        return self.name


def select_enhancers[Config: BaseEnhancerConfig](
    configs: Sequence[Config], parameter_name: str
) -> list[Config]:
    """Return the enhancers with a stage that the name's prefix refers to, or else all of them."""
    prefix, separator, _ = parameter_name.partition(".")
    return [config for config in configs if separator and config.has_stage(prefix)] or list(configs)
