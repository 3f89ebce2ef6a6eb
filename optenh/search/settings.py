"""The settings of one search."""

from dataclasses import dataclass
from typing import Literal

SamplerName = Literal["auto", "tpe", "cmaes", "gp", "nsga2", "qmc", "random"]


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The settings that, together with the scores, determine a search's trials.

    Attributes:
        trial_count: The number of trials, including trial 0.
        in_flight: The number of trials that have been sampled but not yet reported to the sampler.
        seed: The seed from which each trial's seed is derived.
        sampler: The sampling method. `auto` is `TrustRegionSampler`, and the others are Optuna's.
    """

    trial_count: int
    in_flight: int = 4
    seed: int = 0
    sampler: SamplerName = "auto"
