"""Runs or validates every code block of the manual, with smaller studies."""

import ast
import configparser
import csv
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import soundfile
import typer

import optenh
from optenh.cli import app
from optenh.hearing.audiogram_io import read_audiogram
from optenh.measures.config import parse_measure_config
from optenh.predictors.config import load_training_config
from optenh.study.config import load_study_config
from optenh.study.preset import Preset
from tests.docs import commands
from tests.docs.support import (
    PAGES,
    CodeBlock,
    get_page_id,
    list_code_blocks,
    list_inline_tokens,
    parametrize_pages,
    parse_yaml_block,
)
from tests.support import FS, ROOT, render_default_scenes

COMMAND_PATTERN = re.compile(r"^(\$ |(optenh|pip|make|git|python|cc|cd) [a-z./-])")
PLACEHOLDER_PATTERN = re.compile(r"@[A-Z]+@|TODO|FIXME")
ROOT_COMMAND = typer.main.get_command(app)


def check_csv(text):
    assert len({len(row) for row in csv.reader(text.splitlines())}) == 1


def check_output_text(text):
    assert not COMMAND_PATTERN.match(text), "commands belong in an sh block"


# These blocks are checked in isolation. The others run in the order of their page.
STATIC_CHECKS = {
    "csv": check_csv,
    "ini": lambda text: configparser.ConfigParser().read_string(text),
    "json": json.loads,
    "pyi": ast.parse,  # The signatures in the generated reference.
    "text": check_output_text,
    "toml": tomllib.loads,
}
EXECUTED_LANGUAGES = ("c", "diff", "python", "sh", "yaml")


def check_static_block(block):
    assert block.language in {*STATIC_CHECKS, *EXECUTED_LANGUAGES}, (
        f"{block.location}: no test checks the language '{block.language}'"
    )
    if block.language in STATIC_CHECKS:
        STATIC_CHECKS[block.language](block.text)


def check_command_span(text):
    """Check that the subcommands and options of a span such as `optenh run --json` exist."""
    program, *words = [word.strip("'\"") for word in text.split()]
    if program == "make":
        commands.check_make_command(words[:1])
    elif program == "pip" and words[:1] == ["install"] and "@" not in words:
        commands.check_pip_requirements(words[1:])
    elif program in ("optenh", *ROOT_COMMAND.commands):
        command = ROOT_COMMAND.commands.get(program, ROOT_COMMAND)
        while words and words[0][0].islower() and hasattr(command, "commands"):
            assert words[0] in command.commands, text
            command = command.commands[words.pop(0)]
        options = {
            name for option in command.params for name in option.opts + option.secondary_opts
        }
        used_options = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
        assert used_options <= {*options, "--help"}, text


def validate_yaml_block(block):
    kind, content = parse_yaml_block(block)
    validators = {
        "audiogram": read_audiogram,
        "measure": parse_measure_config,
        "preset": Preset.model_validate,
        "study": load_study_config,
        "training": load_training_config,
        "user file": dict,  # The commands of its page read it.
    }
    validators[kind]({key: value for key, value in content.items() if key != "format"})


def run_block(block, namespace, monkeypatch):
    if block.file_name:
        Path(block.file_name).parent.mkdir(parents=True, exist_ok=True)
        Path(block.file_name).write_text(block.text)
    match block.language:
        case "c":
            command = ["cc", "-fsyntax-only", "-Werror", "-I.", "-xc", "-"]
            subprocess.run(command, input=block.text, text=True, check=True)
        case "diff":
            commands.apply_diff(block.text, monkeypatch)
        case "python":
            exec(block.text, namespace)
        case "sh":
            commands.run_shell_block(block.text, monkeypatch)
        case "yaml" if not commands.has_patched_package():  # Else only that copy can load it.
            validate_yaml_block(block)


def list_executed_pages():
    parameters = []
    for page in PAGES:
        blocks = [block for block in list_code_blocks(page) if block.language in EXECUTED_LANGUAGES]
        needs_torch = any("optenh predictor" in block.text for block in blocks)
        if blocks:
            marks = [pytest.mark.neural] if needs_torch else []
            parameters.append(pytest.param(page, id=get_page_id(page), marks=marks))
    return parameters


@pytest.mark.slow
@pytest.mark.parametrize("page", list_executed_pages())
def test_code_blocks_run(page, sandbox, monkeypatch):
    scene = render_default_scenes()[0]
    namespace = {
        "optenh": optenh,
        "soundfile": soundfile,
        "fs": FS,
        "mics": scene.mics,
        "signal": scene.mixture,
        "reference": scene.reference,
        "block": scene.mixture[:256],
    }
    for block in list_code_blocks(page):
        print(block.location)  # Shown if the block fails.
        run_block(block, namespace, monkeypatch)
    if "crest" in namespace:
        assert optenh.score([1.0, -1] * FS, FS, measures="mine.py:crest") == {"crest": 1}


@parametrize_pages
def test_every_block_has_a_check_and_data_blocks_parse(page):
    for block in list_code_blocks(page):
        check_static_block(block)

    assert not PLACEHOLDER_PATTERN.findall(page.read_text())


@parametrize_pages
def test_inline_commands_have_existing_options(page):
    for span in list_inline_tokens(page, "code_inline"):
        if " " in span.content.strip():
            check_command_span(span.content)


@pytest.mark.parametrize(
    ("language", "text"),
    [("", "x"), ("bash", "ls"), ("text", "optenh run study.yaml"), ("csv", "a,b\n1\n")],
)
def test_unchecked_or_invalid_block_is_rejected(language, text):
    with pytest.raises(AssertionError):
        check_static_block(CodeBlock(language, text, "test"))


@pytest.mark.parametrize(
    "text",
    [
        "optenh tune",
        "optenh run --trials 3",
        "optenh list rooms",
        "score --json --fast",
        "make site",
        "pip install optenh",
        "pip install .[gpu]",
        "pip install optenh-0.0.1-py3-none-any.whl",
    ],
)
def test_invalid_inline_command_is_rejected(text):
    with pytest.raises(AssertionError):
        check_command_span(text)


def test_architecture_page_lists_all_packages():
    text = (ROOT / "docs/architecture.md").read_text()
    first_cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)

    listed_packages = set(re.findall(r"`(\w+)/`", " ".join(first_cells)))

    assert listed_packages == {path.parent.name for path in ROOT.glob("optenh/*/__init__.py")}


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/*.yaml")), ids=lambda path: path.stem)
def test_shipped_study_is_valid(path):
    assert load_study_config(path).name == path.stem
