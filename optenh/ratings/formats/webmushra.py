"""Results of webMUSHRA, and its YAML configuration, which names the audio files.

A row's `trial_id` (the utterance) is a page ID in the configuration, and its `rating_stimulus`
(the system) is a key in that page's `stimuli`.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, override

import pandas

from optenh._internal.tables import Table
from optenh.config.base import normalize_name
from optenh.config.yaml_io import parse_yaml, read_config_bytes
from optenh.errors import InputError
from optenh.ratings.formats.generic import TableReader

# A key whose value is text for the listener, with the indentation and any dash before it.
DISPLAY_TEXT_PATTERN = re.compile(
    rb"(?P<indent>[ -]*)(?:content|popupContent|name|testname|label) *:(?!\s+\S+\.wav\s*$)"
)


def hide_questionnaire(table: Table, kept_names: Iterable[str]) -> Table:
    """Return `table` with empty names for its questionnaire columns, if it is from webMUSHRA.

    The experimenter names these columns freely, so a name such as `system` implies no role.

    Args:
        table: Any ratings table.
        kept_names: The columns that the user selected.
    """
    normalized_names = set(map(normalize_name, kept_names))
    indices = _find_questionnaire_indices(table)
    column_names = [
        "" if index in indices and normalize_name(name) not in normalized_names else name
        for index, name in enumerate(table.column_names)
    ]
    return replace(table, column_names=column_names)


def _find_questionnaire_indices(table: Table) -> range:
    """Return the columns between `session_test_id` and `session_uuid`, or else `trial_id`."""
    last_indices = {normalize_name(name): index for index, name in enumerate(table.column_names)}
    if normalize_name(table.column_names[0]) != "sessiontestid" or "trialid" not in last_indices:
        return range(0)
    end = last_indices["trialid"]
    return range(1, min(last_indices.get("sessionuuid", end), end))


class WebMushraReader(TableReader):
    """Identifies listeners by their questionnaire answers if there is no `session_uuid`."""

    format_name = "webMUSHRA"

    @override
    def detect_format(self) -> bool:
        return self.table.find_column("sessiontestid") == 0

    @override
    def read_labels(self) -> pandas.DataFrame:
        labels = super().read_labels()
        if "listener" not in self.columns.roles:
            for index in _find_questionnaire_indices(self.table):
                labels["listener"] += self.table.cells[index] + " "
            labels["listener"] = labels["listener"].str.strip()
        return labels


class _StimulusPaths(NamedTuple):
    file: str
    reference: str


def add_stimulus_paths(votes: pandas.DataFrame, config_path: Path) -> pandas.DataFrame:
    """Return `votes` with `file` and `reference` from the configuration at `config_path`.

    A stimulus that the configuration does not list, such as a generated anchor, gets no file.
    """
    pages = {str(page["id"]).casefold(): page for page in _iterate_pages(_read_config(config_path))}
    if not pages:
        raise InputError(
            f"{config_path} has no pages with stimuli; expected a webMUSHRA configuration"
        )
    keys = list(zip(votes.utterance, votes.system, strict=True))
    paths = {
        (page_id, stimulus): _get_stimulus_paths(pages.get(page_id.casefold(), {}), stimulus)
        for page_id, stimulus in set(keys)
    }
    return votes.assign(
        file=[paths[key].file for key in keys],
        reference=[paths[key].reference for key in keys],
    )


def _read_config(path: Path) -> object:
    """Parse a configuration without its display texts.

    webMUSHRA accepts texts that are invalid in YAML, such as an unquoted one with a colon.
    """
    lines = []
    text_indent = None
    for line in read_config_bytes(path).removeprefix(codecs.BOM_UTF8).splitlines(keepends=True):
        content = line.lstrip()
        if text_indent is not None and (not content or len(line) - len(content) > text_indent):
            lines.append(b"\n")  # The text continues. An empty line preserves the line numbers.
        elif match := DISPLAY_TEXT_PATTERN.match(line):
            text_indent = len(match["indent"])
            lines.append(match[0] + b"\n")
        else:
            text_indent = None
            lines.append(line)
    return parse_yaml(b"".join(lines), f"{path}, line {{}}", path.parent)


def get_audio_directory(config_path: Path) -> Path:
    """Return the directory that a configuration's paths are relative to: above `configs/`."""
    directory = config_path.parent
    return directory.parent if directory.name == "configs" else directory


def _get_stimulus_paths(page: dict[str, Any], stimulus: str) -> _StimulusPaths:
    reference = str(page.get("reference", ""))
    files = {"reference": reference}
    files |= {str(key).casefold(): str(path) for key, path in page.get("stimuli", {}).items()}
    return _StimulusPaths(file=files.get(stimulus.casefold(), ""), reference=reference)


def _iterate_pages(node: object) -> Iterator[dict[str, Any]]:
    """Yield the pages that have stimuli. Randomised groups of pages are nested lists."""
    if isinstance(node, list):
        for child in node:
            yield from _iterate_pages(child)
    elif isinstance(node, dict) and "id" in node and isinstance(node.get("stimuli"), dict):
        yield node
    elif isinstance(node, dict):
        yield from _iterate_pages(node.get("pages"))
