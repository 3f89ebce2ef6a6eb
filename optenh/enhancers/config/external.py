"""The base of the configurations of stages that run the user's code."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from optenh.audio import Signal
from optenh.audio.signals import MAX_SAMPLE_RATE_HZ, MIN_SAMPLE_RATE_HZ
from optenh.config.base import CaseInsensitive
from optenh.enhancers.base import BlockProcessor, ProcessingMode, Processor, Stage
from optenh.enhancers.config.base import BaseEnhancerConfig, ParametersByStage
from optenh.enhancers.parameters import Parameter
from optenh.enhancers.stages.external.adapter import StageOptions

SampleFormat = Annotated[Literal["pcm_16", "pcm_24", "float"], CaseInsensitive]


class ExternalStageConfig(BaseEnhancerConfig):
    """The base of the stages that run the user's code.

    Attributes:
        can_stream: Whether the code processes a signal in blocks.
        channels: Whether your code receives the first channel, with shape (samples,), or all
            channels, with shape (samples, channels).
        sample_rate: The sample rate in Hz at which your code runs. By default that of the audio.
    """

    can_stream: ClassVar[bool] = False

    channels: Annotated[Literal["first", "all"], CaseInsensitive] = "first"
    sample_rate: int | None = Field(None, ge=MIN_SAMPLE_RATE_HZ, le=MAX_SAMPLE_RATE_HZ)

    @property
    def external_stages(self) -> list[ExternalStageConfig]:
        return [self]

    @abstractmethod
    def build_stage(self, options: StageOptions, parameters: tuple[Parameter, ...]) -> Stage:
        """Return the stage, from `create_stage`."""

    @abstractmethod
    def list_source_files(self) -> list[Path]:
        """Return the files that the code consists of. Raises SetupError if one is missing."""

    def list_data_files(self) -> Iterable[Path]:
        """Return further files that the code may read, such as libraries and models.

        They are inferred, and the code may also write them. So a remote worker gets them, but they
        are not part of a study's checksums.
        """
        return []

    def accepts_key_prefix(self, prefix: str) -> bool:
        """Return whether a parameter `prefix.name` may be this stage's without a stage prefix."""
        return False

    def get_argument_name(self, parameter_name: str) -> str:
        """Return the name in the user's code of one of this stage's parameters."""
        return parameter_name.removeprefix(f"{self.name}.")

    def build_stages(self, parameters: ParametersByStage, mode: ProcessingMode) -> list[Stage]:
        stage_parameters = tuple(parameters.get(self.name, ()))
        names = [parameter.name for parameter in stage_parameters]
        options = StageOptions(
            name=self.name,
            argument_names={name: self.get_argument_name(name) for name in names},
            uses_all_channels=self.channels == "all",
            sample_rate=self.sample_rate,
            mode=mode,
        )
        return [self.build_stage(options, stage_parameters)]

    def create_stage(
        self,
        parameters: tuple[Parameter, ...],
        prepare: Callable[[Signal, int, np.ndarray | None], Processor],
        create_block_processor: Callable[[int, np.ndarray | None], BlockProcessor] | None = None,
    ) -> Stage:
        """Return a stage with this configuration's name, channels and source files."""
        return Stage(
            name=self.name,
            parameters=parameters,
            prepare=prepare,
            create_block_processor=create_block_processor,
            uses_all_channels=self.channels == "all",
            list_source_files=self.list_source_files,
        )

    def to_yaml_value(self) -> dict[str, Any]:
        """Return the name, the key of the kind, and then the other keys that were specified."""
        fields_by_key = dict(zip(self.list_keys(), type(self).model_fields, strict=True))
        leading_keys = ["name", self.KIND_KEY] if self.KIND_KEY else ["name"]
        specified_keys = [
            key for key, field in fields_by_key.items() if field in self.model_fields_set
        ]
        return {key: getattr(self, fields_by_key[key]) for key in [*leading_keys, *specified_keys]}
