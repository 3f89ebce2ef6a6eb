"""The phases of a study: sample scenes, tune, evaluate on the test scenes, export."""

import logging
import math
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optenh._internal.compile_notice import announce_compilation
from optenh._internal.worker_process import WorkerError, resolve_worker_count
from optenh.errors import InputError, StudyError
from optenh.evaluation.executor import InProcessExecutor, LocalExecutor, SceneExecutor
from optenh.evaluation.tasks import FeatureTask
from optenh.measures.transcripts import check_transcripts
from optenh.scenes.dataset import SceneSplits, sample_scene_splits
from optenh.study.config import StudyConfig, parse_duration
from optenh.study.directory import WORKER_ERROR_LOG
from optenh.study.examples import render_example_audio, write_examples
from optenh.study.export import export_results
from optenh.study.held_out import evaluate_held_out
from optenh.study.independent_check import add_independent_check, run_independent_check
from optenh.study.outcome import StudyOutcome, summarize_outcome
from optenh.study.repeatability import check_enhancer_repeatable, find_score_change
from optenh.study.resume import (
    StudyDirectory,
    check_scene_model,
    format_restart_remedy,
    open_study_directory,
    save_study_config,
)
from optenh.study.summary import StudySummary, read_stored_summary
from optenh.study.tracking import StudyTracker
from optenh.study.tuning import SearchRunner
from optenh.tracking.client import open_tracker

# The keys of each validation result that `result.json` includes.
RATINGS_KEYS = ("test", "scale", "files", "notes", "measures", "random")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a study is executed; see `optenh.run`. No option affects a trial's scores."""

    workers: int | None = None
    scheduler: str | None = None
    quiet: bool = False
    debug: bool = False
    time_limit: float | str | None = None


def run_study(
    study: StudyConfig,
    output_directory: Path,
    options: RunOptions,
    write_report: Callable[[Path], None],
) -> Path:
    """Run, resume or extend a study.

    Args:
        study: The configuration.
        output_directory: The parent of the study directory, and the default MLflow location.
        options: How to execute the study.
        write_report: Called with the study directory once the result files exist, while the
            directory is still locked and before MLflow stores the files.

    Returns:
        The study directory.
    """
    study_directory = output_directory / study.name
    error_log_path = study_directory / WORKER_ERROR_LOG
    quiet = options.quiet or options.debug  # A progress bar would overwrite a debugger's prompt.
    worker_count = resolve_worker_count(options.workers)
    deadline_s = time.monotonic() + _get_time_limit_s(study, options)

    study.check_runnable()
    check_scene_model(study_directory, study, "resume")
    splits = sample_scene_splits(study.scenes, study.seed)
    _check_scenes(study, splits)
    warnings = _check_transcripts(study, splits)
    ratings = _validate_against_ratings(study, worker_count, quiet)

    with (
        announce_compilation(quiet=options.quiet),
        create_executor(study, splits, options, error_log_path) as executor,
        open_study_directory(study_directory, study, splits) as directory,
        open_tracker(output_directory, study.tracking.uri) as tracking_client,
        report_error_log(error_log_path),
        _suggest_verdict_on_interrupt(directory),
    ):
        _check_recorded_scores(directory, study, splits, executor)
        save_study_config(study_directory, study, directory.provenance)
        for enhancer in study.enhancer:
            space = study.get_search_space(enhancer.name)
            check_enhancer_repeatable(enhancer, space, splits.tune[0], executor)

        tracker = StudyTracker(tracking_client, study, directory.study_id, splits)
        tuning = SearchRunner(
            study=study,
            splits=splits,
            executor=executor,
            journal=directory.journal,
            tracker=tracker,
            quiet=quiet,
            deadline_s=deadline_s,
        ).run_searches()
        blind_features = _estimate_blind_features(study, splits, executor)
        _unload_tuning_scenes(splits, executor)

        held_out = evaluate_held_out(
            tuning.list_test_trials(),
            measures=study.measures,
            problem=study.problem,
            scene_sets=study.get_test_scenes(splits),
            executor=executor,
            quiet=quiet,
        )
        stored_summary = read_stored_summary(study_directory)
        outcome = StudyOutcome(
            study=study,
            splits=splits,
            tuning=tuning,
            held_out=held_out,
            blind_features=blind_features,
            ratings=ratings,
            extension_count=_count_extensions(directory, stored_summary),
            trials=directory.journal.trials,
            warnings=warnings,
        )
        summary = summarize_outcome(outcome)
        examples = render_example_audio(outcome, summary, executor)
        independent_check = run_independent_check(
            outcome, summary, executor, stored_summary, quiet=quiet
        )
        summary = add_independent_check(summary, independent_check)
        executor.close()  # Frees the workers' memory before the report is rendered.

        if outcome.extension_count != directory.provenance.extensions:
            update = {"extensions": outcome.extension_count}
            save_study_config(
                study_directory, study, directory.provenance.model_copy(update=update)
            )
        write_examples(study_directory, examples, study.scenes.sample_rate)
        export_results(study_directory, outcome, summary)
        write_report(study_directory)
        tracker.log_summary(summary, study_directory)
    return study_directory


def _get_time_limit_s(study: StudyConfig, options: RunOptions) -> float:
    if options.time_limit is None:
        return math.inf if study.time_limit is None else study.time_limit
    try:
        return parse_duration(options.time_limit)
    except InputError as error:
        raise InputError(f"--time-limit: {error}") from None


