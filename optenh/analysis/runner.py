"""The phases of `optenh analyze`: check the study, sweep its parameters, write the results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from optenh._internal.filesystem import lock_directory, write_csv, write_text
from optenh._internal.outputs import OutputPlan, Purpose
from optenh._internal.progress import progress_bar
from optenh._internal.worker_process import WorkerError
from optenh.analysis.gains import GainEstimator
from optenh.analysis.scoring import Scores, SweepCache, SweepScorer, are_scores_equal
from optenh.analysis.sensitivity import (
    CURVE_COLUMNS,
    CURVES_FILE,
    SENSITIVITY_FILE,
    ParameterSensitivity,
    Sensitivity,
    SweepPoint,
)
from optenh.analysis.sweep import ParameterSweep
from optenh.analysis.text import format_value
from optenh.enhancers import Params, Value
from optenh.errors import InputError, StudyError
from optenh.measures import Measure
from optenh.results.result import Result
from optenh.scenes.base import SCENE_MODEL_VERSION
from optenh.scenes.dataset import SceneSplits, sample_scene_splits
from optenh.search.space import SearchSpace
from optenh.study.directory import REPORT_FILE, WORKER_ERROR_LOG, find_differences
from optenh.study.examples import get_exported_system
from optenh.study.export import PER_CONDITION_SYSTEM
from optenh.study.provenance import Provenance
from optenh.study.resume import compute_code_digests, format_restart_remedy
from optenh.study.runner import RunOptions, create_executor, report_error_log
from optenh.tracking.client import open_tracker

MIN_POINT_COUNT = 2
MAX_POINT_COUNT = 101
MAX_BISECTION_COUNT = 4
QUEUED_PARAM_SET_COUNT = 32  # Each has a task for every tuning scene, so this fills a cluster.


def run_analysis(
    result: Result,
    options: RunOptions,
    write_report: Callable[[Path], None],
    *,
    point_count: int,
    overwrite: bool,
) -> Sensitivity:
    """Sweep each searched parameter of the exported enhancer, or resume doing so.

    Args:
        result: The finished study.
        options: How to execute the sweeps.
        write_report: Called with the study directory once the results are stored there.
        point_count: The number of evenly spaced values in each range.
        overwrite: Whether to replace a `sensitivity.csv` that the user wrote or edited.

    Raises:
        InputError: The study has no searched parameter, is running, or its files have changed.
        StudyError: The exported parameters cannot be scored.
    """
    study = result.study
    space = study.get_search_space(result.enhancer)
    _check_arguments(result, space, options, point_count)
    curves_path = result.folder / CURVES_FILE
    plan = OutputPlan(Purpose.SENSITIVITY, [curves_path], inputs=(), overwrite=overwrite)
    provenance = Provenance.load(result.folder)
    study.check_installed()
    splits = sample_scene_splits(study.scenes, study.seed)
    _check_files_unchanged(result, provenance, splits)

    error_log_path = result.folder / WORKER_ERROR_LOG
    lock_error_message = f"another optenh process is using {result.folder}; wait until it ends"
    with (
        lock_directory(result.folder, lock_error_message),
        create_executor(study, splits, options, error_log_path) as executor,
        report_error_log(error_log_path),
    ):
        scorer = SweepScorer(
            enhancer=result.enhancer,
            scene_sets=study.get_tuning_scenes(splits),
            executor=executor,
            cache=SweepCache(result.folder, provenance.id),
            queue_length=QUEUED_PARAM_SET_COUNT if executor.is_concurrent else 0,
        )
        quiet = options.quiet or options.debug
        sensitivity = _measure_sensitivity(result, provenance, scorer, point_count, quiet)
        executor.close()

        with plan.stage_file(curves_path) as staged_path:
            write_csv(staged_path, CURVE_COLUMNS, sensitivity.list_curve_rows())
        write_text(result.folder / SENSITIVITY_FILE, sensitivity.model_dump_json(indent=2) + "\n")
        write_report(result.folder)
        _update_mlflow_files(result, provenance, [result.folder / REPORT_FILE, curves_path])
    return sensitivity


def _update_mlflow_files(result: Result, provenance: Provenance, paths: Sequence[Path]) -> None:
    """Store `paths` in the study's summary run. A study that was moved alone has none."""
    tracking = result.study.tracking
    with open_tracker(result.folder.parent, tracking.uri) as tracker:
        if provenance.id and not tracker.is_database_missing:
            tracker.select_experiment(tracking.experiment or result.study.name, provenance.id)
            tracker.update_summary_artifacts(paths)


