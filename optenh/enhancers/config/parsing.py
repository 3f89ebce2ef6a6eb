"""`EnhancerConfig`, the union of all kinds, and the selection of the kind from a YAML value."""

import logging
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import PlainSerializer, PlainValidator

from optenh.config import yaml_io
from optenh.config.base import ConfigError, normalize_key
from optenh.enhancers.base import OFFLINE_MODE, ProcessingMode
from optenh.enhancers.config.base import BaseEnhancerConfig, BuiltinStageConfig
from optenh.enhancers.config.chain import ChainConfig
from optenh.enhancers.config.command import CommandStageConfig
from optenh.enhancers.config.python import (
    ClassStageConfig,
    EntryPointStageConfig,
    FunctionStageConfig,
)
from optenh.enhancers.pipeline import Enhancer
from optenh.enhancers.registry import BUILTIN_STAGE_NAMES
from optenh.errors import format_unknown_name

logger = logging.getLogger(__name__)

_AnyEnhancerConfig = (
    BuiltinStageConfig
    | FunctionStageConfig
    | CommandStageConfig
    | ClassStageConfig
    | EntryPointStageConfig
    | ChainConfig
)
_CONFIG_CLASSES: tuple[type[BaseEnhancerConfig], ...] = get_args(_AnyEnhancerConfig)


def _validate_union(value: Any) -> BaseEnhancerConfig:
    """Validate `value` against the one class that it selects, so that errors concern only that."""
    if isinstance(value, BaseEnhancerConfig):
        return value
    settings = _expand_shorthand(value)
    if not isinstance(settings, Mapping):
        raise ValueError(f"expected an enhancer's name or lines of 'key: value', got {value!r}")
    _reject_unknown_keys(settings)
    specified = {key: entry for key, entry in settings.items() if entry is not None}
    config_class = _select_config_class(specified)
    _reject_keys_of_other_kinds(specified, config_class)
    config = config_class.model_validate(specified).to_canonical()
    # Stored studies may have this key, so it is not rejected like the keys of other kinds.
    if "format" in config.model_fields_set and config_class is not CommandStageConfig:
        _warn_about_unused_format(config.name)
    return config


@cache  # A configuration is parsed several times.
def _warn_about_unused_format(name: str) -> None:
    logger.warning(
        f"format applies only to a command, and the function {name} always receives float64 "
        "samples; remove the key."
    )


def _expand_shorthand(value: Any) -> Any:
    """Return the mapping that a callable, a string or a name with + represents."""
    if isinstance(value, type):
        return {"class": value}
    if callable(value):
        return {"function": value}
    if isinstance(value, Mapping):
        specified = {normalize_key(key): entry for key, entry in value.items() if entry is not None}
        name = str(specified.get("name", ""))
        if "+" in name and not any(cls.KIND_KEY in specified for cls in _CONFIG_CLASSES):
            options = {key: entry for key, entry in value.items() if normalize_key(key) != "name"}
            return options | {"chain": name.split("+")}
    if not isinstance(value, str):
        return value
    if ":" in value:
        return {"function": value}
    if "+" in value:
        return {"chain": value.split("+")}
    return {"name": value.strip()}


def _select_config_class(settings: Mapping[Any, Any]) -> type[BaseEnhancerConfig]:
    values = {normalize_key(key): entry for key, entry in settings.items()}
    classes_by_key = {cls.KIND_KEY: cls for cls in _CONFIG_CLASSES if cls.KIND_KEY}
    kind_keys = [key for key in classes_by_key if key in values]
    if len(kind_keys) == 1:
        return classes_by_key[kind_keys[0]]
    name = str(values.get("name", ""))
    if kind_keys or not name:
        raise ValueError(
            f"expected an enhancer's name, or one of the keys {', '.join(classes_by_key)}; "
            f"got {' and '.join(kind_keys) or 'neither'}"
        )
    return BuiltinStageConfig if name.lower() in BUILTIN_STAGE_NAMES else EntryPointStageConfig


def _reject_unknown_keys(settings: Mapping[Any, Any]) -> None:
    """Check against the keys of all kinds, since the misspelt key may be the one for the kind."""
    known_keys = dict.fromkeys(key for cls in _CONFIG_CLASSES for key in cls.list_keys())
    for key in settings:
        if normalize_key(key) not in known_keys:
            raise ConfigError(format_unknown_name("key", key, known_keys), key)


def _reject_keys_of_other_kinds(
    settings: Mapping[Any, Any], config_class: type[BaseEnhancerConfig]
) -> None:
    invalid_keys = set(map(normalize_key, settings)) - set(config_class.list_keys())
    if invalid_keys:
        key = min(invalid_keys)
        kinds = [cls.KIND_KEY for cls in _CONFIG_CLASSES if cls.KIND_KEY and key in cls.list_keys()]
        raise ConfigError(f"this key applies only to a {' or a '.join(kinds)}; remove it", key)


EnhancerConfig = Annotated[
    _AnyEnhancerConfig,
    PlainValidator(_validate_union),
    PlainSerializer(lambda config: config.to_yaml_value()),
]
ChainConfig.model_rebuild()


def parse_enhancer_config(value: Any) -> EnhancerConfig:
    """Return the configuration for a name, a function, a mapping or another configuration.

    Raises:
        InputError: If `value` is invalid.
    """
    return yaml_io.validate_config(EnhancerConfig, str(value) if isinstance(value, Path) else value)


def build_enhancer(name: str, mode: ProcessingMode = OFFLINE_MODE) -> Enhancer:
    """Return the enhancer with a name such as `mvdr+se`."""
    return parse_enhancer_config(name).build_enhancer(mode=mode)
