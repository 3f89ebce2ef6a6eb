"""`optenh analyze`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import optenh
from optenh.cli.common import (
    JsonOption,
    OverwriteOption,
    WorkersOption,
    exit_on_interrupt,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from optenh.analysis.sensitivity import Sensitivity
    from optenh.search.objectives import OptimizationProblem


def analyze_study(
    run: Annotated[Path, typer.Argument(help="A study's directory.")],
    points: Annotated[
        int, typer.Option(metavar="N", help="The number of evenly spaced values in each range.")
    ] = 7,
    workers: WorkersOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Score the values on this Dask cluster.")
    ] = None,
    debug: Annotated[
        bool, typer.Option("--debug", help="Score the values in this process.")
    ] = False,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure how the scores change when each searched parameter is varied."""
    from optenh._internal.spare_processes import fork_spare_processes

    message = "Stopped. The scores so far are saved; repeat the command to resume."
    with exit_on_interrupt(message, debug=debug):
        # One process becomes the workers' fork server, and one runs MLflow's client.
        fork_spare_processes(2, ["optenh.analysis.runner"])
        sensitivity = optenh.analyze(
            run, workers, points=points, scheduler=scheduler, overwrite=overwrite, debug=debug
        )
    if as_json:
        print_json(sensitivity.model_dump(mode="json"))
        return

    from optenh.analysis.sensitivity import CURVES_FILE
    from optenh.study.directory import REPORT_FILE

    _print_sensitivity(sensitivity, optenh.load(run).study.problem)
    print(f"\nReport:  {run / REPORT_FILE}")
    print(f"Curves:  {run / CURVES_FILE}")


def _print_sensitivity(sensitivity: Sensitivity, problem: OptimizationProblem) -> None:
    from optenh.analysis.text import describe_columns, format_summary_table

    header, *rows = format_summary_table(sensitivity, problem)
    print()
    print_table(header, rows, first_numeric_column=1)
    print("", *describe_columns(sensitivity, problem), sep="\n")
    if sensitivity.warnings:
        print("", *(f"Warning: {warning}" for warning in sensitivity.warnings), sep="\n")
