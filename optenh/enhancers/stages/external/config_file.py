"""A program's configuration file: its values by dotted key, and copies with other values."""

import codecs
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

import numpy as np

from optenh.config.yaml_io import read_config_bytes
from optenh.enhancers.parameters import Params, Value
from optenh.enhancers.stages.external.config_formats import (
    NUMBER_PATTERN,
    IniDocument,
    KeyPath,
    Scalar,
    format_scalar,
    select_document_class,
)
from optenh.errors import InputError, SetupError

BOOLEAN_WORD_PAIRS = (("false", "true"), ("no", "yes"), ("off", "on"))
BYTE_ORDER_MARK = "\ufeff"
MAX_LISTED_KEY_COUNT = 12
CACHED_FILE_COUNT = 32


class ConfigFile:
    """A parsed configuration file, which is never written. Create one with `load`.

    A key is the path to a value with dots between its components, such as `bands.3.gain`. The key
    of a list of values is that of a vector. In an INI file, keys are case-insensitive.

    Attributes:
        path: The absolute path of the file.
    """

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self._encoding = _detect_encoding(content)
        text = content.decode(self._encoding, errors="replace")
        self._prefix = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
        text = text.removeprefix(self._prefix)
        document_class = select_document_class(path.suffix, text)
        try:
            self._document = document_class(text)
        except (ValueError, RecursionError) as error:
            raise SetupError(f"{path} is not valid {document_class.FORMAT_NAME}: {error}") from None

        # A scalar's entry is its own path, and a vector's entry has the paths of its elements.
        self._entries: dict[KeyPath, list[KeyPath]] = defaultdict(list)
        for value_path in self._document.values:
            self._entries[value_path].append(value_path)
            if value_path and isinstance(value_path[-1], int):
                self._entries[value_path[:-1]].append(value_path)
        self._paths_by_key: dict[str, list[KeyPath]] = defaultdict(list)
        for entry_path in self._entries:
            self._paths_by_key[self._normalize_key(_join_path(entry_path))].append(entry_path)

    @staticmethod
    def load(path: Path) -> ConfigFile:
        """Read the file. Raises SetupError if it is missing, too large or malformed."""
        try:
            content = read_config_bytes(path)
        except InputError as error:
            raise SetupError(str(error)) from None
        return _parse_file(path, content)

    def list_strings(self) -> list[str]:
        """Return the distinct values that are strings."""
        values = self._document.values.values()
        return list(dict.fromkeys(value for value in values if isinstance(value, str)))

    def has_key(self, key: str) -> bool:
        """Return whether `key` is that of a scalar or a vector."""
        return self._normalize_key(key) in self._paths_by_key

    def has_section(self, name: str) -> bool:
        """Return whether a key starts with the component `name`."""
        prefix = self._normalize_key(f"{name}.")
        return any(key.startswith(prefix) for key in self._paths_by_key)

    def check_keys(self, keys: Iterable[str]) -> None:
        """Raise SetupError unless each of `keys` exists, and no two refer to the same value."""
        keys_by_path: dict[KeyPath, str] = {}
        for key in keys:
            for value_path in self._entries[self._find_entry(key)]:
                other_key = keys_by_path.setdefault(value_path, key)
                if other_key != key:
                    raise SetupError(
                        f"{other_key} and {key} set the same value in {self.path}; keep one"
                    )

    def get_value(self, key: str) -> Value:
        """Return a scalar, or the list of a vector, as `parse_scalar` reads it.

        Raises:
            SetupError: If the file lacks `key`.
        """
        entry_path = self._find_entry(key)
        values = [parse_scalar(self._document.values[path]) for path in self._entries[entry_path]]
        return values[0] if entry_path in self._document.values else values

    def render_content(self, values: Params) -> bytes:
        """Return the file's content with `values`, by key, each in the type that the file has.

        Raises:
            SetupError: If the file lacks a key, or has a vector of another length for it.
        """
        changes: dict[KeyPath, Scalar] = {}
        for key, value in values.items():
            for path, new_value in self._pair_with_paths(key, value):
                old_value = self._document.values[path]
                if new_value not in (old_value, parse_scalar(old_value)):
                    changes[path] = _convert_to_old_type(new_value, old_value)
        text = self._prefix + self._document.render_text(changes)
        return text.encode(self._encoding)

    def _pair_with_paths(self, key: str, value: Value) -> Iterable[tuple[KeyPath, Scalar]]:
        entry_path = self._find_entry(key)
        paths = self._entries[entry_path]
        is_vector = entry_path not in self._document.values
        array = np.asarray(value, dtype=object)
        if array.shape != ((len(paths),) if is_vector else ()):
            expected = f"a list of {len(paths)} values" if is_vector else "a single value"
            raise SetupError(f"{key} is {expected} in {self.path}, but got {value!r}")
        scalars = [item.item() if isinstance(item, np.generic) else item for item in array.flat]
        return zip(paths, scalars, strict=True)

    def _normalize_key(self, key: str) -> str:
        return key.casefold() if isinstance(self._document, IniDocument) else key

    def _find_entry(self, key: str) -> KeyPath:
        paths = self._paths_by_key.get(self._normalize_key(key))
        if not paths:
            raise SetupError(self._format_missing_key(key))
        paths = [path for path in paths if _join_path(path) == key] or paths
        if len(paths) > 1:
            raise SetupError(
                f"the key '{key}' is ambiguous: {self.path} has both {list(paths[0])} and "
                f"{list(paths[1])}; rename one"
            )
        return paths[0]

    def _format_missing_key(self, key: str) -> str:
        known_keys = [_join_path(path) for path in self._entries]
        children = [known for known in known_keys if known.startswith(f"{key}.")]
        if children:
            return f"'{key}' is a section of {self.path}; expected a key such as '{children[0]}'"
        keys_by_lowercase = {known.lower(): known for known in known_keys}
        # A key without its section is the most likely mistake.
        matches = [known for known in keys_by_lowercase if known.endswith(f".{key.lower()}")]
        if matches := matches or get_close_matches(key.lower(), keys_by_lowercase, n=1):
            remedy = f"did you mean '{keys_by_lowercase[matches[0]]}'?"
        else:
            # The elements of one vector would fill the list.
            listed_keys = [
                _join_path(path) for path in self._entries if path and isinstance(path[-1], str)
            ]
            listed_keys = (listed_keys or known_keys)[:MAX_LISTED_KEY_COUNT]
            remedy = f"its keys include {', '.join(listed_keys) or 'none'}"
        return f"{self.path} has no key '{key}'{self._document.missing_key_note}; {remedy}"


