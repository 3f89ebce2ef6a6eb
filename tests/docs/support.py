"""The manual's pages, and their code blocks and spans."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from optenh.config import yaml_io
from optenh.study.config.schema import ParsedStudyConfig
from tests.support import ROOT

README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FILE_NAME_PATTERN = re.compile(r"(?:#|//|;) ([\w/-]+\.\w+)\n")
MINIMAL_STUDY = {"enhancer": "mvdr+se", "objective": "stoi"}


class CodeBlock(NamedTuple):
    """A code block. An indented block, or a fence without a language, has the language ``."""

    language: str
    text: str
    location: str

    @property
    def file_name(self):
        """The file that the block's first line names in a comment, or None."""
        match = FILE_NAME_PATTERN.match(self.text)
        return match[1] if match else None


def get_page_id(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=get_page_id)


@cache
def parse_page(page):
    return MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text())


def list_code_blocks(page):
    return [
        CodeBlock(token.info, token.content, f"{page.name}, line {token.map[0] + 1}")
        for token in parse_page(page)
        if token.type in ("fence", "code_block")
    ]


def list_inline_tokens(page, *token_types):
    children = [child for token in parse_page(page) for child in token.children or ()]
    return [child for child in children if child.type in token_types]


def parse_yaml_block(block):
    """Return what a YAML block contains, and its content. A part of a study is completed."""
    content = yaml_io.parse_yaml(block.text, block.location, Path())
    kinds_by_key = {
        "frequencies": "audiogram",
        "target": "training",
        "data": "training",
        "params": "preset",
        "weights": "measure",
    }
    for key, kind in kinds_by_key.items():
        if key in content:
            return kind, content
    if block.file_name and content.keys().isdisjoint(ParsedStudyConfig.model_fields):
        return "user file", content
    return "study", MINIMAL_STUDY | content
