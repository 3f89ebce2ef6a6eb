"""`--set KEY=VALUE` overrides. An error message names the key, since a value may be a secret."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from optenh.config import yaml_io
from optenh.config.base import LocatedString, find_key_spelling, normalize_key
from optenh.errors import InputError

TEXT_KEYS = ("name", "experiment")  # An unquoted value of these keys is not parsed as YAML.
HASH_PLACEHOLDER = "\U000f0023"  # A private-use character. It hides `#` from the YAML parser.
URL_PUNCTUATION_PATTERN = re.compile(r"[:/@?]")


def apply_override(
    data: dict[str, Any], override: str, dotted_sections: Mapping[str, Collection[str]]
) -> dict[str, Any]:
    """Return a copy of `data` with one override applied. `load_config` describes the arguments."""
    key_path, separator, value_text = override.partition("=")
    keys = key_path.strip().split(".")
    if not (separator and all(keys)) or URL_PUNCTUATION_PATTERN.search(key_path):
        leading_word = re.split(r"[^\w.-]", key_path.strip())[0]
        raise InputError(f"--set {leading_word}: expected KEY=VALUE, such as --set scenes.tune=48")
    source_location = f"--set {key_path.strip()}"
    value = _parse_value(keys[-1], value_text.strip(), source_location)
    if len(keys) > 2 and (field_names := dotted_sections.get(normalize_key(keys[0]))):
        section = data.get(find_key_spelling(data, keys[0]))
        keys[1:] = _join_dotted_key(keys[1:], section, field_names)
    return _set_nested_value(data, keys, value, source_location)


def _join_dotted_key(keys: list[str], section: Any, field_names: Collection[str]) -> list[str]:
    """Join the leading `keys` that name an entry: an existing one, or else all but a field."""
    entries = section if isinstance(section, Mapping) else {}
    default_length = len(keys) - 1 if normalize_key(keys[-1]) in field_names else len(keys)
    existing_lengths = (
        length
        for length in range(len(keys), 0, -1)
        if find_key_spelling(entries, ".".join(keys[:length])) in entries
    )
    length = next(existing_lengths, default_length)
    return [".".join(keys[:length]), *keys[length:]]


def _parse_value(key: str, text: str, source_location: str) -> Any:
    """Parse `text` as YAML in which `#` is an ordinary character."""

    def restore_hashes(value: Any) -> Any:
        if isinstance(value, dict):
            return {restore_hashes(name): restore_hashes(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(restore_hashes, value))
        if isinstance(value, str):
            restored = value.replace(HASH_PLACEHOLDER, "#")
            return LocatedString.from_source(restored, source_location, Path())
        return value

    if normalize_key(key) in TEXT_KEYS and text and not text.startswith(("'", '"')):
        return LocatedString.from_source(text, source_location, Path())
    document = text.replace("#", HASH_PLACEHOLDER)
    return restore_hashes(yaml_io.parse_yaml(document, source_location, Path()))


def _set_nested_value(container: Any, keys: list[str], value: Any, source_location: str) -> Any:
    """Return a copy of `container` with `value` at the path `keys`, creating missing mappings."""
    if not keys:
        return value
    key, *remaining_keys = keys

    if isinstance(container, list):
        if not (key.isdecimal() and int(key) < len(container)):
            raise InputError(
                f"{source_location}: expected an index from 0 to {len(container) - 1}, got '{key}'"
            )
        items = list(container)
        items[int(key)] = _set_nested_value(items[int(key)], remaining_keys, value, source_location)
        return items
    if key.isdecimal():
        raise InputError(
            f"{source_location}: the configuration has no list for the index {key}; "
            "set the whole list"
        )

    mapping = dict(container) if isinstance(container, Mapping) else {}
    existing_key = find_key_spelling(mapping, key)
    if remaining_keys and existing_key in mapping:
        child = mapping[existing_key]
        mapping[existing_key] = _set_nested_value(child, remaining_keys, value, source_location)
    else:
        # Replace the key as well, so that errors name the override and not the file's line.
        mapping.pop(existing_key, None)
        located_key = LocatedString.from_source(key, source_location, Path())
        mapping[located_key] = _set_nested_value(None, remaining_keys, value, source_location)
    return mapping
