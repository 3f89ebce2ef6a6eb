"""`optenh run`"""

import shlex
import shutil
import sys
import textwrap
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import optenh
from optenh.cli.common import (
    GATE_FAILED_EXIT_STATUS,
    JsonOption,
    OverridesOption,
    WorkersOption,
    exit_on_interrupt,
    print_json,
    print_table,
)

if TYPE_CHECKING:
    from optenh.measures import Measure
    from optenh.results.result import Result
    from optenh.study.summary import MeasureComparison, StudySummary

MAX_TEXT_WIDTH_CHARACTERS = 88
RECOMMENDATION_BY_VERDICT = {
    "tuned": "Use the tuned parameters of {}.",
    "defaults": "Keep the default parameters of {}.",
    "unprocessed": "Do not apply {} to audio like this.",
}


class RequiredVerdict(StrEnum):
    """The values of `--require`."""

    TUNED = "tuned"


def run_study(
    study_path: Annotated[
        Path, typer.Argument(metavar="STUDY", help="A study file, or a study directory to resume.")
    ],
    output_directory: Annotated[
        Path,
        typer.Option(
            "--out", metavar="DIR", help="The directory in which the study gets a subdirectory."
        ),
    ] = Path("runs"),
    workers: WorkersOption = None,
    overrides: OverridesOption = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Run the trials on the Dask cluster with this scheduler."
        ),
    ] = None,
    time_limit: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Start no trial after this time, such as 10m. With 0, the verdict comes from the "
            "trials so far.",
        ),
    ] = None,
    required_verdict: Annotated[
        RequiredVerdict | None,
        typer.Option(
            "--require",
            case_sensitive=False,
            help="Exit with status 3 unless the study has this verdict.",
        ),
    ] = None,
    debug: Annotated[
        bool,
        typer.Option(
            "--debug", help="Run the trials in this process, so that breakpoints and pdb work."
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Tune an enhancer, and test the best parameters on held-out scenes.

    Repeat the command to resume an interrupted study, or to extend one after raising `trials`.
    """
    print(f"Starting {study_path}", file=sys.stderr, flush=True)  # The imports take seconds.
    message = "Stopped. The finished trials are saved; repeat the command to resume."
    with exit_on_interrupt(message, debug=debug):
        from optenh._internal.spare_processes import fork_spare_processes

        # One process becomes the workers' fork server, and one runs MLflow's client.
        fork_spare_processes(2, ["optenh.study.runner", "optenh.search.optimizer"])
        try:
            result = optenh.run(
                study_path,
                output_directory,
                workers,
                overrides=overrides or (),
                scheduler=scheduler,
                debug=debug,
                time_limit=time_limit,
            )
        except OSError as error:
            raise OSError(
                f"{error}. The finished trials are saved; fix the cause and repeat the command"
            ) from None
    if as_json:
        print_json(result.summary)
    else:
        _print_result(result)
    if required_verdict and result.verdict != required_verdict:
        print(
            f"The verdict is {result.verdict}, but --require is {required_verdict}.",
            file=sys.stderr,
        )
        raise typer.Exit(GATE_FAILED_EXIT_STATUS)


def _print_result(result: Result) -> None:
    recommendation = RECOMMENDATION_BY_VERDICT[result.verdict].format(result.enhancer)
    _print_paragraph(f"Verdict: {result.verdict}. {recommendation}")
    _print_paragraph(result.reason)
    _print_held_out_table(result)
    for note in _list_notes(result.study_summary):
        _print_paragraph(note)
    _print_next_steps(result)


def _print_paragraph(text: str) -> None:
    """Print a blank line and `text`. It is wrapped only on a terminal, so logs can be searched."""
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, MAX_TEXT_WIDTH_CHARACTERS)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    print(f"\n{text}")


def _print_held_out_table(result: Result) -> None:
    study = result.study
    roles = {config.name: "guard" for config in study.guards}
    roles |= {config.name: "objective" for config in study.objective}
    best_label = "tuned" if result.verdict == "tuned" else "best trial"
    header = ["measure", "role", "unprocessed", "defaults", best_label, "gain", "95 % interval"]
    for enhancer_name, enhancer_summary in result.study_summary.enhancers.items():
        rows = [
            [
                study.measures[name].label,
                roles.get(name, "reported"),
                *_format_comparison(study.measures[name], comparison),
            ]
            for name, comparison in enhancer_summary.held_out.items()
        ]
        _print_paragraph(f"Mean scores of {enhancer_name} on the held-out scenes:")
        print_table(header, rows, first_numeric_column=2)


def _format_comparison(measure: Measure, comparison: MeasureComparison) -> list[str]:
    from optenh.stats.intervals import CONFIDENCE

    means = [comparison.unprocessed, comparison.defaults, comparison.tuned]
    gain = measure.format_score(comparison.gain, "+")
    low = measure.format_score(comparison.gain_low, "+")
    high = measure.format_score(comparison.gain_high, "+")
    interval = f"{low} to {high}"
    if comparison.confidence != CONFIDENCE:
        interval = f"({comparison.confidence_text}) {interval}"
    return [*map(measure.format_score, means), gain, interval]


def _list_notes(summary: StudySummary) -> list[str]:
    """Return the paragraphs that follow the table, without any that the reason contains."""
    from optenh.study.verdict import format_population

    notes = list(dict.fromkeys(map(format_population, summary.held_out.values())))
    check = summary.independent_check
    if check and check.reason not in summary.warnings:
        notes.append(check.reason)
    notes += [f"Warning: {warning}" for warning in summary.warnings]
    if summary.simulated_for:
        notes.append(
            "The recordings have no references, so these measures were scored on simulated "
            f"scenes: {', '.join(summary.simulated_for)}."
        )
    if summary.per_condition:
        status = "exported" if summary.per_condition.beats_shared else "not exported"
        notes.append(f"Parameters for each condition are {status}. {summary.per_condition.reason}")
    if summary.ratings:
        validation = summary.ratings[0]
        suitabilities = ", ".join(
            f"{name} is {statistics['standing']}"
            for name, statistics in validation["measures"].items()
        )
        test_label = f"{validation['test']} ({validation['scale']})"
        notes.append(f"Compared with the listeners' ratings in {test_label}: {suitabilities}.")
    return [note for note in notes if note.removeprefix("Warning: ") not in summary.reason]


def _print_next_steps(result: Result) -> None:
    from optenh.study.config_files import get_tuned_config_paths
    from optenh.study.directory import PRESET_FILE, REPORT_FILE
    from optenh.tracking.uri import DATABASE_NAME

    study_directory = result.folder
    if study_directory.is_relative_to(Path.cwd()):
        study_directory = study_directory.relative_to(Path.cwd())
    quoted_directory = shlex.quote(str(study_directory))
    print(f"\nReport:        {study_directory / REPORT_FILE}")
    print(f"Parameters:    {study_directory / PRESET_FILE}")
    for path in get_tuned_config_paths(study_directory, result.preset.enhancer).values():
        is_tuned = result.study_summary.exported_trial != 0
        print(f"Tuned copy:    {path}" if is_tuned else f"Untuned copy:  {path}")
    print(f"To apply:      optenh enhance {quoted_directory} INPUT -o OUTPUT")
    print(f"To analyze:    optenh analyze {quoted_directory}")
    if (study_directory.parent / DATABASE_NAME).exists():
        print(f"To see trials: optenh ui {quoted_directory}")
