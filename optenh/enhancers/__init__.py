"""Blind speech enhancers.

An `EnhancerConfig` (config/) describes an enhancer and builds an `Enhancer` (pipeline.py): a
sequence of `Stage`s (base.py), each with its `Parameter`s. `enhance` (api.py) applies one to a
recording, and `Stream` (streaming.py) to blocks of audio. segments.py divides long recordings into
windows; chain.py and blocks.py run stages in sequence. `microphones` leaves out faulty channels.
`stages` has one module for each stage; `dsp` and `linear_prediction` have their algorithms.
"""

from optenh.enhancers.api import enhance
from optenh.enhancers.base import OFFLINE_MODE, BlockProcessor, ProcessingMode, Processor, Stage
from optenh.enhancers.config import (
    BuiltinStageConfig,
    ChainConfig,
    CommandStageConfig,
    EnhancerConfig,
    EntryPointStageConfig,
    FunctionStageConfig,
    build_enhancer,
    parse_enhancer_config,
)
from optenh.enhancers.dsp.blind_estimates import estimate_blind_features
from optenh.enhancers.parameters import Parameter, Params, Value
from optenh.enhancers.pipeline import Enhancer
from optenh.enhancers.registry import BUILTIN_STAGE_NAMES

__all__ = [
    "BUILTIN_STAGE_NAMES",
    "OFFLINE_MODE",
    "BlockProcessor",
    "BuiltinStageConfig",
    "ChainConfig",
    "CommandStageConfig",
    "Enhancer",
    "EnhancerConfig",
    "EntryPointStageConfig",
    "FunctionStageConfig",
    "Parameter",
    "Params",
    "ProcessingMode",
    "Processor",
    "Stage",
    "Value",
    "build_enhancer",
    "enhance",
    "estimate_blind_features",
    "parse_enhancer_config",
]
