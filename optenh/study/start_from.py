"""`start_from`: the parameters of an earlier result as the defaults of a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from optenh.config.base import normalize_key, resolve_path
from optenh.enhancers import EnhancerConfig, Params, Value
from optenh.enhancers.defaults import FORMER_DEFAULTS
from optenh.errors import InputError
from optenh.search.dimensions import DimensionConfig
from optenh.study.directory import PRESET_FILE
from optenh.study.preset_file import (
    FORMER_DEFAULTS_NAME,
    get_former_stage_defaults,
    is_former_defaults,
    read_preset_file,
)


def _resolve_source(value: Any) -> Any:
    if not isinstance(value, str | Path):
        return value
    return FORMER_DEFAULTS_NAME if is_former_defaults(value) else str(resolve_path(value))


# An absolute path, or `FORMER_DEFAULTS_NAME`.
StartSource = Annotated[str, BeforeValidator(_resolve_source)]


def read_start_params(path: Path) -> dict[str, Value]:
    """Return the exported parameters of a study directory or a `best.yaml` of any format.

    The enhancer that they were tuned for is not loaded, and need not exist. `path` may also be
    `FORMER_DEFAULTS_NAME`.
    """
    if is_former_defaults(path):
        return dict(FORMER_DEFAULTS)
    if not path.exists():
        raise InputError(
            f"{path} does not exist; check the path. To resume a study that started from it, run "
            "that study's directory"
        )
    preset_file = read_preset_file(path)
    params = preset_file.content.get("params")
    if not (params and isinstance(params, Mapping)):
        raise InputError(f"{path} has no params; expected a study directory or its {PRESET_FILE}")
    former_defaults = get_former_stage_defaults(params) if preset_file.format_version == 1 else {}
    return former_defaults | {str(name): value for name, value in params.items()}


def migrate_saved_study(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return the content of a saved `study.yaml`, with the meaning that it had when it was saved.

    Format 1 has a value for every parameter of its time, so starting from the former defaults
    affects only the parameters that were added later, and turns those off.
    """
    search = content.get("search")
    has_builtin_stage = isinstance(search, Mapping) and get_former_stage_defaults(search)
    if content.get("format") == 1 and has_builtin_stage:
        return {"start_from": FORMER_DEFAULTS_NAME, **content}
    return dict(content)


def apply_external_defaults(
    search: Mapping[str, DimensionConfig], start_params: Params, enhancers: Sequence[EnhancerConfig]
) -> dict[str, DimensionConfig]:
    """Return `search` with the values in `start_params` for the parameters of external stages.

    Such a parameter exists only if `search` declares it, so one without an entry is added as fixed.
    `stage.parameter` and a bare `parameter` are the same if the enhancer has one external stage.
    """
    entries = dict(search)
    for name, value in start_params.items():
        if name in FORMER_DEFAULTS and name not in entries:  # It is a built-in stage's.
            continue
        for enhancer in enhancers:
            if value is None or not (stage := enhancer.find_external_stage(name)):
                continue
            bare_name = name.removeprefix(f"{stage.name}.")
            aliases = (name, f"{stage.name}.{bare_name}", bare_name)
            key = next((alias for alias in aliases if alias in entries), name)
            if key not in entries:
                entries[key] = DimensionConfig(value=value)
            elif entries[key].value is None:
                entries[key] = entries[key].model_copy(update={"default": value})
    return entries


def remove_replaced_defaults(
    search: Mapping[str, DimensionConfig], start_params: Params
) -> dict[str, DimensionConfig]:
    """Return `search` without the `default` of the entries that `start_params` has a value for."""
    replaced_names = set(map(normalize_key, start_params))
    return {
        key: entry.model_copy(update={"default": None})
        if normalize_key(key) in replaced_names
        else entry
        for key, entry in search.items()
    }


def select_start_params(search: Mapping[str, DimensionConfig], start_params: Params) -> Params:
    """Return the `start_params` for which `search` has neither a default nor a fixed value."""
    explicit_names = {
        normalize_key(key)
        for key, entry in search.items()
        if entry.value is not None or entry.default is not None
    }
    return {
        name: value
        for name, value in start_params.items()
        if normalize_key(name) not in explicit_names
    }
