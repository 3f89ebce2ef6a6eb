"""Checking a study's gain with a measure that it was not tuned for. The verdict is unaffected."""

from collections.abc import Sequence

import numpy as np

from optenh._internal.progress import progress_bar
from optenh._internal.worker_process import WorkerError
from optenh.errors import InputError, StudyError
from optenh.evaluation.executor import SceneExecutor
from optenh.measures import Measure
from optenh.scenes.base import SceneSpec
from optenh.search.trial import TrialRecord
from optenh.stats.clusters import Clusters
from optenh.study.held_out import submit_scene
from optenh.study.journal import TrialKey
from optenh.study.outcome import StudyOutcome, select_exported_trials
from optenh.study.summary import (
    CheckStatus,
    ComparisonTable,
    IndependentCheck,
    MeasureComparison,
    StudySummary,
    System,
)
from optenh.study.verdict import compare_systems, format_improvement

CONCLUSIONS = {
    CheckStatus.CONFIRMED: "confirms the gain",
    CheckStatus.INCONCLUSIVE: "does not confirm the gain",
    CheckStatus.CONTRADICTED: "contradicts the gain",
}


def run_independent_check(
    outcome: StudyOutcome,
    summary: StudySummary,
    executor: SceneExecutor,
    stored_summary: StudySummary | None,
    *,
    quiet: bool,
) -> IndependentCheck | None:
    """Compare the parameters that `summary` exports with the defaults on the test scenes.

    After a failure, tasks may still be queued on `executor`, so this should be its last use.
    The check in `stored_summary`, the result of an earlier run, is reused if it had the same audio.

    Returns:
        None if the study has no `independent_measure`. A failure is a status, and is not raised.
    """
    if outcome.study.independent_measure is None:
        return None
    measure = outcome.study.independent_measure.measure
    baseline_trial = outcome.tuning.selected_search.baseline_trial
    exported_trials = select_exported_trials(
        outcome.tuning, summary.exported_trial, summary.per_condition
    )

    def create_empty_check(status: CheckStatus, cause: str) -> IndependentCheck:
        reason = f"There is no independent check with {measure.label}: {cause.rstrip('.')}."
        return IndependentCheck(measure=measure.name, status=status, reason=reason, held_out=None)

    if all(trial.params == baseline_trial.params for trial in exported_trials):
        return create_empty_check(CheckStatus.SKIPPED, "the defaults are exported")
    comparisons = outcome.held_out.compare_trials(baseline_trial, exported_trials)
    comparison = comparisons.get(measure.name) or _get_stored_comparison(
        stored_summary, comparisons
    )
    if comparison is None:
        try:
            comparison = _score_test_scenes(
                measure, baseline_trial, exported_trials, outcome.splits.test, executor, quiet=quiet
            )
        except (WorkerError, InputError, StudyError) as error:
            return create_empty_check(CheckStatus.FAILED, str(error))
    if comparison.gain is None:
        return create_empty_check(CheckStatus.FAILED, "no test scene has a score")
    return create_check(measure, comparison)


def add_independent_check(summary: StudySummary, check: IndependentCheck | None) -> StudySummary:
    """Return `summary` with `check`, and with a warning if that failed or contradicts the gain."""
    warnings = summary.warnings
    if check and check.status in (CheckStatus.CONTRADICTED, CheckStatus.FAILED):
        warnings = [*warnings, check.reason]
    return summary.model_copy(update={"independent_check": check, "warnings": warnings})


def create_check(measure: Measure, comparison: MeasureComparison) -> IndependentCheck:
    """Return whether the interval of the gain in `measure` lies above, around or below 0."""
    status = CheckStatus.INCONCLUSIVE
    if comparison.gain_low is not None and comparison.gain_low > 0:
        status = CheckStatus.CONFIRMED
    elif comparison.is_clear_loss:
        status = CheckStatus.CONTRADICTED
    reason = (
        f"The independent check {CONCLUSIONS[status]}: {format_improvement(measure, comparison)}. "
        f"The defaults score {measure.format_score(comparison.defaults)}, and the exported "
        f"parameters {measure.format_score(comparison.tuned)}."
    )
    return IndependentCheck(measure=measure.name, status=status, reason=reason, held_out=comparison)


def _get_stored_comparison(
    summary: StudySummary | None, comparisons: ComparisonTable
) -> MeasureComparison | None:
    """Return the statistics of the check in `summary`, if all its other statistics are unchanged.

    Equal `comparisons` imply that the same audio was scored. With `per_condition`, the summary's
    may be of other trials than its check.
    """
    if summary is None or summary.per_condition or summary.held_out != comparisons:
        return None
    return summary.independent_check.held_out if summary.independent_check else None


def _score_test_scenes(
    measure: Measure,
    baseline_trial: TrialRecord,
    exported_trials: Sequence[TrialRecord],
    scenes: Sequence[SceneSpec],
    executor: SceneExecutor,
    *,
    quiet: bool,
) -> MeasureComparison:
    """Score two outputs for each scene. The unprocessed signal is not needed, and has no mean."""
    params_by_key = {TrialKey.from_trial(t): t.params for t in [baseline_trial, *exported_trials]}
    scores = {system: np.full(len(scenes), np.nan) for system in System}
    with progress_bar(measure.label, len(scenes), quiet=quiet) as progress:
        submitted = [submit_scene(s, params_by_key, [measure.name], executor) for s in scenes]
        for index, futures in enumerate(submitted):
            defaults_future, tuned_future = futures.values()
            scores[System.DEFAULTS][index] = defaults_future.result()[measure.name]
            scores[System.TUNED][index] = tuned_future.result()[measure.name]
            progress.advance()
    clusters = Clusters.from_metadata([scene.get_metadata() for scene in scenes])
    return compare_systems(measure, scores, clusters)
