"""The base class of all configuration models, and shared field types and path handling."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from optenh.errors import format_unknown_name


def _find_configs_directory() -> Path:
    """Return `configs/`, which is inside the package in a wheel and next to it in a checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    if (package_directory / "configs").is_dir():
        return package_directory / "configs"
    return package_directory.parent / "configs"


CONFIGS_DIRECTORY = _find_configs_directory()
# `Path` reduces the two slashes after the scheme to one. A scheme of one letter would be a drive.
URL_PATTERN = re.compile(r"\b[a-z][a-z0-9+.-]+:/\S+", re.IGNORECASE)


class LocatedString(str):
    """A key or value from a YAML file or a `--set` override, together with its origin.

    String operations return a plain `str`, so call `get_source_location` and
    `get_base_directory` on the unmodified value.

    Attributes:
        source_location: The origin for error messages, such as "study.yaml, line 3".
        base_directory: The directory that the string is relative to, if it is a path.
    """

    source_location: str
    base_directory: Path

    @classmethod
    def from_source(cls, text: str, source_location: str, base_directory: Path) -> Self:
        """Return `text` annotated with its origin."""
        located = cls(text)
        located.source_location = source_location
        located.base_directory = base_directory
        return located


def get_source_location(value: object) -> str | None:
    """Return the file and line of a configuration value, or None if it is not a LocatedString."""
    return value.source_location if isinstance(value, LocatedString) else None


def get_base_directory(value: object) -> Path:
    """Return the directory that a path in a configuration value is relative to.

    For a string from a YAML file, that is the file's directory. For any other value (from Python,
    from the command line, or the result of a string operation), it is the working directory.
    """
    return value.base_directory if isinstance(value, LocatedString) else Path()


class ConfigError(ValueError):
    """An error that a model's validator attributes to one of the model's keys.

    Attributes:
        keys: The path to the invalid value, relative to the model that raises the error.
    """

    def __init__(self, message: str, *keys: object) -> None:
        super().__init__(message)
        self.keys = keys


class ConfigModel(BaseModel):
    """An immutable configuration section that rejects unknown keys.

    Keys are case-insensitive and may have hyphens for underscores. A value of None, which is an
    empty value in YAML, selects the field's default.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Convert an abbreviated form of this section to a mapping. Subclasses override this."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        data = cls.expand_shorthand(data)
        if not isinstance(data, Mapping):
            return data
        values = {}
        for key, value in data.items():
            field_name = normalize_key(key)
            if field_name not in cls.model_fields:
                raise ConfigError(format_unknown_name("key", key, cls.model_fields), key)
            if field_name in values:
                raise ConfigError(f"the key '{field_name}' is given twice; keep one", key)
            values[field_name] = value
        return {field_name: value for field_name, value in values.items() if value is not None}


def normalize_key(key: object) -> str:
    """Return the canonical spelling of a YAML key: lower case, with underscores for hyphens."""
    return str(key).lower().replace("-", "_")


def find_key_spelling(mapping: Mapping[str, Any], key: str) -> str:
    """Return the key of `mapping` that is equivalent to `key`, or `key` if there is none."""
    for existing_key in mapping:
        if normalize_key(existing_key) == normalize_key(key):
            return existing_key
    return key


@lru_cache(maxsize=1024)  # Every call of `optenh.score` normalises all the measure names.
def normalize_name(text: str) -> str:
    """Return `text` without case, whitespace and punctuation, for tolerant name comparison."""
    return re.sub(r"[\W_]", "", text.casefold())


def mask_credentials(text: str) -> str:
    """Return `text` with asterisks for everything between a colon and `@`, and for query values."""
    text = re.sub(r"(://|:(?=\S)).*@", r"\1***@", text, flags=re.DOTALL)
    return re.sub(r"([?&][\w-]+=)[^&\s]+", r"\1***", text)


def redact_urls(text: str) -> str:
    """Return `text` with `mask_credentials` applied to each URL in it, and to nothing else."""
    return URL_PATTERN.sub(lambda match: mask_credentials(match[0]), text)


def resolve_path(path: str | Path) -> Path:
    """Return the absolute form of `path`, relative to `get_base_directory(path)`.

    A path that starts with `configs/` refers to the configurations shipped with optenh if its
    parent directory exists there and does not exist below the base directory.

    A URL is never a valid path, so its credentials are removed before an error can quote them.
    """
    if URL_PATTERN.match(str(path)):
        return Path(redact_urls(str(path)))
    local_path = (get_base_directory(path) / Path(path).expanduser()).resolve()
    starts_with_configs = Path(path).parts[:1] == (CONFIGS_DIRECTORY.name,)
    if starts_with_configs and not local_path.parent.exists():
        shipped_path = CONFIGS_DIRECTORY.parent / path
        if shipped_path.parent.is_dir():
            return shipped_path
    return local_path


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Return a copy of nested dicts and lists, with `function` applied to every other value."""
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(function, item) for item in value]
    return function(value)


def ensure_list(value: Any) -> Any:
    """Wrap a single string, path, mapping, model or callable in a list; return others unchanged."""
    is_single_item = isinstance(value, str | PathLike | Mapping | BaseModel) or callable(value)
    return [value] if is_single_item else value


def _resolve_path_value(value: Any) -> Any:
    return str(resolve_path(value)) if isinstance(value, str | Path) else value


def _normalize_string_value(value: Any) -> Any:
    return normalize_key(value) if isinstance(value, str) else value


# A path that is stored as an absolute path.
ResolvedPath = Annotated[str, BeforeValidator(_resolve_path_value)]
# Any value converted to a string, without surrounding whitespace.
StrippedString = Annotated[str, BeforeValidator(lambda value: str(value).strip())]
# Metadata for `Annotated`, with which a Literal or an enum accepts the same spellings as a key.
CaseInsensitive = BeforeValidator(_normalize_string_value)
