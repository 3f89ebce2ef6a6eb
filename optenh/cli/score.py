"""`optenh score`"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optenh.cli.common import (
    AlignOption,
    AudiogramOption,
    FullScaleOption,
    JsonOption,
    LevelOption,
    MeasuresOption,
    OverwriteOption,
    WorkersOption,
    print_json,
    print_table,
)
from optenh.errors import InputError

if TYPE_CHECKING:
    from optenh._internal.outputs import OutputPlan
    from optenh.measures import MeasureConfig
    from optenh.measures.batch import FileTask

type Row = dict[str, Any]
type ScoreLists = Mapping[str, Sequence[float]]  # The defined scores, by measure name.

MIN_FILES_FOR_PROGRESS_BAR = 10


def score_files(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Audio files or directories.")
    ],
    reference: Annotated[
        Path | None,
        typer.Option(
            "--ref", help="The clean speech: one file, or a directory with the same file names."
        ),
    ] = None,
    measures: MeasuresOption = None,
    audiogram: AudiogramOption = None,
    level: LevelOption = None,
    full_scale: FullScaleOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="CSV", help="Write the table here.")
    ] = None,
    overwrite: OverwriteOption = False,
    align: AlignOption = True,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score files: by default with PESQ and STOI, or without --ref with SRMR."""
    from optenh._internal.progress import progress_bar
    from optenh.audio.io import copy_if_pipe
    from optenh.hearing import Listener
    from optenh.measures import batch
    from optenh.measures.api import plan_file_scoring

    inputs = [copy_if_pipe(path) for path in inputs]
    reference = copy_if_pipe(reference) if reference else None
    listener = Listener.from_options(audiogram=audiogram, level=level, full_scale=full_scale)
    tasks, configs = plan_file_scoring(inputs, reference, measures or None, listener)
    if output:
        plan = _plan_table(output, tasks, configs, [measures, audiogram], overwrite)
    columns = batch.list_columns(tasks, configs)
    error_messages: list[str] = []
    scores: dict[str, list[float]] = {config.name: [] for config in configs}

    def iterate_rows() -> Iterator[Row]:
        is_quiet = len(tasks) < MIN_FILES_FOR_PROGRESS_BAR
        with progress_bar("scoring", len(tasks), quiet=is_quiet) as bar:
            for row in batch.score_files(tasks, configs, workers, align):
                if row["error"]:
                    error_messages.append(f"{row['file']}: {row['error']}")
                for name in scores.keys() & row.keys():
                    scores[name].append(row[name])
                yield {column: row.get(column) for column in columns}
                bar.advance()

    if as_json:
        rows = list(iterate_rows())
        if output:
            _write_table(plan, output, columns, rows)
        print_json(rows)
    elif output:
        _write_table(plan, output, columns, iterate_rows())
        print(f"Wrote {output}")
        _print_means(scores, configs, len(tasks))
    else:
        _print_scores(list(iterate_rows()), configs, has_reference=reference is not None)
        _print_means(scores, configs, len(tasks))

    if error_messages and len(tasks) == 1:
        raise InputError(error_messages[0])
    if error_messages:
        raise InputError(
            f"{len(error_messages)} of {len(tasks)} files lack scores; "
            f"the first is {error_messages[0]}"
        )


def _plan_table(
    path: Path,
    tasks: Sequence[FileTask],
    configs: Sequence[MeasureConfig],
    options: object,
    overwrite: bool,
) -> OutputPlan:
    """Apply the output policy to the table at `path`. `options` are those that may name files."""
    from optenh._internal.input_files import iterate_input_files
    from optenh._internal.outputs import OutputPlan, Purpose
    from optenh.audio.io import AUDIO_SUFFIXES

    if path.is_dir() or path.suffix.lower() in AUDIO_SUFFIXES:
        raise InputError(
            f"--output: {path} is a directory or an audio file; expected a name such as scores.csv"
        )
    inputs = chain(
        (file for task in tasks for file in (task.file, task.reference) if file),
        (file for config in configs for file in config.measure.files()),
        iterate_input_files(options),
    )
    return OutputPlan(Purpose.SCORES, [path], inputs=inputs, overwrite=overwrite)


def _write_table(plan: OutputPlan, path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    from optenh._internal.filesystem import write_csv

    with plan.stage_file(path) as staged_path:
        write_csv(staged_path, columns, rows)


def _print_scores(
    rows: Sequence[Row], configs: Sequence[MeasureConfig], has_reference: bool
) -> None:
    alignment_formats = {"delay_ms": ".2f"} if has_reference else {}
    if any(row.get("drift_ppm") for row in rows):
        alignment_formats["drift_ppm"] = ".1f"
    header = ["file", *(config.name for config in configs), *alignment_formats]
    lines = []
    for row in rows:
        cells = [row["file"]]
        cells += [config.measure.format_score(row[config.name]) for config in configs]
        for column, format_spec in alignment_formats.items():
            cells.append("–" if row[column] is None else format(row[column], format_spec))
        lines.append(cells)
    print_table(header, lines, first_numeric_column=1, notes=[row["error"] or "" for row in rows])


def _print_means(scores: ScoreLists, configs: Sequence[MeasureConfig], file_count: int) -> None:
    """Print each measure's mean over the files that have its score, unless there is one file."""
    from optenh.measures.pooling import compute_pooled_mean

    if file_count == 1:
        return
    rows = []
    for config in configs:
        values = scores[config.name]
        mean = config.measure.format_score(compute_pooled_mean(values) if values else None)
        count = str(file_count) if len(values) == file_count else f"{len(values)} of {file_count}"
        rows.append([config.name, mean, count])
    print()
    print_table(["measure", "mean", "files"], rows, first_numeric_column=1)
