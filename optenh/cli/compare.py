"""`optenh compare`"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import optenh
from optenh.cli.common import (
    GATE_FAILED_EXIT_STATUS,
    AlignOption,
    AudiogramOption,
    FullScaleOption,
    JsonOption,
    LevelOption,
    MeasuresOption,
    OverwriteOption,
    WorkersOption,
    exit_on_interrupt,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from optenh.comparison.result import Comparison, EstimateTable

ESTIMATE_COLUMNS = ("system", "mean", "gain", "95 % interval")
MAX_PRINTED_CONDITION_COUNT = 20
MAX_PRINTED_ERROR_COUNT = 10
PRINTED_WORST_COUNT = 3


def compare_systems(
    systems: Annotated[
        list[str],
        typer.Argument(
            metavar="SYSTEM...",
            help="A study's directory, a best.yaml, a directory of processed audio, unprocessed, "
            "defaults or former-defaults. The first is the baseline.",
        ),
    ],
    on: Annotated[
        Path | None,
        typer.Option(
            metavar="STUDY_OR_CSV",
            help="The audio: a study's test scenes, a table of recordings, or a directory of "
            "unprocessed recordings.",
        ),
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option("--ref", metavar="DIR", help="The clean speech, with the same file names."),
    ] = None,
    measures: MeasuresOption = None,
    fail_if_worse: Annotated[
        bool,
        typer.Option(
            "--fail-if-worse",
            help="Exit with status 3 if a system lacks a score, is clearly worse than the baseline "
            "in any measure, or loses more than a measure's margin.",
        ),
    ] = False,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The directory for the report and MLflow.")
    ] = Path("runs"),
    audiogram: AudiogramOption = None,
    level: LevelOption = None,
    full_scale: FullScaleOption = None,
    align: AlignOption = True,
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="The time limit for one output of your own enhancer."),
    ] = 300,
    workers: WorkersOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Score several systems on the same audio, and compare each with the first."""
    from optenh._internal.spare_processes import fork_spare_processes

    with (
        exit_on_interrupt("Stopped. Repeat the command to continue from the cached scores."),
        redirect_stdout(sys.stderr),  # The user's measures may print.
    ):
        fork_spare_processes(1, ["optenh.comparison.runner"])  # For MLflow's client.
        comparison = optenh.compare(
            systems,
            on=on,
            reference=reference,
            measures=measures or None,
            audiogram=audiogram,
            level=level,
            full_scale=full_scale,
            align=align,
            timeout=timeout,
            out=out,
            overwrite=overwrite,
            workers=workers,
        )
    if as_json:
        print_json(comparison.summary)
    else:
        _print_comparison(comparison)
    sys.stdout.flush()
    _print_warnings(comparison)
    if fail_if_worse and not comparison.passed:
        print(
            "The check of --fail-if-worse failed:",
            *comparison.regressions,
            sep="\n  ",
            file=sys.stderr,
        )
        raise typer.Exit(GATE_FAILED_EXIT_STATUS)
    if fail_if_worse:
        print("The check of --fail-if-worse passed.", file=sys.stderr)


def _print_comparison(comparison: Comparison) -> None:
    from optenh.comparison import text

    print(f"{len(comparison.systems)} systems on {comparison.description}\n")
    _print_estimates(comparison, comparison.estimates)
    print(f"\n{text.describe_gains(comparison)}")
    if comparison.failures:
        print(text.describe_failure_rule(comparison))
        errors = [f"{each.system}, {each.file}: {each.error}" for each in comparison.failures]
        _print_errors("Missing scores:", errors)
    if comparison.common_estimates:
        print(f"\nOn the {comparison.common_file_count} files that all systems have scores for:")
        _print_estimates(comparison, comparison.common_estimates)
    if comparison.exclusions:
        errors = [f"{each.file}: {each.error}" for each in comparison.exclusions]
        _print_errors("Excluded, since no system could be scored on them:", errors)
    if comparison.condition_estimates:
        _print_conditions(comparison)
    _print_worst_files(comparison)
    print("", *(text.describe_candidate(comparison, n) for n in comparison.candidates), sep="\n")
    print(f"Report: {comparison.report_path}")


def _format_estimates(comparison: Comparison, table: EstimateTable, name: str) -> list[list[str]]:
    """Return the cells of `ESTIMATE_COLUMNS` for each system, in the measure `name`."""
    from optenh.comparison.text import format_interval

    measure = comparison.measures[name]
    rows = []
    for system, estimates in table.items():
        estimate = estimates[name]
        gain_cells = [measure.format_score(estimate.gain, "+"), format_interval(estimate, measure)]
        if system == comparison.baseline:
            gain_cells = ["", ""]
        rows.append([system, measure.format_score(estimate.mean), *gain_cells])
    return rows


def _print_estimates(comparison: Comparison, table: EstimateTable) -> None:
    rows = [
        [name, *cells]
        for name in comparison.measures
        for cells in _format_estimates(comparison, table, name)
    ]
    print_table(["measure", *ESTIMATE_COLUMNS], rows, first_numeric_column=2)


def _print_conditions(comparison: Comparison) -> None:
    name = next(iter(comparison.measures))
    tables = list(comparison.condition_estimates.items())[:MAX_PRINTED_CONDITION_COUNT]
    rows = [
        [condition, *cells]
        for condition, table in tables
        for cells in _format_estimates(comparison, table, name)
    ]
    print(f"\n{name} by condition:")
    print_table(["condition", *ESTIMATE_COLUMNS], rows, first_numeric_column=2)
    if omitted_count := len(comparison.condition_estimates) - len(tables):
        print(f"The report has {omitted_count} more conditions.")


def _print_worst_files(comparison: Comparison) -> None:
    name, measure = next(iter(comparison.measures.items()))
    rows = [
        [
            system,
            worst.file,
            *map(measure.format_score, (worst.baseline_score, worst.score)),
            measure.format_score(worst.gain, "+"),
        ]
        for system in comparison.candidates
        for worst in comparison.find_worst_items(system, name)[:PRINTED_WORST_COUNT]
    ]
    if rows:
        print(f"\nFiles with the smallest gain in {name}:")
        print_table(["system", "file", "baseline", "score", "gain"], rows, first_numeric_column=2)


def _print_errors(title: str, errors: Sequence[str]) -> None:
    print(f"\n{title}", *errors[:MAX_PRINTED_ERROR_COUNT], sep="\n  ")
    if len(errors) > MAX_PRINTED_ERROR_COUNT:
        print(f"  and {len(errors) - MAX_PRINTED_ERROR_COUNT} more, which are listed in scores.csv")


def _print_warnings(comparison: Comparison) -> None:
    from optenh.comparison.items import format_count

    warnings = list(comparison.warnings)
    if comparison.failures:
        first = comparison.failures[0]
        warnings.append(
            f"Scores are missing for {format_count(len(comparison.failures), 'output')}. The first "
            f"is {first.file} of {first.system}."
        )
    if comparison.exclusions:
        first_name = comparison.exclusions[0].file
        count_text = format_count(len(comparison.exclusions), "file")
        warnings.append(f"The comparison excludes {count_text}. The first is {first_name}.")
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
