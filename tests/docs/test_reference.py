"""The generated references are current, complete, and true of real files."""

import json

import jsonschema
import pytest

from optenh.study.summary import StudySummary
from scripts.reference import docstrings, render_files
from tests.support import ROOT


@pytest.fixture(scope="module")
def generated_files():
    return render_files()


def assert_result_is_documented(path):
    """Assert that the file has the documented types, and that each object has exactly its keys."""
    schema = StudySummary.model_json_schema()
    page = (ROOT / "docs/reference/result.md").read_text()
    for name, definition in {"Top level": schema, **schema["$defs"]}.items():
        if keys := list(definition.get("properties", ())):
            definition |= {"required": keys, "additionalProperties": False}
            section = page.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
            assert [key for key in keys if f"\n| `{key}`" not in section] == []

    jsonschema.validate(json.loads(path.read_text()), schema)


def test_generated_files_are_current(generated_files):
    stale_names = [path.name for path, text in generated_files.items() if path.read_text() != text]

    assert not stale_names, "run `make reference`"
    assert set(ROOT.glob("docs/reference/*")) <= generated_files.keys()


def test_every_key_option_and_public_function_has_a_description(generated_files):
    assert docstrings.find_undocumented_names("".join(generated_files.values())) == []


def test_missing_docstring_is_reported():
    text = docstrings.get_prose(test_missing_docstring_is_reported)

    assert docstrings.find_undocumented_names(text) == ["test_missing_docstring_is_reported"]


def test_result_page_describes_a_new_result(completed_study):
    assert_result_is_documented(completed_study.folder / "result.json")
