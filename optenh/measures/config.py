"""`MeasureConfig`, the union of all configuration classes, and the parsing of its shorthands."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, PlainValidator

from optenh.config import yaml_io
from optenh.config.base import ConfigError, normalize_key, resolve_path
from optenh.errors import format_unknown_name
from optenh.measures.adapters.command import PRESETS
from optenh.measures.base import Measure
from optenh.measures.config_classes import (
    BaseMeasureConfig,
    BuiltinMeasureConfig,
    CommandMeasureConfig,
    CompositeMeasureConfig,
    FunctionMeasureConfig,
    ModelMeasureConfig,
    RecognizerMeasureConfig,
    make_unreserved_name,
    remove_msbg_prefix,
)
from optenh.measures.registry import list_measure_names, match_measure_name
from optenh.neural.config import METADATA_FILE

__all__ = [
    "BaseMeasureConfig",
    "BuiltinMeasureConfig",
    "CommandMeasureConfig",
    "CompositeMeasureConfig",
    "FunctionMeasureConfig",
    "MeasureConfig",
    "ModelMeasureConfig",
    "PortableMeasureConfig",
    "RecognizerMeasureConfig",
    "deduplicate_measure_configs",
    "list_measures",
    "make_unreserved_name",
    "parse_measure_config",
]

# The key that selects each class, in order of precedence.
CONFIG_CLASSES_BY_KEY: dict[str, type[BaseMeasureConfig]] = {
    "model": ModelMeasureConfig,
    "weights": CompositeMeasureConfig,
    "function": FunctionMeasureConfig,
    "command": CommandMeasureConfig,
}
ALL_KEYS = set(RecognizerMeasureConfig.model_fields).union(
    *(config_class.model_fields for config_class in CONFIG_CLASSES_BY_KEY.values())
)
WER_NAME_PATTERN = re.compile(r"wer([-_].+)?", re.IGNORECASE)


def _validate_measure_config(value: object) -> BaseMeasureConfig:
    """Validate `value` with the class of its kind, so that errors mention no other class."""
    if isinstance(value, BaseMeasureConfig):
        return value
    settings = _expand_measure_shorthand(value)
    if not isinstance(settings, Mapping):
        return BuiltinMeasureConfig.model_validate(settings)  # Raises the standard type error.
    config_class = _select_config_class(settings)
    applicable_settings = {}
    for key, setting in settings.items():
        normalized_key = normalize_key(key)
        if normalized_key in config_class.model_fields:
            applicable_settings[key] = setting
        elif normalized_key not in ALL_KEYS:
            raise ConfigError(format_unknown_name("key", key, sorted(ALL_KEYS)), key)
        elif setting is not None:
            raise ConfigError(
                f"a {config_class.kind} measure has no such setting; remove it, or use one of "
                f"{', '.join(config_class.model_fields)}",
                normalized_key,
            )
    return config_class.model_validate(applicable_settings)


MeasureConfig = Annotated[
    BuiltinMeasureConfig
    | CommandMeasureConfig
    | FunctionMeasureConfig
    | CompositeMeasureConfig
    | ModelMeasureConfig
    | RecognizerMeasureConfig,
    PlainValidator(_validate_measure_config),
    PlainSerializer(lambda config: config.model_dump()),
]
# For configurations that are stored or sent to workers: a callable becomes its import path.
PortableMeasureConfig = Annotated[
    MeasureConfig, AfterValidator(lambda config: config.to_portable())
]


def parse_measure_config(value: object) -> MeasureConfig:
    """Return the validated configuration of one measure.

    Args:
        value: A measure's name, a mapping of settings, a callable, `file.py:function`, the path
            of a YAML file or of a trained model, or a configuration.

    Raises:
        InputError: `value` is invalid. The message names the key.
    """
    return yaml_io.validate_config(MeasureConfig, value)


def deduplicate_measure_configs(configs: Iterable[MeasureConfig]) -> list[MeasureConfig]:
    """Return one configuration for each name, in order of first occurrence.

    A configuration that has only a name refers to the one of that name that has settings.

    Raises:
        ValueError: Two configurations have the same name and different settings.
    """
    configs_by_name: dict[str, MeasureConfig] = {}
    for config in configs:
        existing_settings = configs_by_name.setdefault(config.name, config).model_dump()
        if existing_settings == config.name:
            configs_by_name[config.name] = config
        elif config.model_dump() not in (config.name, existing_settings):
            raise ValueError(f"two different measures are named {config.name}; rename one")
    return list(configs_by_name.values())


def list_measures() -> list[Measure]:
    """Return the built-in measures, the plug-ins and the command presets."""
    return [
        parse_measure_config({"name": name}).measure for name in (*list_measure_names(), *PRESETS)
    ]


def _expand_measure_shorthand(value: object) -> object:
    """Expand a YAML path, model path, function or name to a mapping; return others unchanged."""
    value = yaml_io.resolve_include("objective", value)
    if isinstance(value, Path) or (isinstance(value, str) and _is_model_path(value)):
        return {"model": value}
    if callable(value) or (isinstance(value, str) and ":" in value):
        return {"function": value}
    return {"name": value} if isinstance(value, str) else value


def _select_config_class(settings: Mapping[object, object]) -> type[BaseMeasureConfig]:
    values = {normalize_key(key): value for key, value in settings.items() if value is not None}
    base_name = remove_msbg_prefix(str(values.get("name", "")))
    if WER_NAME_PATTERN.fullmatch(base_name) and _has_recognizer_settings(values):
        return RecognizerMeasureConfig
    for key, config_class in CONFIG_CLASSES_BY_KEY.items():
        if key in values:
            return config_class
    return CommandMeasureConfig if match_measure_name(base_name, PRESETS) else BuiltinMeasureConfig


def _has_recognizer_settings(values: Mapping[str, object]) -> bool:
    """Return whether `values` has a `language`, or a `model` that is not a trained predictor."""
    model = values.get("model")
    if isinstance(model, str | Path) and "takes" not in values:
        return not (resolve_path(model) / METADATA_FILE).is_file()
    return "language" in values


def _is_model_path(text: str) -> bool:
    """Return whether `text` refers to a model. A measure's name shadows a directory's."""
    is_directory = resolve_path(text).is_dir()
    if "/" in text or "\\" in text:
        is_function_reference = ":" in text
        return is_directory or not is_function_reference
    return is_directory and not match_measure_name(text, [*list_measure_names(), *PRESETS])
