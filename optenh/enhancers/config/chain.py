"""The configuration of enhancers that run in sequence."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from optenh.enhancers.base import ProcessingMode, Stage
from optenh.enhancers.config.base import BaseEnhancerConfig, ParametersByStage
from optenh.enhancers.config.external import ExternalStageConfig
from optenh.enhancers.registry import BUILTIN_STAGE_NAMES, FUSED_STAGE_FACTORIES
from optenh.enhancers.stages import compressor

if TYPE_CHECKING:  # The union includes this class, so parsing.py completes the model.
    from optenh.enhancers.config.parsing import EnhancerConfig

MAX_CHAIN_LENGTH = 20


class ChainConfig(BaseEnhancerConfig):
    """Enhancers that run in sequence. `mvdr+se` is a shorthand for a chain of built-in stages.

    Attributes:
        chain: The stages in processing order. Each is a name, a function, a class or a command.
    """

    KIND_KEY = "chain"

    chain: list[EnhancerConfig] = Field(min_length=1, max_length=MAX_CHAIN_LENGTH)

    @property
    def stage_configs(self) -> list[BaseEnhancerConfig]:
        return [stage for config in self.chain for stage in config.stage_configs]

    @property
    def external_stages(self) -> list[ExternalStageConfig]:
        return [stage for config in self.chain for stage in config.external_stages]

    def build_stages(self, parameters: ParametersByStage, mode: ProcessingMode) -> list[Stage]:
        stages: list[Stage] = []
        for config in self.stage_configs:
            previous_name = stages[-1].name if stages else ""
            if create_fused_stage := FUSED_STAGE_FACTORIES.get((previous_name, config.name)):
                stages[-1] = create_fused_stage(mode)
            else:
                stages += config.build_stages(parameters, mode)
        return stages

    def load_functions(self) -> None:
        for config in self.chain:
            config.load_functions()

    def to_portable(self) -> Self:
        return self.model_copy(update={"chain": [config.to_portable() for config in self.chain]})

    def get_default_name(self) -> str:
        return "+".join(stage.name for stage in self.stage_configs)

    def to_canonical(self) -> BaseEnhancerConfig:
        self._check_stages()
        if not self._is_described_by_name:
            return super().to_canonical()
        # It is serialised as a string such as `se` or `mvdr+se`, which has no nesting.
        stages = self.stage_configs
        if len(stages) == 1:
            return stages[0]
        return self.model_copy(update={"name": self.get_default_name(), "chain": stages})

    def to_yaml_value(self) -> str | dict[str, Any]:
        if self._is_described_by_name:
            return self.name
        return {"name": self.name, "chain": [config.to_yaml_value() for config in self.chain]}

    @property
    def _is_described_by_name(self) -> bool:
        return self.name in ("", self.get_default_name()) and not self.external_stages

    def _check_stages(self) -> None:
        builtin_names = [stage.name for stage in self.builtin_stages]
        expected_names = [name for name in BUILTIN_STAGE_NAMES if name in builtin_names]
        if builtin_names != expected_names:
            raise ValueError(
                f"invalid stage order {'+'.join(builtin_names)!r}; "
                f"expected {'+'.join(expected_names)!r}"
            )
        names = [stage.name for stage in self.stage_configs]
        if compressor.NAME in names[:-1]:
            raise ValueError(f"the compressor must be the last stage, but {names[-1]!r} follows it")
        duplicates = [name for name in names if names.count(name) > 1]
        if duplicates:
            raise ValueError(f"two stages are named {duplicates[0]!r}; set name: on one of them")
