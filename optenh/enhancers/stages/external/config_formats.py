"""Locating and replacing the values in JSON, YAML, TOML and INI text.

Only the characters of a replaced value change, so comments, indentation, line endings and the
spelling of all other values are kept. tomlkit does that for TOML. The writers for the other formats
reformat the text, so a `SpanDocument` records the position of each value and replaces it itself.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

type KeyPath = tuple[str | int, ...]  # Mapping keys are strings, and list indices are integers.
type Scalar = str | int | float | bool | None

NUMBER_PATTERN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


class Span(NamedTuple):
    """The character indices at which a value's text starts and ends."""

    start: int
    end: int


class Document(ABC):
    """A parsed configuration file. The constructor raises ValueError if the text is malformed.

    Attributes:
        values: Every value that is not a mapping or a list, in the file's order.
        missing_key_note: Appended to the error message for a key that `values` lacks.
    """

    FORMAT_NAME: str

    def __init__(self, text: str) -> None:
        self._text = text
        self.values: dict[KeyPath, Scalar] = {}
        self.missing_key_note = ""
        self._parse_text()

    @abstractmethod
    def _parse_text(self) -> None:
        """Fill `values`."""

    @abstractmethod
    def render_text(self, changes: Mapping[KeyPath, Scalar]) -> str:
        """Return the text with the new values in `changes`, whose keys are among `values`."""


class SpanDocument(Document):
    """A document that replaces the text of values at recorded positions."""

    def __init__(self, text: str) -> None:
        self._spans: dict[KeyPath, Span] = {}
        super().__init__(text)

    def render_text(self, changes: Mapping[KeyPath, Scalar]) -> str:
        pieces = []
        position = 0
        for path in sorted(changes, key=self._spans.__getitem__):
            start, end = self._spans[path]
            pieces.append(self._text[position:start])
            pieces.append(self._format_value(changes[path], old_text=self._text[start:end]))
            position = end
        return "".join([*pieces, self._text[position:]])

    def _add_value(self, path: KeyPath, value: Scalar, span: Span) -> None:
        self.values[path] = value
        self._spans[path] = span

    def _format_value(self, value: Scalar, old_text: str) -> str:
        return format_scalar(value)


class JsonDocument(SpanDocument):
    """JSON, which may have comments and trailing commas."""

    FORMAT_NAME = "JSON"
    _TOKEN_PATTERN = re.compile(
        r'(?P<comment>//[^\n]*|/\*.*?(\*/|\Z))|(?P<scalar>"(\\.|[^"\\])*"|[^\s\[\]{}:,"/]+)|\S',
        re.DOTALL,
    )

    def _parse_text(self) -> None:
        matches = self._TOKEN_PATTERN.finditer(self._text)
        tokens = [token for token in matches if not token["comment"]]
        try:
            token_indices = json.loads(self._replace_values_by_indices(tokens))
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}: {error.msg}") from None
        for path, token_index in _flatten_tree(token_indices):
            token = tokens[token_index]
            try:
                value = json.loads(token[0], strict=False)
            except json.JSONDecodeError:
                line_number = self._text.count("\n", 0, token.start()) + 1
                raise ValueError(f"line {line_number}: invalid value {token[0]}") from None
            self._add_value(path, value, Span(*token.span()))

    def _replace_values_by_indices(self, tokens: list[re.Match[str]]) -> str:
        """Return standard JSON with the same line numbers, whose values index `tokens`."""
        pieces = []
        position = 0
        for index, token in enumerate(tokens):
            pieces.append("\n" * self._text.count("\n", position, token.start()))
            position = token.start()
            next_text = tokens[index + 1][0] if index + 1 < len(tokens) else ""
            if token["scalar"] and next_text != ":":
                pieces.append(str(index))
            elif not (token[0] == "," and next_text in ("]", "}")):
                pieces.append(token[0])
        return " ".join(pieces)


class YamlDocument(SpanDocument):
    """YAML. A value with an anchor has only the key of its definition."""

    FORMAT_NAME = "YAML"
    _TYPED_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))
    _ANCHOR_AND_TAG_PATTERN = re.compile(r"([&!]\S*\s+)*")
    _PLAIN_STRING_PATTERN = re.compile(r"(?!(true|false|null)$)[a-z_][\w.-]*", re.IGNORECASE)

    def _parse_text(self) -> None:
        self._yaml = YAML(typ="safe", pure=True)
        self._visited_node_ids: set[int] = set()
        try:
            if root := self._yaml.compose(self._text):
                self._visit_node(root, ())
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            raise ValueError(f"line {mark.line + 1}: {problem}" if mark else problem) from None

    def _visit_node(self, node: Node, path: KeyPath) -> None:
        if id(node) in self._visited_node_ids:
            self.missing_key_note = ". A value that an alias repeats has the key of its anchor"
            return
        self._visited_node_ids.add(id(node))
        if isinstance(node, MappingNode):
            for key_node, value_node in node.value:
                self._visit_node(value_node, (*path, str(key_node.value)))
        elif isinstance(node, SequenceNode):
            for index, item_node in enumerate(node.value):
                self._visit_node(item_node, (*path, index))
        elif node.value or getattr(node, "style", None):  # An omitted value has no position.
            self._add_scalar_node(node, path)

    def _add_scalar_node(self, node: Node, path: KeyPath) -> None:
        is_typed = node.tag in self._TYPED_TAGS
        value = self._yaml.constructor.construct_object(node) if is_typed else node.value
        text = self._text[node.start_mark.index : node.end_mark.index].rstrip()
        prefix = self._ANCHOR_AND_TAG_PATTERN.match(text)
        assert prefix
        start = node.start_mark.index
        self._add_value(path, value, Span(start + prefix.end(), start + len(text)))

    def _format_value(self, value: Scalar, old_text: str) -> str:
        is_plain = isinstance(value, str) and self._PLAIN_STRING_PATTERN.fullmatch(value)
        if is_plain and not old_text.startswith(("'", '"')):
            return str(value)
        return format_scalar(value)


