"""The references of the keys of study files and of result.json, from their JSON Schemas."""

import json
import re
from collections.abc import Mapping

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from optenh.config.base import ConfigModel
from optenh.study.summary import StudySummary
from scripts.reference.docstrings import require_description
from scripts.reference.markdown import escape_prose, format_anchor, format_table
from scripts.reference.study_schema import Schema, generate_model_schemas

STUDY_INTRODUCTION = """\
These are all keys of a study file. [Studies](../studies.md) explains how to write one.

- Keys are case-insensitive, and may have `-` for `_`. An empty value selects the default.
- A path is relative to the file that contains it.
- In the top two levels, the path of a YAML file stands for the content of that file.
- Where the default is blank, the description says what happens without the key.

`optenh schema` prints the same information as a JSON Schema. A file from `optenh init` refers to it
in its first line, so an editor with the YAML language server completes and checks the keys. The
schema checks each key separately; `optenh run` also checks names, files and rules between keys."""
RESULT_INTRODUCTION = """\
A finished study writes `result.json`, which `optenh run --json` also prints. In Python it is
`optenh.load(directory).summary`. [Concepts](../concepts.md) defines the verdict and the intervals.
A study of format 1 lacks `exported_trial` and the keys that are marked with †."""

# The heading of each model's table, in the order of the page. The names are those of the schema.
STUDY_HEADINGS = {
    "ParsedStudyConfig": "## Top level",
    "Enhancer": "## enhancer",
    "FunctionStageConfig": "### Function enhancer",
    "ClassStageConfig": "### Class enhancer",
    "CommandStageConfig": "### Program enhancer",
    "EntryPointStageConfig": "### Plug-in enhancer",
    "ChainConfig": "### Chain",
    "Measure": "## measure",
    "BuiltinMeasureConfig": "### Built-in measure",
    "FunctionMeasureConfig": "### Function measure",
    "CommandMeasureConfig": "### Program measure",
    "CompositeMeasureConfig": "### Composite measure",
    "ModelMeasureConfig": "### Trained measure",
    "RecognizerMeasureConfig": "### Word error rate",
    "DimensionConfig": "## search",
    "Look": "## look",
    "SceneConfig": "## scenes",
    "ArrayConfig": "### array",
    "ConditionConfig": "### conditions",
    "RoomConfig": "### room",
    "ResponsesConfig": "### responses",
    "ListenersConfig": "## listeners",
    "RatingsConfig": "## ratings",
    "TrackingConfig": "## tracking",
    "TrainingConfig": "## Training file",
    "ModelConfig": "### model",
    "DataConfig": "### data",
    "LossConfig": "### loss",
}
UNION_DESCRIPTIONS = {
    "Enhancer": "An enhancer is the name of a built-in stage, several names joined with `+` such "
    "as `mvdr+se`, a function as `file.py:name`, or one of the following mappings. "
    "[Your own enhancer](../own-enhancers.md) has examples.",
    "Measure": "The keys `objective`, `guards` and `report` take measures. A measure is a "
    "[name](measures.md), a function as `file.py:name`, the path of a YAML file or of a trained "
    "model, or one of the following mappings.",
}
MAX_DEFAULT_LENGTH = 30
TYPE_NAMES = {"string": "text", "boolean": "`true` or `false`", "null": "`null`"}
BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def render_study_blocks() -> list[str]:
    """Return the paragraphs of study.md."""
    schemas = generate_model_schemas()
    models = {model.__name__: model for model in _list_subclasses(ConfigModel)}
    links = {name: _format_link(heading) for name, heading in STUDY_HEADINGS.items()}
    blocks = ["# Study keys", STUDY_INTRODUCTION]
    for name, heading in STUDY_HEADINGS.items():
        if name in UNION_DESCRIPTIONS:
            blocks += [heading, UNION_DESCRIPTIONS[name]]
            continue
        schema = schemas[name]
        rows = [
            (
                f"`{key.removesuffix('_')}`",
                _describe_type(field_schema, links, schemas),
                "required"
                if key in schema["required"]
                else _format_default(models[name].model_fields[key]),
                field_schema["description"],
            )
            for key, field_schema in sorted(
                schema["properties"].items(), key=lambda item: item[0] not in schema["required"]
            )
            if not field_schema["description"].startswith("Internal:")
        ]
        table = format_table(["key", "type", "default", "description"], rows)
        blocks += [heading, escape_prose(schema["description"]), table]
    return blocks


