"""Running a planned comparison, and recording it in files and in MLflow."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from optenh._internal.filesystem import write_csv, write_text
from optenh._internal.outputs import OutputPlan, Purpose
from optenh.comparison.arguments import get_directory_name
from optenh.comparison.examples import Example, render_examples
from optenh.comparison.plan import ComparisonPlan
from optenh.comparison.result import Comparison
from optenh.comparison.scoring import score_outputs
from optenh.comparison.tracking import create_comparison_run
from optenh.errors import InputError
from optenh.tracking.client import open_tracker

REPORT_FILE = "report.html"
TABLE_FILE = "table.csv"
SCORES_FILE = "scores.csv"
SUMMARY_FILE = "result.json"


def run_comparison(plan: ComparisonPlan, workers: int | None, quiet: bool) -> Comparison:
    """Score all outputs, and compare each system with the first.

    Raises:
        InputError: No output has any score.
    """
    comparison = Comparison(plan, score_outputs(plan, workers, quiet))
    if comparison.scores[list(comparison.measures)].isna().all(axis=None):
        first_row = comparison.scores.iloc[0]
        raise InputError(f"no file can be scored; for {first_row.file}: {first_row.error}")
    return comparison


def run_and_record_comparison(
    plan: ComparisonPlan,
    output_directory: Path,
    write_report: Callable[[Comparison, Sequence[Example], Path], None],
    *,
    inputs: Iterable[Path],
    overwrite: bool,
    workers: int | None,
    quiet: bool,
) -> Comparison:
    """Call `run_comparison`, write its files into a subdirectory, and log them to MLflow.

    Args:
        plan: What to score.
        output_directory: The parent of the comparison's directory, and the default MLflow location.
        write_report: Writes the HTML page to the path that it is given.
        inputs: Files that no output may replace.
        overwrite: Whether to replace files that the user wrote or edited.
        workers: The maximum number of worker processes, or None for one for each core.
        quiet: Whether to hide the progress bar.
    """
    directory = output_directory / get_directory_name(plan.systems)
    paths = [directory / name for name in (REPORT_FILE, TABLE_FILE, SCORES_FILE, SUMMARY_FILE)]
    output_plan = OutputPlan(Purpose.COMPARISON, paths, inputs=inputs, overwrite=overwrite)
    with open_tracker(output_directory) as tracker:  # MLflow starts while the measures run.
        comparison = run_comparison(plan, workers, quiet)
        with output_plan.stage_directory(directory) as staging_directory:
            tracker.select_experiment(experiment_name=directory.name, owner_id=directory.name)
            examples = render_examples(plan, comparison, workers)
            write_report(comparison, examples, staging_directory / REPORT_FILE)
            _write_data_files(comparison, staging_directory)
        comparison.report_path = directory / REPORT_FILE
        tracker.log_run(create_comparison_run(comparison), paths)
    return comparison


def _write_data_files(comparison: Comparison, directory: Path) -> None:
    tables = {TABLE_FILE: comparison.table.reset_index(), SCORES_FILE: comparison.scores}
    for name, table in tables.items():
        columns = list(table)
        rows = (dict(zip(columns, row, strict=True)) for row in table.itertuples(index=False))
        write_csv(directory / name, columns, rows)
    write_text(directory / SUMMARY_FILE, json.dumps(comparison.summary, indent=2) + "\n")
