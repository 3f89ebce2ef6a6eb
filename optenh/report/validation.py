"""The output files of a validation: `report.html`, `table.csv`, `scores.csv` and `result.json`."""

import json
from pathlib import Path

import pandas

from optenh import plots
from optenh._internal.filesystem import create_output_directory, write_csv, write_text
from optenh.report.html import write_page
from optenh.validation.recommendation import MIN_PEARSON, Suitability
from optenh.validation.result import Validation

MAX_PLOTTED_ANALYSES = 8
MAX_CONDITION_COUNT = 60  # In the page. `result.json` has all conditions.


def write_validation_report(
    validation: Validation, output_directory: Path, name: str
) -> list[Path]:
    """Write the output files, and return their paths with `report.html` first.

    Args:
        validation: The results.
        output_directory: It is created if necessary.
        name: The title of the report.
    """
    report_path = output_directory / "report.html"
    table_path = output_directory / "table.csv"
    scores_path = output_directory / "scores.csv"
    summary_path = output_directory / "result.json"
    create_output_directory(output_directory)
    write_page(
        report_path,
        "validation.html",
        name=name,
        validation=validation,
        summary=validation.summary,
        plots=plots,
        max_plotted_analyses=MAX_PLOTTED_ANALYSES,
        max_condition_count=MAX_CONDITION_COUNT,
        min_pearson=MIN_PEARSON,
        Suitability=Suitability,
    )
    metrics = pandas.concat(validation.tables, names=["test", "scale"]).reset_index()
    _write_table(table_path, metrics)
    _write_table(scores_path, validation.scores)
    write_text(summary_path, json.dumps(validation.summary, indent=2) + "\n")
    return [report_path, table_path, scores_path, summary_path]


def _write_table(path: Path, table: pandas.DataFrame) -> None:
    write_csv(path, list(table), table.to_dict("records"))
