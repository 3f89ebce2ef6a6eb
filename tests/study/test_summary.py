"""The schema of `result.json`."""

import json

from optenh.study.summary import StudySummary
from tests.support import ROOT


def test_summary_reproduces_a_released_result_file():
    text = (ROOT / "tests/data/format-1/result.json").read_text()

    summary = StudySummary.model_validate(json.loads(text))

    content = summary.to_dict()
    assert content.pop("exported_trial") == content["enhancers"]["se"]["best_trial"]
    assert json.dumps(content, indent=2) + "\n" == text


def test_every_field_in_the_json_schema_has_a_description():
    schema = StudySummary.model_json_schema()

    undocumented_fields = [
        name
        for model in [schema, *schema["$defs"].values()]
        for name, field in model.get("properties", {}).items()
        if "description" not in field
    ]

    assert undocumented_fields == []