@dataclass(frozen=True, kw_only=True)
class _SweepRunner:
    """Scores the values of all sweeps in common rounds, so that all workers stay busy."""

    space: SearchSpace
    exported_params: Params
    scorer: SweepScorer
    estimator: GainEstimator
    quiet: bool

    def run_sweeps(self, point_count: int) -> dict[str, ParameterSensitivity]:
        """Score each parameter's initial values, and then bisect the bounds of its flat range."""
        sweeps = [
            ParameterSweep(name, self.space, self.exported_params)
            for name in self.space.searched_parameters
        ]
        points: dict[str, dict[Value, SweepPoint]] = {sweep.name: {} for sweep in sweeps}

        def score_values(title: str, list_values: Callable[[ParameterSweep], list[Value]]) -> None:
            tasks = [(sweep, value) for sweep in sweeps for value in list_values(sweep)]
            settings = [(value, sweep.create_params(value)) for sweep, value in tasks]
            for (sweep, value), point in zip(
                tasks, self._score_settings(title, settings), strict=True
            ):
                points[sweep.name][value] = point

        def list_bisection_values(sweep: ParameterSweep) -> list[Value]:
            return sweep.list_bisection_values(self.estimator.compute_losses(points[sweep.name]))

        score_values("sweeps", lambda sweep: sweep.list_initial_values(point_count))
        for round_number in range(1, MAX_BISECTION_COUNT + 1):
            score_values(f"flat ranges, round {round_number}", list_bisection_values)
        return {
            sweep.name: self.estimator.summarize_sweep(sweep, points[sweep.name])
            for sweep in sweeps
        }

    def reset_vectors(self) -> dict[str, SweepPoint | None]:
        """Return the point at which each entire vector has its default, if that is feasible."""
        settings = {}
        for name in self.space.vectors:
            default = self.space.default_params[name]
            params = {**self.exported_params, name: default}
            if self.space.is_feasible(params):
                settings[name] = (default, params)
        points = dict(
            zip(settings, self._score_settings("vectors", list(settings.values())), strict=True)
        )
        return {name: points.get(name) for name in self.space.vectors}

    def _score_settings(
        self, title: str, settings: Sequence[tuple[Value, Params]]
    ) -> list[SweepPoint]:
        """Return a point for each pair of a value and the parameter set that has it."""
        points = []
        all_scores = self.scorer.iterate_scores([params for _, params in settings])
        with progress_bar(title, len(settings), quiet=self.quiet) as progress:
            for (value, _), scores in zip(settings, all_scores, strict=True):
                points.append(self.estimator.create_point(value, scores))
                progress.advance()
        return points


def _check_arguments(
    result: Result, space: SearchSpace, options: RunOptions, point_count: int
) -> None:
    if not MIN_POINT_COUNT <= point_count <= MAX_POINT_COUNT:
        raise InputError(
            f"points is {point_count}; expected {MIN_POINT_COUNT} to {MAX_POINT_COUNT}"
        )
    if options.debug and options.scheduler:
        raise InputError(
            f"debug scores the values in this process, but scheduler is {options.scheduler}; "
            "omit one"
        )
    if not space.searched_parameters:
        raise InputError(
            f"all parameters of {result.enhancer} are fixed in {result.folder}; give one a range "
            "under search, and run the study with a different name"
        )


