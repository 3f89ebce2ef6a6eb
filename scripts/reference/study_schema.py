"""The JSON Schema of study files: pydantic's schema of the models, plus the loader's shorthands.

It is of draft 7, which editors support best. It checks each key separately. Rules between keys,
and the names of measures and enhancers, which plug-ins can add to, are left to the loader.
"""

import re
from functools import cache
from typing import Any, get_args

from pydantic import PlainValidator
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from optenh.config.base import CaseInsensitive, ConfigModel
from optenh.config.loader import METADATA_KEYS
from optenh.enhancers import BUILTIN_STAGE_NAMES, EnhancerConfig
from optenh.evaluation.listeners import ListenersConfig
from optenh.hearing.audiogram import SEVERITY_AUDIOGRAMS
from optenh.measures.adapters.command import PRESETS
from optenh.measures.config import MeasureConfig
from optenh.measures.registry import MEASURES
from optenh.predictors.config import TrainingConfig
from optenh.scenes.array_presets import ARRAY_PRESETS
from optenh.scenes.config import ARRAY_SHAPES, SOURCE_KEYWORDS
from optenh.study.config.schema import ParsedStudyConfig
from scripts.reference.docstrings import get_entries, get_prose, require_description

type Schema = dict[str, Any]

REFERENCE_PREFIX = "#/definitions/"
STRING = {"type": "string"}
UNIONS = {"Enhancer": EnhancerConfig, "Measure": MeasureConfig}


def create_reference(name: str) -> Schema:
    """Return a reference to the definition `name`."""
    return {"$ref": REFERENCE_PREFIX + name}


def _create_pattern(*words: str) -> str:
    """Return a pattern for `words` as the loader reads them: in any case, and with - for _."""

    def expand_character(character: str) -> str:
        if character.isalpha():
            return f"[{character.lower()}{character.upper()}]"
        return "[_-]" if character == "_" else re.escape(character)

    return f"^({'|'.join(''.join(map(expand_character, word)) for word in words)})$"


def _create_spelling_schema(*words: str) -> Schema:
    message = f"Expected one of {', '.join(words)}."
    return STRING | {"pattern": _create_pattern(*words), "patternErrorMessage": message}


def _suggest_strings(*suggestions: str) -> Schema:
    """Return the schema of any string, for which an editor offers `suggestions`."""
    return {"anyOf": [STRING, {"enum": list(suggestions)}], "title": "text"}


AUDIOGRAM_NAME = _suggest_strings(*(audiogram.name for audiogram in SEVERITY_AUDIOGRAMS))
ARRAY_NAME = _suggest_strings(*ARRAY_SHAPES, *ARRAY_PRESETS)
# The forms other than its own mapping that a model or union accepts, by its name.
SHORTHANDS: dict[str, list[Schema]] = {
    "Enhancer": [_suggest_strings(*BUILTIN_STAGE_NAMES, "mvdr+se", "wpe+mvdr+se")],
    "Measure": [_suggest_strings(*MEASURES, *PRESETS)],
    "ArrayConfig": [ARRAY_NAME],
    "DimensionConfig": [{"type": ["string", "number", "boolean", "null"]}],
    "ListenersConfig": [
        AUDIOGRAM_NAME,
        {"type": "array"},
        {
            "type": "object",
            "propertyNames": {"not": {"pattern": _create_pattern(*ListenersConfig.model_fields)}},
        },
    ],
    "RatingsConfig": [STRING, {"type": "array", "items": STRING}],
    "ResponsesConfig": [STRING],
    "TrackingConfig": [_suggest_strings("none")],
}
# The fields whose validators accept more than their annotations, by model and field.
FIELD_SCHEMAS: dict[tuple[str, str], Schema] = {
    ("ParsedStudyConfig", "time_limit"): {
        "anyOf": [{"type": "number", "minimum": 0}, STRING | {"pattern": r"^\s*[0-9.]"}],
        "title": "duration",
    },
    ("ArrayConfig", "preset"): _suggest_strings(*ARRAY_PRESETS),
    ("ArrayConfig", "shape"): ARRAY_NAME,
    ("ConditionConfig", "interferer"): _suggest_strings(*SOURCE_KEYWORDS["interferer"]),
    ("SceneConfig", "noise"): _suggest_strings(*SOURCE_KEYWORDS["noise"]),
    ("SceneConfig", "speech"): _suggest_strings(*SOURCE_KEYWORDS["speech"]),
    ("ListenersConfig", "audiograms"): {
        "anyOf": [AUDIOGRAM_NAME, {"type": ["array", "object"]}],
        "title": "text, mapping or list",
    },
}
INFERRED_FIELDS = {("ModelMeasureConfig", "takes")}  # Required by the model, but not in a file.
YAML_FILE = STRING | {
    "pattern": r"\.[yY][aA]?[mM][lL]$",
    "patternErrorMessage": "This text is neither a valid value nor the path of a YAML file.",
}


def list_union_members(union: Any) -> tuple[type[ConfigModel], ...]:
    """Return the models of an annotated union."""
    return get_args(get_args(union)[0])


def get_field_descriptions(model: type[ConfigModel]) -> dict[str, str]:
    """Return the description of each field, from `Attributes:` or else from its `Field`."""
    entries = get_entries(model, "attributes")
    return {
        name: require_description(
            entries.get(name) or field.description, f"{model.__name__}.{name}"
        )
        for name, field in model.model_fields.items()
    }


