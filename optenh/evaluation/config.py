"""The settings that all tasks of a study share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from optenh.enhancers import OFFLINE_MODE, Enhancer, EnhancerConfig, Params, ProcessingMode
from optenh.evaluation.listeners import ListenersConfig
from optenh.measures import MeasureConfig


class ConfiguredEnhancer(NamedTuple):
    """An enhancer's configuration, and the value of each of its parameters in trial 0."""

    config: EnhancerConfig
    default_params: Params


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """What a worker needs to run a study's tasks. It is picklable.

    Attributes:
        enhancers: The enhancers that tasks may name, by name.
        measures: The measures that tasks may name, by name.
        mode: Whether the enhancers are causal, low-latency or binaural.
        timeout_s: The time limit for one task on one scene.
        listeners: The listeners for whom measures with an audiogram input are computed.
    """

    enhancers: Mapping[str, ConfiguredEnhancer]
    measures: Mapping[str, MeasureConfig]
    mode: ProcessingMode = OFFLINE_MODE
    timeout_s: float = 60
    listeners: ListenersConfig = field(default_factory=ListenersConfig)

    def build_enhancer(self, name: str) -> Enhancer:
        """Return the enhancer `name`, built for `mode` with its default parameters."""
        enhancer_config, default_params = self.enhancers[name]
        return enhancer_config.build_with_params(default_params, self.mode)
