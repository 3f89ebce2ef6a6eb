"""`optenh schema`"""

from pathlib import Path

# scripts/reference generates this file from the configuration models.
SCHEMA_PATH = Path(__file__).resolve().parents[1] / "study" / "config" / "study.schema.json"


def print_study_schema() -> None:
    """Print the JSON Schema of study files, for completion and checks in an editor.

    A file from `optenh init` already refers to the installed copy. To share the schema, save it
    next to the study file, and make the first line of that file
    `# yaml-language-server: $schema=study.schema.json`.
    """
    print(SCHEMA_PATH.read_text(encoding="utf-8"), end="")


def format_schema_comment() -> str:
    """Return the line that makes an editor apply the installed schema to a YAML file."""
    return f"# yaml-language-server: $schema={SCHEMA_PATH.as_uri()}\n"
