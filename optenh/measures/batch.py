"""Parallel scoring of many files, with only a few of them in memory at a time."""

import operator
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from optenh._internal.worker_process import WorkerError, parallel_map, resolve_worker_count
from optenh.audio.file_index import FileIndex
from optenh.audio.io import AudioReader, collect_audio_files
from optenh.audio.transcript_files import find_transcript
from optenh.errors import InputError, SetupError
from optenh.hearing import Listener
from optenh.measures.aligned_pair import AlignedPair, Recording
from optenh.measures.base import DEFAULT_LISTENER, Measure, Metadata
from optenh.measures.config import FunctionMeasureConfig, MeasureConfig
from optenh.measures.pooling import WeightedScore
from optenh.measures.score_memo import ScoreMemo
from optenh.measures.transcripts import get_truth_source

type Row = dict[str, Any]  # Values by column name; see `list_columns`.

# Remaining work above which worker processes pay off. Starting them takes 1 to 2 s.
MIN_PARALLEL_WORK_S = 3.0


class FileTask(NamedTuple):
    """One file to score.

    Attributes:
        file: The audio file.
        reference: Its clean reference, or None.
        error_message: If not empty, the reason why the file cannot be scored.
        listener: The listener for measures that take one.
        transcript: The spoken words. If empty, they are looked up beside the two files.
    """

    file: Path
    reference: Path | None = None
    error_message: str = ""
    listener: Listener = DEFAULT_LISTENER
    transcript: str = ""


def read_metadata(*, file: Path | None, reference: Path | None, transcript: str) -> Metadata:
    """Return those arguments that are known. The default `transcript` is found beside the files."""
    transcript = transcript or find_transcript(file, reference)
    metadata = {"file": file, "reference": reference, "transcript": transcript}
    return {key: str(value) for key, value in metadata.items() if value}


def find_file_tasks(inputs: Sequence[Path], reference: Path | None) -> list[FileTask]:
    """Return a task for each audio file in `inputs`.

    Args:
        inputs: Audio files, and directories to search recursively.
        reference: One reference for all files, a directory in which `FileIndex` finds each
            file's reference, or None.
    """
    if len(inputs) == 1 and not inputs[0].exists():
        raise InputError(f"{inputs[0]} doesn't exist; check the path")
    signal_paths = collect_audio_files(inputs, excluded_directory=reference)
    if reference is not None and not reference.exists():
        raise InputError(f"the reference {reference} doesn't exist; check the path")
    if reference is None or not reference.is_dir():
        return [FileTask(path, reference) for path in signal_paths]
    # Inputs inside the reference directory are not their own references.
    excluded_paths = set() if reference in inputs else {path.absolute() for path in signal_paths}
    reference_names = [
        relative_path.as_posix()
        for path, relative_path in collect_audio_files([reference]).items()
        if path.absolute() not in excluded_paths
    ]
    index = FileIndex(reference_names, match_file_ids=True)
    return [
        _match_reference(path, relative_path, index, reference)
        for path, relative_path in signal_paths.items()
    ]


def find_highest_rate(tasks: Sequence[FileTask], sufficient_rate: int) -> int:
    """Return the highest sample rate in Hz at which any of `tasks` is scored.

    The search stops at the first rate of at least `sufficient_rate`, which is also the result if
    no file is readable.
    """
    highest_rate = 0
    for task in tasks:
        with suppress(InputError):
            pair_rate = min(_read_rate(path) for path in (task.file, task.reference) if path)
            highest_rate = max(highest_rate, pair_rate)
        if highest_rate >= sufficient_rate:
            break
    return highest_rate or sufficient_rate


def list_columns(tasks: Sequence[FileTask], configs: Sequence[MeasureConfig]) -> list[str]:
    """Return the column names of the table of scores."""
    measure_names = [config.name for config in configs]
    for config in configs:
        if config.measure.uses_transcript:
            measure_names += [f"{config.name}_words", f"{config.name}_truth"]
    if any(task.reference or task.error_message for task in tasks):
        return ["file", "reference", *measure_names, "delay_ms", "drift_ppm", "error"]
    return ["file", *measure_names, "error"]


def score_files(
    tasks: Sequence[FileTask],
    configs: Sequence[MeasureConfig],
    workers: int | None,
    align: bool = True,
) -> Iterator[Row]:
    """Yield the result of `score_file` for each task, in order.

    Args:
        tasks: The files to score.
        configs: The measures to compute.
        workers: Maximum number of processes, or None for one for each core.
        align: Whether to estimate and remove each signal's delay and clock drift.
    """
    score_task = partial(score_file, configs=configs, align=align)
    return map_tasks(score_task, tasks, configs, workers, _create_error_row)