def _has_current_scenes(result: Result, provenance: Provenance) -> bool:
    """Return whether this version of optenh generates the scenes that the study used."""
    is_recorded = bool(result.study.scenes.recordings)
    return is_recorded or provenance.scene_model in (None, SCENE_MODEL_VERSION)


def _check_files_unchanged(result: Result, provenance: Provenance, splits: SceneSplits) -> None:
    """Raise InputError if the user's code or audio differs from what the study used."""
    differences = list(
        find_differences(provenance.code, compute_code_digests(result.study), "code")
    )
    if _has_current_scenes(result, provenance):
        differences += find_differences(provenance.audio, splits.compute_digests(), "scenes")
    if differences:
        key, old, new = differences[0]
        raise InputError(
            f"cannot analyze {result.folder}: the checksum of {key} changed from {old} to {new}. "
            f"Restore the files, or {format_restart_remedy(result.folder)}"
        )


def _measure_sensitivity(
    result: Result, provenance: Provenance, scorer: SweepScorer, point_count: int, quiet: bool
) -> Sensitivity:
    problem = result.study.problem
    space = result.study.get_search_space(result.enhancer)
    exported_params = space.default_params | result.params
    try:
        scores = scorer.compute_scores(exported_params)
    except WorkerError as error:
        raise StudyError(f"the exported parameters cannot be scored: {error}") from None
    estimator = GainEstimator(
        problem.measures,
        scene_sets=scorer.scene_sets,
        exported_scores=_reconcile_cache(scorer.cache, exported_params, scores, problem.measures),
        weighted_scores=scores,
    )
    runner = _SweepRunner(
        space=space,
        exported_params=exported_params,
        scorer=scorer,
        estimator=estimator,
        quiet=quiet,
    )
    parameters = runner.run_sweeps(point_count)

    def compute_effect_in_margins(name: str) -> float:
        return sum(parameters[name].effects[each.name] / each.margin for each in problem.objectives)

    ranked_names = sorted(parameters, key=compute_effect_in_margins, reverse=True)
    clusters = estimator.clusters[problem.objectives[0].name]
    return Sensitivity(
        study_id=provenance.id,
        enhancer=result.enhancer,
        params=result.params,
        scene_count=clusters.scene_count,
        population=clusters.describe_population(),
        parameters={name: parameters[name] for name in ranked_names},
        vectors=runner.reset_vectors(),
        warnings=[*_list_study_caveats(result, provenance, scores), *_list_failures(parameters)],
    )


def _reconcile_cache(
    cache: SweepCache, exported_params: Params, scores: Scores, measures: Sequence[Measure]
) -> Scores:
    """Return the cached scores of `exported_params`. Clear the cache if they are not `scores`."""
    cached_scores = cache.get_scores(exported_params)
    if cached_scores and are_scores_equal(scores, cached_scores, measures):
        return cached_scores
    cache.clear_scores()
    cache.add_scores(exported_params, scores)
    return scores


def _list_study_caveats(result: Result, provenance: Provenance, scores: Scores) -> list[str]:
    sentences = []
    if not _has_current_scenes(result, provenance):
        sentences.append(
            "This version of optenh simulates scenes differently from the one that ran the study. "
            "All values were scored on new scenes of the same conditions."
        )
    elif not are_scores_equal(scores, result.exported_trial.scores, result.study.problem.measures):
        sentences.append(
            "The exported parameters score differently than in the study, so optenh, a package or "
            "a file that your code reads has changed. All values were scored as they are now."
        )
    if get_exported_system(result.study_summary) == PER_CONDITION_SYSTEM:
        sentences.append(
            "The analysis varies the shared parameters, not the parameters of each condition."
        )
    return sentences


def _list_failures(parameters: Mapping[str, ParameterSensitivity]) -> list[str]:
    sentences = []
    for name, parameter in parameters.items():
        if failed_points := [point for point in parameter.points if point.error]:
            values = format_value([point.value for point in failed_points])
            first_error = failed_points[0].error.rstrip(".")
            sentences.append(f"{name} failed at {values}. The first error was: {first_error}.")
    return sentences
