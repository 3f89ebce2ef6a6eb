"""`optenh validate`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import optenh
from optenh.cli.common import (
    AlignOption,
    FullScaleOption,
    JsonOption,
    MeasuresOption,
    OverwriteOption,
    WorkersOption,
    print_json,
    print_table,
)
from optenh.errors import InputError

# The printed metrics and their column headers.
METRIC_HEADERS = {
    "pearson": "pearson",
    "pearson_low": "low",
    "pearson_high": "high",
    "spearman": "spearman",
    "new_systems_pearson": "new systems",
    "hit_rate": "hits",
    "regret": "regret",
    "pair_agreement": "pairs",
}


def validate_measures(
    ratings: Annotated[
        list[Path],
        typer.Argument(metavar="RATINGS...", help="CSV files, workbooks, or Clarity's JSON."),
    ],
    measures: MeasuresOption = None,
    scale: Annotated[str | None, typer.Option(metavar="NAME", help="Use only this scale.")] = None,
    test: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only this listening test.")
    ] = None,
    fit: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="Fit a composite and save it here.")
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The directory for the report and MLflow.")
    ] = Path("runs"),
    overwrite: OverwriteOption = False,
    scores: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Read the scores from this table.")
    ] = None,
    lower: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADING", help="A score column for which lower is better."),
    ] = None,
    audio: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The directory of the rated files.")
    ] = None,
    references: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The directory of the references.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="YAML", help="The webMUSHRA configuration.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet with the ratings.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="ROLE=HEADING", help="Assign a role to a column."),
    ] = None,
    wide: Annotated[
        str | None,
        typer.Option(metavar="listeners|systems", help="What the rating columns represent."),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="SYSTEM", help="Exclude this system.")
    ] = None,
    keep_references: Annotated[
        bool, typer.Option("--keep-references", help="Keep hidden references and anchors.")
    ] = False,
    screen: Annotated[bool, typer.Option(help="Apply MUSHRA post-screening to listeners.")] = True,
    align: AlignOption = True,
    mapping: Annotated[
        str | None,
        typer.Option(
            metavar="cubic|logistic", help="Default: logistic for intelligibility, otherwise cubic."
        ),
    ] = None,
    audiogram: Annotated[
        str | None,
        typer.Option(
            metavar="A", help="One audiogram for all listeners, or a file with one for each."
        ),
    ] = None,
    full_scale: FullScaleOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find out which measure agrees with listeners' ratings, and so makes a good objective."""
    from optenh.report.validation_files import get_validation_directory

    column_names_by_role = _parse_column_options(columns or [])
    validation = optenh.validate(
        ratings,
        measures or None,
        scale,
        fit=fit,
        out=output_directory,
        overwrite=overwrite,
        workers=workers,
        test=test,
        scores=scores,
        lower=lower,
        audio=audio,
        references=references,
        config=config,
        sheet=sheet,
        columns=column_names_by_role,
        wide=wide,
        exclude=exclude,
        keep_references=keep_references,
        screen=screen,
        align=align,
        mapping=mapping,
        audiogram=audiogram,
        full_scale=full_scale,
    )
    if as_json:
        print_json(validation.summary)
        return
    for result in validation.summary["results"]:
        _print_result(result)
    for verdict in validation.summary["listener_verdicts"]:
        _print_listener_verdict(verdict)
    if errors := validation.scoring_errors:
        file, message = next(iter(errors.items()))
        print(f"{len(errors)} files lack a score; the first is {file}: {message}\n")
    if validation.fit:
        print(f"{validation.fit.recommendation}\nComposite:  {fit}")
    print(f"Report:     {get_validation_directory(output_directory, ratings) / 'report.html'}")


def _parse_column_options(options: list[str]) -> dict[str, str]:
    column_names_by_role = {}
    for option in options:
        role, separator, column_name = option.partition("=")
        if not separator:
            raise InputError(f"--column {option}: expected ROLE=HEADING, such as rating=MOS")
        column_names_by_role[role] = column_name
    return column_names_by_role


def _print_result(result: dict[str, Any]) -> None:
    """Print one entry of `Validation.summary["results"]`."""
    counts = f"{result['files']} files"
    if result["listeners"] > 1:
        counts += f", {result['listeners']} listeners"
    print(f"{result['test']}: {result['scale']} ({counts})\n")
    rows = [
        [name, metrics["standing"], *_format_metrics(metrics)]
        for name, metrics in result["measures"].items()
    ]
    if result["groups"]:
        rows.append(["random pick", "", *_format_metrics(result["random"])])
    print_table(["measure", "standing", *METRIC_HEADERS.values()], rows, first_numeric_column=2)
    print("", *result["notes"], result["recommendation"], "", sep="\n")


def _print_listener_verdict(verdict: dict[str, Any]) -> None:
    """Print one entry of `Validation.summary["listener_verdicts"]`."""
    print(f"{verdict['test']}: {verdict['scale']}, as listeners rated each system\n")
    rows = [[system, f"{rating:.1f}"] for system, rating in verdict["mean_ratings"].items()]
    print_table(["system", "mean rating"], rows, first_numeric_column=1)
    print("", verdict["conclusion"], "", sep="\n")


def _format_metrics(metrics: dict[str, Any]) -> list[str]:
    """Return the table cells: blank for an inapplicable metric, a dash for an undefined one."""
    cells = []
    for name in METRIC_HEADERS:
        if name not in metrics:
            cells.append("")
        elif metrics[name] is None:
            cells.append("–")
        else:
            cells.append(f"{metrics[name]:.2f}")
    return cells