def map_tasks[TaskT, ResultT](
    function: Callable[[TaskT], ResultT],
    tasks: Sequence[TaskT],
    configs: Sequence[MeasureConfig],
    workers: int | None,
    on_error: Callable[[TaskT, WorkerError], ResultT],
    *,
    isolate: bool = False,
    timeout_s: float | None = None,
) -> Iterator[ResultT]:
    """Yield `function(task)` for each task, in order.

    The work starts in this process, and moves to worker processes once the estimated remaining
    time exceeds `MIN_PARALLEL_WORK_S`.

    Args:
        function: A picklable function.
        tasks: Its picklable arguments.
        configs: The measures that `function` computes.
        workers: Maximum number of processes, or None for one for each core.
        on_error: Returns the substitute result for a task that fails in a worker process.
        isolate: Use worker processes from the first task, for code that may crash.
        timeout_s: With `isolate`, the time limit for one task, in seconds.
    """
    max_worker_count = resolve_worker_count(workers) if len(tasks) > 1 or workers is not None else 1
    if any(_has_function_object(config) for config in configs):
        max_worker_count = 1  # Other processes may be unable to import the function.
    elif isolate and tasks:
        worker_count = min(max_worker_count, len(tasks))
        yield from parallel_map(function, tasks, worker_count, on_error, timeout_s=timeout_s)
        return
    start_time = 0.0
    for index, task in enumerate(tasks):
        remaining_count = len(tasks) - index
        worker_count = min(max_worker_count, remaining_count)
        seconds_per_file = (time.monotonic() - start_time) / (index - 1) if index > 1 else 0
        if worker_count > 1 and seconds_per_file * remaining_count > MIN_PARALLEL_WORK_S:
            yield from parallel_map(function, tasks[index:], worker_count, on_error)
            return
        yield function(task)
        if index == 0:
            start_time = time.monotonic()  # The first file's time is dominated by imports.


def score_file(task: FileTask, configs: Sequence[MeasureConfig], align: bool) -> Row:
    """Return one file's row. Undefined scores are omitted, and `error` gives the reasons.

    Raises:
        SetupError: A measure cannot run at all, so that every file would fail.
    """
    if task.error_message:
        return _create_error_row(task, task.error_message)
    try:
        reference = Recording.from_file(task.reference, "the reference") if task.reference else None
        signal = Recording.from_file(task.file, "the signal")
        pair = AlignedPair.from_recordings(signal, reference, align)
    except InputError as error:
        return _create_error_row(task, error)
    metadata = read_metadata(file=task.file, reference=task.reference, transcript=task.transcript)
    compute_score = partial(pair.compute_score, listener=task.listener, metadata=metadata)
    row = _create_row(task) | compute_scores(compute_score, configs)
    for config in configs:
        if config.name in row and config.measure.uses_transcript:
            row[f"{config.name}_truth"] = get_truth_source(metadata)
        if isinstance(score := row.get(config.name), WeightedScore):
            row[f"{config.name}_words"] = score.weight
    return row | {"delay_ms": pair.delay_ms, "drift_ppm": pair.drift_ppm}


def compute_scores(
    compute_score: Callable[[Measure], float], configs: Sequence[MeasureConfig]
) -> Row:
    """Return one signal's defined scores by name, and as `error` the reasons for the others.

    Raises:
        SetupError: A measure cannot run at all.
    """
    row: Row = {}
    error_messages = []
    memo = ScoreMemo(compute_score)
    for config in configs:
        try:
            row[config.name] = memo.get_score(config.measure)
        except SetupError:
            raise
        except InputError as error:
            if str(error) not in error_messages:
                error_messages.append(str(error))
    return row | {"error": "; ".join(error_messages) or None}


def _match_reference(
    path: Path, relative_path: Path, index: FileIndex, reference_directory: Path
) -> FileTask:
    """Return the task that pairs `path` with its reference in `index`, or gives the reason.

    Args:
        path: The file to score.
        relative_path: Its path relative to the input in which it was found.
        index: The references, relative to `reference_directory`.
        reference_directory: The directory of references.
    """
    parts = _split_absolute_path(path)
    root_length = len(parts) - len(relative_path.parts)
    if path.stem.isdigit():
        # A number identifies a file only with its directory, even if that is the input itself.
        # The root is then the counterpart of `reference_directory`: `out` beside `ref`.
        reference_parts = _split_absolute_path(reference_directory)
        is_shared = map(operator.eq, parts, reference_parts, strict=False)
        shared_length = len(list(takewhile(bool, is_shared)))
        root_length = min(root_length, shared_length + 1)
    name = "/".join(parts[root_length:])
    root = "/".join(parts[:root_length])
    if reference_name := index.find_match(name, root):
        return FileTask(path, reference_directory / reference_name)
    match [reference_directory / candidate for candidate in index.list_candidates(name, root)]:
        case [first, second, *_]:
            message = f"both {first} and {second} could be its reference"
        case [candidate]:
            message = (
                f"{candidate} has the same name, but its directory differs; if it is the "
                f"reference, set the reference directory to {candidate.parent}"
            )
        case _:
            message = f"{reference_directory} has no reference named {path.stem}"
    return FileTask(path, error_message=message)


def _split_absolute_path(path: Path) -> tuple[str, ...]:
    """Return the components of the absolute `path`. Symbolic links keep their own names."""
    return Path(os.path.normpath(path.absolute())).parts


def _read_rate(path: Path) -> int:
    with AudioReader(path) as reader:
        return reader.fs


def _has_function_object(config: MeasureConfig) -> bool:
    return isinstance(config, FunctionMeasureConfig) and callable(config.function)


def _create_row(task: FileTask) -> Row:
    return {"file": str(task.file), "reference": str(task.reference) if task.reference else None}


def _create_error_row(task: FileTask, error: Exception | str) -> Row:
    return _create_row(task) | {"error": str(error)}