_parse_file = lru_cache(maxsize=CACHED_FILE_COUNT)(ConfigFile)


def parse_scalar(value: Scalar) -> Scalar:
    """Return the number or Boolean that a string such as `3` or `yes` spells, or else `value`."""
    if not isinstance(value, str):
        return value
    if NUMBER_PATTERN.fullmatch(value):
        return int(value) if value.lstrip("+-").isdecimal() else float(value)
    for false_word, true_word in BOOLEAN_WORD_PAIRS:
        if value.lower() in (false_word, true_word):
            return value.lower() == true_word
    return value


def _convert_to_old_type(value: Scalar, old_value: Scalar) -> Scalar:
    """Return `value` in the type and spelling of `old_value`, where that loses nothing."""
    if isinstance(value, str) and isinstance(old_value, str | None):
        return value
    value = parse_scalar(value)
    old_scalar = parse_scalar(old_value)
    if not (isinstance(value, int | float) and isinstance(old_scalar, int | float)):
        return value
    converted = type(old_scalar)(value)
    if converted == value:
        value = converted
    if not isinstance(old_value, str):
        return value
    if isinstance(value, bool):
        return _spell_boolean(value, old_value)
    return format_scalar(value)


def _spell_boolean(value: bool, old_word: str) -> str:
    """Return the word for `value` from the pair of `old_word`, in the same letter case."""
    word = next(pair for pair in BOOLEAN_WORD_PAIRS if old_word.lower() in pair)[value]
    if old_word.isupper():
        return word.upper()
    return word.title() if old_word.istitle() else word


def _detect_encoding(content: bytes) -> str:
    """Return an encoding that reproduces `content`. Latin-1 does so for any 8-bit encoding."""
    if content.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    if content.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    try:
        content.decode("utf-8")
    except UnicodeDecodeError:
        return "latin-1"
    return "utf-8"


def _join_path(path: KeyPath) -> str:
    return ".".join(map(str, path))