@contextmanager
def _suggest_verdict_on_interrupt(directory: StudyDirectory) -> Iterator[None]:
    """On Ctrl-C, add a note with the command that gives a verdict from the recorded trials."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if directory.journal.trials:
            path = str(directory.path)
            argument = shlex.quote(f"./{path}" if path.startswith("-") else path)
            interrupt.add_note(
                "For a verdict from the trials so far, run:\n"
                f"  optenh run {argument} --time-limit 0"
            )
        raise


def _count_extensions(directory: StudyDirectory, summary: StudySummary | None) -> int:
    """Return how often trials were added to a study that had a verdict, including this run.

    The count is derived from the stored `summary`, so that an interrupted extension counts once.
    """
    if summary is None:
        return directory.provenance.extensions
    trials = directory.journal.trials
    is_extended = len(trials) > (summary.total_trials or math.inf) or any(
        trial.number >= summary.trials for trial in trials
    )
    return (summary.extensions or 0) + int(is_extended)


def _check_transcripts(study: StudyConfig, splits: SceneSplits) -> list[str]:
    """Log and return the caveats of measures that need the spoken words. Raises InputError."""
    sentences = check_transcripts(
        study.measures.values(),
        [scene.get_metadata().get("transcript") for scene in [*splits.tune, *splits.test]],
        has_references=splits.simulated_fallback is None,
    )
    for sentence in sentences:
        logger.warning(sentence)
    return sentences


def _check_scenes(study: StudyConfig, splits: SceneSplits) -> None:
    """Raise InputError if the scenes don't support the objectives or `per_condition`."""
    has_references = splits.simulated_fallback is None
    for objective in study.problem.objectives:
        if objective.needs_reference and not has_references:
            raise InputError(
                f"objective: {objective.name} needs references and the recordings have none; "
                "add the column reference, or use srmr_norm"
            )
    if not study.per_condition:
        return
    if not has_references:
        raise InputError(
            "per_condition needs references and the recordings have none; add the column reference"
        )
    tuning_conditions = sorted({scene.condition for scene in splits.tune})
    test_conditions = sorted({scene.condition for scene in splits.test})
    if tuning_conditions != test_conditions or len(tuning_conditions) < 2:
        raise InputError(
            "per_condition needs at least 2 conditions, each with tuning and test scenes; got "
            f"{tuning_conditions} for tuning and {test_conditions} for testing"
        )


def _check_recorded_scores(
    directory: StudyDirectory, study: StudyConfig, splits: SceneSplits, executor: SceneExecutor
) -> None:
    """Raise InputError unless the recorded trials still get their recorded scores."""
    for enhancer in study.enhancers:
        change = find_score_change(
            directory.journal.get_trials(enhancer),
            measures=study.measures,
            scene_sets=study.get_tuning_scenes(splits),
            executor=executor,
        )
        if change:
            raise InputError(
                f"cannot resume {directory.path}: {change}. optenh, a package or a file that your "
                "code reads has changed, or your code is not repeatable. Restore it, or "
                f"{format_restart_remedy(directory.path)}"
            )


def _validate_against_ratings(
    study: StudyConfig, worker_count: int, quiet: bool
) -> list[dict[str, Any]]:
    """Return how well the objectives and guards predict each listening test and rating scale."""
    if not study.ratings:
        return []
    from optenh.validation.result import run_validation

    measure_configs = study.objective + study.guards
    validation = run_validation(study.ratings, measure_configs, workers=worker_count, quiet=quiet)
    return [{key: result[key] for key in RATINGS_KEYS} for result in validation.summary["results"]]


def create_executor(
    study: StudyConfig, splits: SceneSplits, options: RunOptions, error_log_path: Path
) -> SceneExecutor:
    """Return the executor that `options` selects, for the study's enhancers and measures."""
    config = study.create_evaluation_config()
    scene_count = len(splits.tune)
    if options.debug:
        return InProcessExecutor(config, error_log_path=error_log_path)
    if options.scheduler:
        from optenh.evaluation.dask_executor import DaskExecutor

        return DaskExecutor(
            config,
            scheduler_address=options.scheduler,
            tuning_scene_count=scene_count,
            error_log_path=error_log_path,
        )
    max_concurrent_tasks = scene_count * study.in_flight
    return LocalExecutor(
        config,
        worker_count=min(resolve_worker_count(options.workers), max_concurrent_tasks),
        tuning_scene_count=scene_count,
        error_log_path=error_log_path,
    )


@contextmanager
def report_error_log(path: Path) -> Iterator[None]:
    """Name the log file in the error, or in a warning, if a traceback is added to it."""
    initial_version = _get_file_version(path)
    try:
        yield
    except (InputError, StudyError) as error:
        if _get_file_version(path) == initial_version:
            raise
        raise type(error)(f"{error}. The traceback is in {path}") from None
    if _get_file_version(path) != initial_version:
        logger.warning(f"At least one scene could not be scored. The tracebacks are in {path}")


def _get_file_version(path: Path) -> tuple[int, int] | None:
    """Return the modification time and size of a file, or None if it doesn't exist."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _estimate_blind_features(
    study: StudyConfig, splits: SceneSplits, executor: SceneExecutor
) -> list[dict[str, float]]:
    """Return the blind T60 and SNR of each tuning scene, which `optenh adapt` regresses on."""
    scenes = splits.get_splits_for_measure(study.adaptation_measure.needs_reference).tune
    try:
        return [future.result() for future in executor.submit(FeatureTask(), scenes)]
    except WorkerError as error:
        raise StudyError(
            f"cannot estimate the T60 and SNR of the tuning scenes: {error}. The trials are "
            "saved; repeat the command to resume"
        ) from None


def _unload_tuning_scenes(splits: SceneSplits, executor: SceneExecutor) -> None:
    fallback_scenes = splits.simulated_fallback.tune if splits.simulated_fallback else []
    for scene in [*splits.tune, *fallback_scenes]:
        executor.unload_scene(scene)