class _InputSchemaGenerator(GenerateJsonSchema):
    """Generates the schema of the values that the validators accept, rather than return.

    A `title` is the name of the type in the manual.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def bool_schema(self, schema: Any) -> Schema:
        words = _create_spelling_schema("true", "false", "yes", "no", "on", "off")
        return {"anyOf": [{"type": "boolean"}, words], "title": "`true` or `false`"}

    def tuple_schema(self, schema: Any) -> Schema:
        """Return the schema of a pair of bounds. Draft 7 has no `prefixItems`."""
        pair = super().tuple_schema(schema)
        pair["items"] = pair.pop("prefixItems")[0]
        return pair | {"title": "`[low, high]`"}

    def function_plain_schema(self, schema: Any) -> Schema:
        """Return a placeholder for a union. Pydantic rejects a `$ref` that it did not create."""
        validator = schema["function"]["function"]
        (name,) = (
            name
            for name, union in UNIONS.items()
            for metadata in get_args(union)
            if isinstance(metadata, PlainValidator) and metadata.func is validator
        )
        return {"union": name}

    def function_before_schema(self, schema: Any) -> Schema:
        result = super().function_before_schema(schema)
        if schema["function"]["function"] is CaseInsensitive.func and "enum" in result:
            names = [f"`{word}`" for word in result["enum"]]
            title = " or ".join([", ".join(names[:-1]), names[-1]])
            return {"anyOf": [result, _create_spelling_schema(*result["enum"])], "title": title}
        if result.get("type") == "array":  # The validator wraps a single item in a list.
            return {"anyOf": [result["items"], result]}
        return result

    def model_schema(self, schema: Any) -> Schema:
        model = schema["cls"]
        result = super().model_schema(schema)
        result["description"] = get_prose(model).partition("\n\n")[0]
        for name, description in get_field_descriptions(model).items():
            field_schema = FIELD_SCHEMAS.get((model.__name__, name), result["properties"][name])
            result["properties"][name] = {"description": description, "anyOf": [field_schema]}
        required = result.get("required", [])
        result["required"] = [
            key for key in required if (model.__name__, key) not in INFERRED_FIELDS
        ]
        return result


@cache
def generate_model_schemas() -> dict[str, Schema]:
    """Return the schema of each model's mapping by class name, with canonical keys only."""
    members = [model for union in UNIONS.values() for model in list_union_members(union)]
    _, schema = models_json_schema(
        [(model, "validation") for model in (ParsedStudyConfig, TrainingConfig, *members)],
        ref_template=REFERENCE_PREFIX + "{model}",
        schema_generator=_InputSchemaGenerator,
    )
    return _replace_union_placeholders(schema["$defs"])


def _replace_union_placeholders(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_replace_union_placeholders, schema))
    if not isinstance(schema, dict):
        return schema
    if "union" in schema:
        return create_reference(schema["union"])
    return {key: _replace_union_placeholders(value) for key, value in schema.items()}


def _build_mapping_schema(name: str, pointer: str) -> Schema:
    """Return the schema of a model's mapping, which is stored at the JSON pointer `pointer`.

    Each key may have another spelling, be empty if it is optional, or name a YAML file.
    """
    model_schema = generate_model_schemas()[name]
    properties = {}
    requirements = []
    for field_name, field_schema in model_schema["properties"].items():
        key = field_name.removesuffix("_")
        alternatives = [*field_schema["anyOf"], create_reference("YamlFile")]
        if field_name in model_schema["required"]:
            lacks_key = {"propertyNames": {"not": {"pattern": _create_pattern(key)}}}
            requirements.append({"anyOf": [{"required": [key]}, {"not": lacks_key}]})
        else:
            alternatives.append({"type": "null"})
        properties[key] = field_schema | {"anyOf": alternatives}
    return {
        "type": "object",
        "description": model_schema["description"],
        "properties": properties,
        "patternProperties": {
            _create_pattern(key): {"$ref": f"{pointer}/properties/{key}"} for key in properties
        },
        "additionalProperties": False,
    } | ({"allOf": requirements} if requirements else {})


def _build_definition(name: str) -> Schema:
    if name == "YamlFile":
        return YAML_FILE
    if name in UNIONS:
        members = list_union_members(UNIONS[name])
        alternatives = [create_reference(model.__name__) for model in members]
    elif "properties" in generate_model_schemas()[name]:
        alternatives = [_build_mapping_schema(name, f"{REFERENCE_PREFIX}{name}/anyOf/0")]
    else:
        return generate_model_schemas()[name]
    return {"anyOf": alternatives + SHORTHANDS.get(name, [])}


def build_study_schema() -> Schema:
    """Return the JSON Schema of study files."""
    root = _build_mapping_schema(ParsedStudyConfig.__name__, "#")
    for key in METADATA_KEYS:
        root["properties"][key] = {"description": "Written by optenh.", "doNotSuggest": True}
    definitions: dict[str, Schema] = {}
    reference_pattern = re.compile(rf"{REFERENCE_PREFIX}(\w+)")
    while names := set(reference_pattern.findall(str([root, definitions]))) - set(definitions):
        definitions |= {name: _build_definition(name) for name in sorted(names)}
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "optenh study"}
    return header | root | {"definitions": definitions}
