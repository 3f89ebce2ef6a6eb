"""Reading, writing and validating YAML, with the source file and line in every error message."""

import io
import reprlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, overload

from pydantic import BaseModel, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import StreamMark
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import SafeRepresenter

from optenh.config.base import (
    ConfigError,
    ConfigModel,
    LocatedString,
    get_source_location,
    map_leaves,
    normalize_key,
    redact_urls,
    resolve_path,
)
from optenh.errors import InputError

YAML_SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 200_000
MAX_NESTING_DEPTH = 30
MAX_VALUE_COUNT = 100_000
MAX_INLINE_MAPPING_CHARACTERS = 80
OUTPUT_WIDTH_CHARACTERS = 100


def read_yaml(path: Path) -> Any:
    """Return the content of a YAML or JSON file, with every string as a LocatedString."""
    return parse_yaml(read_config_bytes(path), f"{path}, line {{}}", path.parent)


def read_config_bytes(path: Path) -> bytes:
    """Return the bytes of a configuration file, or raise InputError if it is too large."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}; check the path") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over {MAX_FILE_BYTES // 1000} kB, too large for a configuration file; "
            "check the path"
        )
    return content


def parse_yaml(content: bytes | str, location_template: str, base_directory: Path) -> Any:
    """Parse a YAML document, with every string and timestamp as a LocatedString.

    Args:
        content: The document.
        location_template: Its origin for error messages. `{}` is replaced by the line number.
        base_directory: The directory that paths in the document are relative to.

    Raises:
        InputError: If the document is malformed or exceeds the size limits.
    """

    def format_location(mark: StreamMark | None) -> str:
        line_number = mark.line + 1 if mark else 1
        return location_template.replace("{}", str(line_number))

    def construct_string(_constructor: SafeConstructor, node: ScalarNode) -> LocatedString:
        return LocatedString.from_source(
            node.value, format_location(node.start_mark), base_directory
        )

    class LocatingConstructor(SafeConstructor):
        """A new subclass for each document, because `add_constructor` modifies the class."""

    for tag in ("str", "timestamp"):
        LocatingConstructor.add_constructor(f"tag:yaml.org,2002:{tag}", construct_string)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = LocatingConstructor
    try:
        data = yaml.load(content)
        _check_size_limits(data)
    except (YAMLError, OverflowError, RecursionError, TypeError, ValueError) as error:
        source_location = format_location(getattr(error, "problem_mark", None))
        raise InputError(f"{source_location}: {_describe_parse_error(error)}") from None
    return data


def _check_size_limits(data: Any) -> None:
    """Raise OverflowError if `data` is too large or too deeply nested.

    With aliases, a short document can expand to billions of values, or contain itself.
    """
    values_at_depth = [data]
    value_count = 0
    for _ in range(MAX_NESTING_DEPTH):
        containers = [
            value.values() if isinstance(value, dict) else value
            for value in values_at_depth
            if isinstance(value, dict | list)
        ]
        value_count += sum(map(len, containers))
        if value_count > MAX_VALUE_COUNT:
            break
        values_at_depth = [value for container in containers for value in container]
        if not values_at_depth:
            return
    raise OverflowError("the document exceeds the size limits")


def _describe_parse_error(error: Exception) -> str:
    """Return one line with the parser's problem and a remedy."""
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    remedy = "check the indentation, colons and brackets"
    if isinstance(error, ReaderError | UnicodeError):
        remedy = "save it as UTF-8 text"
    elif "duplicate key" in problem:
        problem = problem.partition(" with value")[0]
        remedy = "keep one"
    elif "'\\t'" in problem:
        problem = "found a tab"
        remedy = "use spaces"
    elif isinstance(error, RecursionError | OverflowError):
        problem = f"over {MAX_NESTING_DEPTH} levels deep, or over {MAX_VALUE_COUNT:,} values"
        remedy = "simplify the document and its aliases"
    return f"not valid YAML ({problem}); {remedy}"


class _CompactRepresenter(SafeRepresenter):
    def represent_mapping(self, tag: Any, mapping: Any, flow_style: Any = None) -> Any:
        """Write a short mapping on one line, and a long one with a line for each key."""
        if len(str(mapping)) > MAX_INLINE_MAPPING_CHARACTERS:
            return super().represent_mapping(tag, mapping, flow_style=False)
        return super().represent_mapping(tag, mapping, flow_style=None)


