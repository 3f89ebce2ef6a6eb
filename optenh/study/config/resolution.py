"""Filling in what a study file leaves open: guards, reported measures and the search space."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from optenh.config.base import ConfigError
from optenh.enhancers import Parameter, Params
from optenh.errors import InputError
from optenh.measures import MeasureConfig, parse_measure_config
from optenh.measures.config import deduplicate_measure_configs
from optenh.measures.registry import select_measure_name_for_rate
from optenh.search.dimensions import DimensionConfig, resolve_dimensions
from optenh.study.config.look import assign_talker_directions
from optenh.study.config.schema import ParsedStudyConfig
from optenh.study.config_files import apply_file_defaults
from optenh.study.preset_file import FORMER_DEFAULTS_NAME
from optenh.study.start_from import (
    apply_external_defaults,
    read_start_params,
    remove_replaced_defaults,
    select_start_params,
)

DEFAULT_GUARDS = ("pesq", "stoi")
DEFAULT_REPORTED_MEASURES = ("pesq", "stoi", "srmr_norm")
PESQ_MEASURES = ("pesq", "pesq_nb")


def resolve_fields(parsed: ParsedStudyConfig) -> dict[str, Any]:
    """Return the fields of the `StudyConfig` for a study file. Raises ConfigError."""
    start_params: Params = {}
    search = parsed.search
    if parsed.start_from:
        try:
            start_params = read_start_params(Path(parsed.start_from))
            # The former defaults replace only the built-in ones, and not those under `search`.
            if parsed.start_from != FORMER_DEFAULTS_NAME:
                search = remove_replaced_defaults(search, start_params)
                search = apply_external_defaults(search, start_params, parsed.enhancer)
        except InputError as error:
            raise ConfigError(str(error), "start_from") from None
    parsed = parsed.model_copy(update={"search": apply_file_defaults(search, parsed.enhancer)})
    return {
        **{key: value for key, value in parsed if key in parsed.model_fields_set},
        **_resolve_measures(parsed),
        "search": _resolve_search(parsed, start_params),
        "search_others": False,
        "scenes": assign_talker_directions(parsed.scenes, parsed.look),
    }


def _resolve_measures(parsed: ParsedStudyConfig) -> dict[str, list[MeasureConfig]]:
    """Return `objective`, `guards` and `report` with defaults applied and one config per name."""
    fs = parsed.scenes.sample_rate
    guards = parsed.guards
    if "guards" not in parsed.model_fields_set:
        guards = _create_measure_configs(DEFAULT_GUARDS, fs)

    report = parsed.report
    if "report" not in parsed.model_fields_set:
        report = _create_measure_configs(DEFAULT_REPORTED_MEASURES, fs)
        # A user who replaces PESQ as a guard may have no licence for it.
        uses_pesq = any(
            name in PESQ_MEASURES
            for config in parsed.objective + guards
            for name in config.measure.component_names
        )
        if guards and not uses_pesq:
            report = [config for config in report if config.name not in PESQ_MEASURES]

    unique_configs = deduplicate_measure_configs(parsed.objective + guards + report)
    configs_by_name = {config.name: config for config in unique_configs}
    objective_names = [config.name for config in parsed.objective]
    guard_names = [config.name for config in guards if config.name not in objective_names]
    return {
        "objective": [configs_by_name[name] for name in objective_names],
        "guards": [configs_by_name[name] for name in guard_names],
        "report": [configs_by_name[config.name] for config in report],
    }


def _create_measure_configs(names: Sequence[str], fs: int) -> list[MeasureConfig]:
    return [parse_measure_config(select_measure_name_for_rate(name, fs)) for name in names]


def _resolve_search(parsed: ParsedStudyConfig, start_params: Params) -> dict[str, DimensionConfig]:
    """Return a range, choices or a fixed value for every parameter of every enhancer."""
    parameters: dict[str, Parameter] = {}
    for enhancer in parsed.enhancers.values():
        parameters |= enhancer.parameters
    if start_params:
        parameters |= _apply_start_params(parsed, parameters, start_params)
    try:
        return resolve_dimensions(parsed.search, parameters, parsed.search_others)
    except ConfigError as error:
        raise ConfigError(str(error), "search", *error.keys) from None


def _apply_start_params(
    parsed: ParsedStudyConfig, parameters: Mapping[str, Parameter], start_params: Params
) -> dict[str, Parameter]:
    """Return the parameters whose default comes from `start_from`, with that default."""
    is_applicable = (
        name in parameters or any(config.find_external_stage(name) for config in parsed.enhancer)
        for name in start_params
    )
    if not any(is_applicable):
        raise ConfigError(
            f"no parameter of {parsed.start_from} belongs to {' or '.join(parsed.enhancers)}; "
            "expected the result of an enhancer with a common stage",
            "start_from",
        )
    updated = {}
    for name, value in select_start_params(parsed.search, start_params).items():
        if parameter := parameters.get(name):
            try:
                updated[name] = replace(parameter, default=parameter.validate_value(value))
            except InputError as error:
                raise ConfigError(f"{error}; fix its value under search", "start_from") from None
    return updated
