"""Reading a preset file of any format, without loading the enhancer that it names.

A preset file is a `best.yaml`, or the JSON of `optenh export`. Format 1 has no key `format`, and
lacks the parameters that were added later.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optenh.config.base import LocatedString, map_leaves, normalize_key
from optenh.config.relative_paths import restore_paths
from optenh.config.yaml_io import read_config_bytes, read_yaml
from optenh.enhancers import Value
from optenh.enhancers.defaults import FORMER_DEFAULTS, NEUTRAL_PARAMS
from optenh.errors import InputError
from optenh.study.directory import JOURNAL_FILE, PRESET_FILE, STUDY_FILE, require_result_file
from optenh.study.provenance import Provenance

PRESET_FORMAT_VERSION = 2
FORMER_DEFAULTS_NAME = "former-defaults"  # Accepted in place of a path.
FORMER_DEFAULTS_ENHANCER = "mvdr+se"
# `optenh export` adds these keys. They describe the preset, and don't determine it.
DESCRIPTIVE_KEYS = ("version", "units", "framing", "latency_samples", "latency_ms", "vectors")


@dataclass(frozen=True, kw_only=True)
class PresetFile:
    """The unvalidated content of a preset file.

    Attributes:
        content: The keys that determine the preset, in their canonical spelling.
        format_version: The stated or recognised format. None for a file that a user wrote
            without the key `format`.
    """

    content: dict[str, Any]
    format_version: int | None


def is_former_defaults(path: str | Path) -> bool:
    """Return whether `path` is `FORMER_DEFAULTS_NAME`, with no directory."""
    return normalize_key(path) == normalize_key(FORMER_DEFAULTS_NAME)


def read_preset_file(path: Path) -> PresetFile:
    """Read a preset file, the `best.yaml` in a study directory, or `FORMER_DEFAULTS_NAME`."""
    if is_former_defaults(path) and not path.exists():
        content = {"enhancer": FORMER_DEFAULTS_ENHANCER}
        return PresetFile(content=content, format_version=1)
    if path.is_dir():
        path = require_result_file(path, PRESET_FILE)
    resolved_path = path.resolve()  # Paths in the file are relative to its real location.
    data = _read_json(resolved_path) if path.suffix.lower() == ".json" else read_yaml(resolved_path)
    if not isinstance(data, Mapping):
        raise InputError(f"{path} has no params; expected a study directory or its {PRESET_FILE}")

    values = {normalize_key(key): value for key, value in data.items()}
    if "objective" in values:
        raise InputError(
            f"{path} is a study file, and has no params; expected the directory that `optenh run` "
            f"writes for it, or its {PRESET_FILE}"
        )
    format_version = values.get("format")
    if format_version is None and _has_most_format_1_params(values.get("params")):
        format_version = 1
    if format_version not in (None, *range(1, PRESET_FORMAT_VERSION + 1)):
        raise InputError(
            f"{path} has format {format_version}, but this version of optenh reads up to format "
            f"{PRESET_FORMAT_VERSION}; upgrade optenh"
        )
    content = {
        # A key that is spelt canonically keeps its source location, for error messages.
        key if key == normalize_key(key) else normalize_key(key): value
        for key, value in data.items()
        if normalize_key(key) not in ("format", *DESCRIPTIVE_KEYS)
    }
    directory = resolved_path.parent
    if all((directory / name).is_file() for name in (JOURNAL_FILE, STUDY_FILE)):
        content |= _read_study_keys(content, directory)
    return PresetFile(content=content, format_version=format_version)


def get_former_stage_defaults(parameter_names: Iterable[object]) -> dict[str, Value]:
    """Return the former defaults of each built-in stage that has one of `parameter_names`."""
    stage_names = {
        str(name).partition(".")[0] for name in parameter_names if name in FORMER_DEFAULTS
    }
    return {
        name: value
        for name, value in FORMER_DEFAULTS.items()
        if name.partition(".")[0] in stage_names
    }


def _read_study_keys(content: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Return the keys of a preset file that the `study.yaml` beside it corrects or adds."""
    study_path = directory / STUDY_FILE
    study = read_yaml(study_path)
    keys = {}
    if "enhancer" in content:
        original_paths = Provenance.from_study_content(study, str(study_path)).paths
        keys["enhancer"] = restore_paths(content["enhancer"], directory, original_paths)
    params = content.get("params")
    search = study.get("search") if isinstance(study, Mapping) else None
    if "defaults" not in content and isinstance(params, Mapping) and isinstance(search, Mapping):
        keys["defaults"] = {name: _get_default(search[name]) for name in params if name in search}
    return keys


def _get_default(entry: Any) -> Value:
    """Return the value in trial 0 of a saved entry of `search`."""
    return entry.get("default", entry.get("value")) if isinstance(entry, Mapping) else entry


def _has_most_format_1_params(params: object) -> bool:
    """Return whether `params` is a list that optenh 0.1.0 wrote, even if lines were deleted."""
    if not isinstance(params, Mapping):
        return False
    format_1_names = get_former_stage_defaults(params).keys() - NEUTRAL_PARAMS.keys()
    return 2 * len(format_1_names & params.keys()) > len(format_1_names)


def _read_json(path: Path) -> Any:
    """Parse JSON, whose strings may have characters and escapes that a YAML parser rejects."""
    content = read_config_bytes(path)
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}); export it again") from None

    def locate_string(value: Any) -> Any:
        is_string = isinstance(value, str)
        return LocatedString.from_source(value, str(path), path.parent) if is_string else value

    return map_leaves(locate_string, data)