def dump_yaml(data: Any) -> str:
    """Return `data` as a YAML document, with the keys in their original order."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = OUTPUT_WIDTH_CHARACTERS
    yaml.default_flow_style = None
    yaml.Representer = _CompactRepresenter
    output = io.StringIO()
    yaml.dump(data, output)
    return output.getvalue()


def resolve_include(key: object, value: Any) -> Any:
    """Return the content of the YAML file that `value` names, or `value` if it names none.

    Args:
        key: The key that `value` belongs to. The file may repeat it as its only top-level key.
        value: A configuration value.
    """
    if not _is_yaml_path(value):
        return value
    try:
        content = read_yaml(resolve_path(value))
    except InputError as error:
        source_location = get_source_location(value) or "the study"
        raise InputError(f"{source_location}: {key}: {error}") from None
    if _is_yaml_path(content):
        raise InputError(f"{value} only names another file, {content}; name that file directly")
    if isinstance(content, Mapping) and list(map(normalize_key, content)) == [normalize_key(key)]:
        (content,) = content.values()
    return content


def _is_yaml_path(value: object) -> bool:
    return isinstance(value, str | Path) and str(value).lower().endswith(YAML_SUFFIXES)


@overload
def validate_config[Model: BaseModel](
    config_type: type[Model], data: Any, origin: str = ""
) -> Model: ...


@overload
def validate_config(config_type: Any, data: Any, origin: str = "") -> Any: ...


def validate_config(config_type: Any, data: Any, origin: str = "") -> Any:
    """Validate `data` and return the configuration object.

    Args:
        config_type: A model class, or an annotated union of them. A discriminated union must use
            its members' class names as tags, which are omitted from the key paths in messages.
        data: The parsed configuration.
        origin: The name of the source, for errors in values that have no source location.

    Raises:
        InputError: For the first invalid value, as "LOCATION: KEY.PATH: MESSAGE".
    """
    try:
        return _get_type_adapter(config_type).validate_python(data)
    except ValidationError as error:
        details = error.errors()[0]
    keys = _get_error_keys(details)
    message_parts = (
        _find_source_location(data, keys) or origin,
        ".".join(map(str, keys)),
        _describe_validation_error(details),
    )
    raise InputError(redact_urls(": ".join(part for part in message_parts if part)))


@cache
def _get_type_adapter(config_type: Any) -> TypeAdapter:
    return TypeAdapter(config_type)


def _get_error_keys(details: Mapping[str, Any]) -> list[object]:
    """Return the path of keys and list indices that leads to the invalid value."""
    union_tags = _list_subclass_names(ConfigModel)
    keys: list[object] = [key for key in details["loc"] if key not in union_tags]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, ConfigError):
        keys.extend(cause.keys)
    return keys


def _list_subclass_names(base_class: type[BaseModel]) -> list[str]:
    names = []
    for subclass in base_class.__subclasses__():
        names += [subclass.__name__, *_list_subclass_names(subclass)]
    return names


def _describe_validation_error(details: Mapping[str, Any]) -> str:
    cause = details.get("ctx", {}).get("error")
    if cause:
        return str(cause)
    if details["type"] == "missing":
        return "this key is required; add it"
    # An abbreviated URL could no longer be recognised, so it is redacted first.
    value = map_leaves(lambda v: redact_urls(v) if isinstance(v, str) else v, details["input"])
    received = reprlib.repr(value)
    if details["type"] in ("model_type", "dict_type"):
        return f"expected lines of 'key: value', got {received}"
    expectation = details["msg"].partition(", unable")[0].partition(" after validation")[0]
    return f"{expectation[0].lower()}{expectation[1:]}, got {received}"


def _find_source_location(data: Any, keys: Sequence[object]) -> str | None:
    """Return the source location of the deepest element of the path `keys` that has one."""
    source_location = None
    for key in keys:
        if isinstance(data, Mapping):
            matches = [candidate for candidate in data if candidate == key]
            matches += [candidate for candidate in data if normalize_key(candidate) == key]
            if not matches:
                continue
            located_value = matches[0]
            data = data[located_value]
        elif isinstance(data, list) and isinstance(key, int):
            data = data[key]
            # A mapping has no location, so use that of its first key.
            located_value = next(iter(data), None) if isinstance(data, Mapping) else data
        else:
            break
        source_location = get_source_location(located_value) or source_location
    return source_location
