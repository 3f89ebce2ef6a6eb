"""Generates docs/reference/ and the JSON Schema of study files from the code."""

import json
from pathlib import Path

from optenh.cli.schema import SCHEMA_PATH
from scripts.reference import cli_page, key_pages, python_page, registry_pages, study_schema

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[2] / "docs" / "reference"
GENERATED_FILE_COMMENT = "<!-- `make reference` generates this page from the code. -->"


def render_files() -> dict[Path, str]:
    """Return the content of each generated file."""
    blocks_by_page = {
        "cli": cli_page.render_blocks(),
        "python": python_page.render_blocks(),
        "study": key_pages.render_study_blocks(),
        "result": key_pages.render_result_blocks(),
        "measures": registry_pages.render_measure_blocks(),
        "parameters": registry_pages.render_parameter_blocks(),
    }
    files = {SCHEMA_PATH: json.dumps(study_schema.build_study_schema(), indent=1) + "\n"}
    for name, blocks in blocks_by_page.items():
        text = "\n\n".join(filter(None, [*blocks, GENERATED_FILE_COMMENT]))
        files[REFERENCE_DIRECTORY / f"{name}.md"] = text + "\n"
    return files