def render_result_blocks() -> list[str]:
    """Return the paragraphs of result.md."""
    root = StudySummary.model_json_schema()
    definitions = root["$defs"]
    objects = {name: schema for name, schema in definitions.items() if "properties" in schema}
    links = {name: _format_link(name) for name in objects}
    blocks = ["# result.json", RESULT_INTRODUCTION]
    for name, schema in {"Top level": root, **objects}.items():
        rows = [
            (
                f"`{key}`" if key in schema.get("required", ()) else f"`{key}` †",
                _describe_type(field_schema | {"title": None}, links, definitions),
                require_description(field_schema.get("description"), f"{name}.{key}"),
            )
            for key, field_schema in schema["properties"].items()
        ]
        table = format_table(["key", "type", "description"], rows)
        blocks += [f"## {name}", escape_prose(schema["description"]), table]
    return [re.sub(r"\bNone\b", "`null`", block) for block in blocks]


def _list_subclasses(cls: type[BaseModel]) -> list[type[BaseModel]]:
    return [item for child in cls.__subclasses__() for item in (child, *_list_subclasses(child))]


def _format_link(heading: str) -> str:
    title = heading.lstrip("# ")
    return f"[{title}](#{format_anchor(title)})"


def _format_default(field: FieldInfo) -> str:
    """Return a default as YAML, or nothing if it is empty, computed or a section of its own."""
    default = field.default
    if isinstance(default, tuple) and len(set(default)) == 1:  # Equal bounds are one number.
        default = default[0]
    items = default if isinstance(default, list) else [default]
    is_section = any(isinstance(item, BaseModel) for item in items)
    if is_section or default in (PydanticUndefined, None, "", [], {}):
        return ""
    text = default if isinstance(default, str) else json.dumps(default)
    return f"`{text}`" if len(text) <= MAX_DEFAULT_LENGTH else ""


def _describe_type(schema: Schema, links: Mapping[str, str], definitions: Schema) -> str:
    """Return the values of `schema` in words, with `links` for the definitions that have one."""

    def describe_part(part: Schema) -> str:
        return _describe_type(part, links, definitions)

    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        if name in links or "properties" in definitions[name]:
            return require_description(links.get(name), f"the heading of {name}")
        return describe_part(definitions[name] | {"title": None})
    if schema.get("title"):
        return schema["title"]
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "anyOf" in schema:
        descriptions = list(dict.fromkeys(map(describe_part, schema["anyOf"])))
        if descriptions == ["integer", "number"]:
            return "number"
        return " or ".join(descriptions).replace(f"list of {descriptions[0]}", "a list")
    kind = schema.get("type", "any")
    if isinstance(kind, list):  # The others are converted to the first type.
        kind = kind[0]
    if kind == "array":
        return f"list of {describe_part(schema['items'])}" if schema.get("items") else "list"
    if kind == "object":
        values = schema.get("additionalProperties")
        return f"mapping to {describe_part(values)}" if isinstance(values, dict) else "mapping"
    return f"{TYPE_NAMES.get(kind, kind)} {_describe_bounds(schema)}".strip()


def _describe_bounds(schema: Schema) -> str:
    if {"minimum", "maximum"} <= schema.keys():
        return f"from {schema['minimum']:,} to {schema['maximum']:,}"
    bounds = [f"{symbol} {schema[key]:,}" for key, symbol in BOUND_SYMBOLS.items() if key in schema]
    return " and ".join(bounds)
