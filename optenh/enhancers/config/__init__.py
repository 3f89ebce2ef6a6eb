"""The configuration of an enhancer: one class for each kind, and their union `EnhancerConfig`.

| written as                                   | class                   |
|----------------------------------------------|-------------------------|
| `se`                                         | `BuiltinStageConfig`    |
| any other plain name                         | `EntryPointStageConfig` |
| `file.py:f`, a callable, `{function: ...}`   | `FunctionStageConfig`   |
| a class, `{class: file.py:C}`                | `ClassStageConfig`      |
| `{command: [...]}`                           | `CommandStageConfig`    |
| `mvdr+se`, `{chain: [...]}`                  | `ChainConfig`           |

Create instances with `parse_enhancer_config` or a field of type `EnhancerConfig`, which select the
class and fill in the default name. Parsing never runs the user's code. To add a kind, derive a
class with a `KIND_KEY` and list it in `_AnyEnhancerConfig` (parsing.py).

The output of `model_dump` is a stored format: it goes into study.yaml, best.yaml and the study ID.
"""

from optenh.enhancers.config.base import BaseEnhancerConfig, BuiltinStageConfig, select_enhancers
from optenh.enhancers.config.chain import ChainConfig
from optenh.enhancers.config.command import CommandStageConfig
from optenh.enhancers.config.external import ExternalStageConfig
from optenh.enhancers.config.parsing import EnhancerConfig, build_enhancer, parse_enhancer_config
from optenh.enhancers.config.python import (
    ClassStageConfig,
    EntryPointStageConfig,
    FunctionStageConfig,
)

__all__ = [
    "BaseEnhancerConfig",
    "BuiltinStageConfig",
    "ChainConfig",
    "ClassStageConfig",
    "CommandStageConfig",
    "EnhancerConfig",
    "EntryPointStageConfig",
    "ExternalStageConfig",
    "FunctionStageConfig",
    "build_enhancer",
    "parse_enhancer_config",
    "select_enhancers",
]
