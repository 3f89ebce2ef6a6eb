"""Loading a configuration from a file or a mapping, with its includes and `--set` overrides."""

from collections.abc import Callable, Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from optenh.config import yaml_io
from optenh.config.base import (
    ConfigModel,
    find_key_spelling,
    mask_credentials,
    normalize_key,
    resolve_path,
)
from optenh.config.overrides import apply_override
from optenh.errors import InputError

type ConfigSource = str | PathLike[str] | Mapping[str, Any]

METADATA_KEYS = ("format", "provenance")  # optenh adds these to the study.yaml that it saves.
# A value of these keys may end in .yaml without being an include.
NON_INCLUDE_KEYS = ("name", "experiment", "config", "audiograms", "audiogram", "start_from")


def load_config[Model: ConfigModel](
    model: type[Model],
    source: ConfigSource,
    overrides: Iterable[str] = (),
    *,
    description: str,
    dotted_sections: Mapping[str, Collection[str]] | None = None,
    format_version: int = 1,
    preprocess: Callable[[Mapping[str, Any], Path], Mapping[str, Any]] | None = None,
) -> Model:
    """Read a configuration, expand its includes, apply overrides and validate the result.

    Args:
        model: The configuration class. It must have a field `name` with a default.
        source: The path of a YAML file, or the equivalent mapping. For a file, `name` defaults to
            the file name without its suffix.
        overrides: Strings of the form `KEY=VALUE`, applied in order. Dots in KEY separate nested
            keys and list indices, and VALUE is YAML without comments.
        description: What the source must be, for the error "SOURCE is not DESCRIPTION".
        dotted_sections: For each top-level section whose keys may contain dots, the fields of its
            entries. With `{"search": ["low"]}`, the override `search.se.mu.low=1` sets `low` under
            the key `se.mu`.
        format_version: The highest value of the key `format` that is accepted.
        preprocess: Converts a file's content, given its directory, before anything is expanded.

    Raises:
        InputError: If the source is unreadable or invalid, or an override is malformed.
    """
    if isinstance(source, Mapping):
        default_name = model.model_fields["name"].default
        content = source
        origin = f"the {default_name}"
    else:
        path = _find_config_file(Path(source))
        default_name = path.stem
        content = yaml_io.read_yaml(path)
        origin = str(path)
    if not isinstance(content, Mapping):
        raise InputError(f"{origin} is not {description}")
    _check_format_version(content, origin, format_version)
    if preprocess and not isinstance(source, Mapping):
        content = preprocess(content, path.parent)
    settings = {key: value for key, value in content.items() if key not in METADATA_KEYS}

    def build_config(override_list: list[str]) -> Model:
        data = expand_includes(settings)
        for override in override_list:
            data = expand_includes(apply_override(data, override, dotted_sections or {}))
        name_key = find_key_spelling(data, "name")
        if data.get(name_key) is None:
            data[name_key] = default_name
        return yaml_io.validate_config(model, data, origin)

    overrides = list(overrides)
    redacted_overrides = list(map(mask_credentials, overrides))
    try:
        return build_config(overrides)
    except InputError:
        if redacted_overrides == overrides:
            raise
    # A message may quote a value in any form, so it is generated again without the credentials.
    build_config(redacted_overrides)
    raise InputError(
        "--set: a value with credentials is invalid; percent-encode their special characters"
    )


def expand_includes(mapping: Mapping[str, Any], depth: int = 2) -> dict[str, Any]:
    """Return a copy of `mapping` in which each path of a YAML file is replaced by its content.

    Args:
        mapping: Parsed configuration data.
        depth: The number of nesting levels in which includes are expanded.
    """
    expanded = {}
    for key, value in mapping.items():
        if normalize_key(key) not in NON_INCLUDE_KEYS:
            value = yaml_io.resolve_include(key, value)
        # A value under `search` may be a path that is passed to a user-defined enhancer.
        if depth > 1 and isinstance(value, Mapping) and normalize_key(key) != "search":
            value = expand_includes(value, depth - 1)
        expanded[key] = value
    return expanded


def _find_config_file(path: Path) -> Path:
    """Return `path` unchanged, for error messages, unless only its resolved form exists."""
    resolved_path = resolve_path(path)
    return resolved_path if resolved_path.exists() and not path.exists() else path


def _check_format_version(content: Mapping[str, Any], origin: str, format_version: int) -> None:
    version = content.get("format", format_version)
    if version not in range(1, format_version + 1):
        raise InputError(
            f"{origin} has format {version}, but this version of optenh reads up to format "
            f"{format_version}; upgrade optenh"
        )