class IniDocument(SpanDocument):
    """Lines of `key = value` or `key: value`, in sections or before the first one.

    All values are strings. Two or more numbers in one value, which may span lines, are a list.
    """

    FORMAT_NAME = "INI"
    _LINE_PATTERN = re.compile(r"\S[^\r\n]*")
    _SECTION_PATTERN = re.compile(r"\[([^\]]+)\]")
    _KEY_PATTERN = re.compile(r"([^=:]+)[=:]\s*")
    _QUOTED_PATTERN = re.compile(r"""(["'])(.*?)\1""")
    _COMMENT_PATTERN = re.compile(r"(?<=\s)([;#]|//)|;(?![-+.\d])")
    _LIST_ITEM_PATTERN = re.compile(r"[^\s,;\[\](){}]+")

    def _parse_text(self) -> None:
        for path, line_spans in self._find_entries().items():
            items = [
                item
                for span in line_spans
                for item in self._LIST_ITEM_PATTERN.finditer(self._text, *span)
            ]
            if len(items) > 1 and all(NUMBER_PATTERN.fullmatch(item[0]) for item in items):
                for index, item in enumerate(items):
                    self._add_value((*path, index), item[0], Span(*item.span()))
            else:
                span = line_spans[0]
                self._add_value(path, self._text[span.start : span.end], span)

    def _find_entries(self) -> dict[KeyPath, list[Span]]:
        """Return the span of each value on its key's line, and on each continuation line."""
        entries: dict[KeyPath, list[Span]] = {}
        section_path: KeyPath = ()
        line_spans: list[Span] = []
        for line in self._LINE_PATTERN.finditer(self._text):
            if line[0].startswith(("#", ";", "//")):
                continue
            if section := self._SECTION_PATTERN.match(line[0]):
                section_path = (section[1].strip(),)
                line_spans = []
            elif key := self._KEY_PATTERN.match(line[0]):
                line_spans = [self._find_value_span(line.start() + key.end(), line.end())]
                entries[(*section_path, key[1].strip())] = line_spans
            else:
                line_spans.append(self._find_value_span(*line.span()))
        return entries

    def _find_value_span(self, start: int, line_end: int) -> Span:
        """Return the span of the value at `start`, without quotes or a comment."""
        if quoted := self._QUOTED_PATTERN.match(self._text, start, line_end):
            return Span(*quoted.span(2))
        comment = self._COMMENT_PATTERN.search(self._text, start, line_end)
        value_text = self._text[start : comment.start() if comment else line_end]
        return Span(start, start + len(value_text.rstrip()))

    def _format_value(self, value: Scalar, old_text: str) -> str:
        return value if isinstance(value, str) else format_scalar(value)


class TomlDocument(Document):
    """TOML."""

    FORMAT_NAME = "TOML"

    def _parse_text(self) -> None:
        import tomllib

        self.values = dict(_flatten_tree(tomllib.loads(self._text)))

    def render_text(self, changes: Mapping[KeyPath, Scalar]) -> str:
        import tomlkit

        document: Any = tomlkit.parse(self._text)
        for path, value in changes.items():
            container = reduce(getitem, path[:-1], document)
            container[path[-1]] = value
        return document.as_string()


def select_document_class(suffix: str, text: str) -> type[Document]:
    """Return the class for a file name's suffix. Files such as `.conf` may hold JSON or INI."""
    match suffix.lower():
        case ".yaml" | ".yml":
            return YamlDocument
        case ".toml":
            return TomlDocument
        case ".json" | ".jsonc":
            return JsonDocument
        case _:
            return JsonDocument if text.lstrip().startswith("{") else IniDocument


def format_scalar(value: Scalar) -> str:
    """Return `value` as JSON. A float has a point and no exponent, as YAML 1.1 readers need."""
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")
    return json.dumps(value, ensure_ascii=False)


def _flatten_tree(tree: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the path and the value of each leaf of nested dicts and lists."""
    if isinstance(tree, dict | list):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _flatten_tree(child, (*path, key))
    else:
        yield path, tree
