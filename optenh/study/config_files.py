"""The configuration files of programs in a study: the defaults from them, and the tuned copies."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from optenh._internal.filesystem import atomic_write
from optenh.config.base import ConfigError
from optenh.enhancers import CommandStageConfig, EnhancerConfig, Params, Value
from optenh.enhancers.config import select_enhancers
from optenh.enhancers.stages.external.config_file import parse_scalar
from optenh.errors import InputError
from optenh.search.dimensions import DimensionConfig
from optenh.study.directory import PRESET_FILE, RESULT_FILE, STUDY_FILE

# The study's own files that a configuration file could be named like.
RESERVED_FILE_NAMES = (STUDY_FILE, PRESET_FILE, RESULT_FILE)


def apply_file_defaults(
    search: Mapping[str, DimensionConfig], enhancers: Sequence[EnhancerConfig]
) -> dict[str, DimensionConfig]:
    """Return `search` with the defaults and types of the values in configuration files.

    An entry that has a default needs no file, so a saved study loads after the file has changed.

    Raises:
        ConfigError: An entry has no default, and its file is unreadable or has none for it.
    """
    entries = dict(search)
    for key in search:
        for enhancer in select_enhancers(enhancers, key):
            try:
                stage = enhancer.find_external_stage(key)
                if isinstance(stage, CommandStageConfig) and stage.config:
                    entries[key] = _complete_entry(entries[key], stage, key)
            except InputError as error:
                raise ConfigError(str(error), "search", key) from None
    return entries


def get_tuned_config_paths(study_directory: Path, enhancer: EnhancerConfig) -> dict[str, Path]:
    """Return the path of the tuned copy for each stage with a configuration file, by its name.

    A copy has the name of its original. If that name is in use, the copy is in the subdirectory
    `STAGE.tuned`.
    """
    source_paths = {
        stage.name: Path(stage.config)
        for stage in enhancer.external_stages
        if isinstance(stage, CommandStageConfig) and stage.config
    }
    file_names = [*RESERVED_FILE_NAMES, *(path.name.lower() for path in source_paths.values())]
    resolved_source_paths = {path.resolve() for path in source_paths.values()}
    paths = {}
    for stage_name, source_path in source_paths.items():
        path = study_directory / source_path.name
        if path.resolve() in resolved_source_paths or file_names.count(path.name.lower()) > 1:
            path = study_directory / f"{stage_name}.tuned" / source_path.name
        paths[stage_name] = path
    return paths


def write_tuned_configs(study_directory: Path, enhancer: EnhancerConfig, params: Params) -> None:
    """Write a copy of each configuration file of `enhancer`, with the values in `params`."""
    paths = get_tuned_config_paths(study_directory, enhancer)
    for stage in enhancer.external_stages:
        if not (isinstance(stage, CommandStageConfig) and stage.config):
            continue
        stage_params = {
            name: value
            for name, value in params.items()
            if enhancer.find_external_stage(name) == stage
        }
        paths[stage.name].parent.mkdir(exist_ok=True)
        with atomic_write(paths[stage.name]) as temporary_path:
            temporary_path.write_bytes(stage.render_config_file(stage_params))


def _complete_entry(entry: DimensionConfig, stage: CommandStageConfig, key: str) -> DimensionConfig:
    if entry.value is not None:
        return entry
    try:
        config_file = stage.load_config_file()
        file_value = config_file.get_value(stage.get_argument_name(key))
    except InputError:
        if entry.default is None:
            raise
        return entry

    updates: dict[str, Any] = {}
    has_range = entry.low is not None or entry.high is not None
    if isinstance(file_value, bool) and not (has_range or entry.choices):
        updates["choices"] = [False, True]
    if entry.default is None:
        _check_file_value(entry, file_value, config_file.path)
        equal_choices = (c for c in entry.choices or () if parse_scalar(c) == file_value)
        updates["default"] = next(equal_choices, file_value)
    if isinstance(file_value, list) and entry.size is None:
        updates["size"] = len(file_value)
    if _is_integer_range(entry, file_value):
        updates["integer"] = True
    return entry.model_copy(update=updates)


def _check_file_value(entry: DimensionConfig, file_value: Value, path: Path) -> None:
    """Raise InputError unless `file_value` can be the default of `entry`."""
    values = file_value if isinstance(file_value, list) else [file_value]
    is_numeric = all(type(value) in (int, float) for value in values)
    if entry.size is not None and not (isinstance(file_value, list) and len(values) == entry.size):
        raise InputError(f"size is {entry.size}, but {path} has {file_value!r}; remove size")
    if entry.choices or (isinstance(file_value, bool) and entry.low is None):
        return
    if not is_numeric:
        raise InputError(f"{path} has {file_value!r}, which is not a number; give choices")
    if entry.low is None or entry.high is None:
        raise InputError("expected {low: ..., high: ...} or {choices: [...]}")


def _is_integer_range(entry: DimensionConfig, file_value: Value) -> bool:
    """Return whether the file and the range have only integers. 0 to 1 is taken as a fraction."""
    if entry.step is not None or entry.integer is not None:
        return False
    if not (isinstance(entry.low, int) and isinstance(entry.high, int)):
        return False
    values = [file_value] if entry.default is None else [file_value, entry.default]
    scalars = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return entry.high - entry.low > 1 and all(type(scalar) is int for scalar in scalars)
