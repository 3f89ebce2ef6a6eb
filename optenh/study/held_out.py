"""Scoring the default parameters and the best trials on the test scenes."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from optenh._internal.progress import progress_bar
from optenh._internal.worker_process import WorkerError
from optenh.enhancers import Params
from optenh.errors import StudyError
from optenh.evaluation.executor import SceneExecutor
from optenh.evaluation.scene_sets import SceneSet, group_measures_by_scene_set
from optenh.evaluation.tasks import BaselineSystem, ScoreTask
from optenh.measures import Measure
from optenh.measures.pooling import get_weight, linearize_scores
from optenh.scenes.base import SceneSpec
from optenh.search.objectives import OptimizationProblem
from optenh.search.trial import TrialRecord
from optenh.stats.clusters import Clusters
from optenh.study.journal import TrialKey
from optenh.study.summary import ComparisonTable, System
from optenh.study.verdict import compare_systems, get_confidence_level

UNPROCESSED_KEY = TrialKey(enhancer=BaselineSystem.UNPROCESSED, condition="", number=0)

type ScoreFutures = dict[TrialKey, Future[dict[str, float]]]


@dataclass(frozen=True, kw_only=True)
class HeldOutScores:
    """The scores of several trials, and of the unprocessed signal, on the test scenes.

    Attributes:
        measures: The measures, by name.
        problem: The objectives and guards. The other measures are only reported.
        scene_sets: The test scenes, by measure name.
        scores: By trial and measure name, shape (scenes,). NaN marks a scene on which the trial
            or a reported measure failed, or which is outside the trial's condition.
        failures: The first error of each trial that failed on a test scene.
        measure_failures: By name, the first error of each reported measure that failed.
        weights: For a measure that is pooled, such as `wer`, each scene's weight, shape (scenes,).
    """

    measures: Mapping[str, Measure]
    problem: OptimizationProblem
    scene_sets: Mapping[str, SceneSet]
    scores: Mapping[TrialKey, Mapping[str, np.ndarray]]
    failures: Mapping[TrialKey, str]
    measure_failures: Mapping[str, str]
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)

    def get_scores(self, trials: Iterable[TrialRecord], measure_name: str) -> np.ndarray:
        """Return each scene's score from the trial that covers its condition, shape (scenes,)."""
        # At most one of the trials has a score for a scene, and fmax ignores the others' NaN.
        return np.fmax.reduce([self.scores[TrialKey.from_trial(t)][measure_name] for t in trials])

    def get_system_scores(
        self,
        baseline_trial: TrialRecord | None,
        tuned_trials: Sequence[TrialRecord],
        measure_name: str,
    ) -> dict[System, np.ndarray]:
        """Return the scores of each system, shape (scenes,). Arguments: see `compare_trials`."""
        baseline_key = TrialKey.from_trial(baseline_trial) if baseline_trial else UNPROCESSED_KEY
        return {
            System.UNPROCESSED: self.scores[UNPROCESSED_KEY][measure_name],
            System.DEFAULTS: self.scores[baseline_key][measure_name],
            System.TUNED: self.get_scores(tuned_trials, measure_name),
        }

    def find_failure(self, trials: Iterable[TrialRecord]) -> str | None:
        """Return the error of the first of `trials` that failed on a test scene, if any did."""
        keys = map(TrialKey.from_trial, trials)
        return next((self.failures[key] for key in keys if key in self.failures), None)

    def compare_trials(
        self,
        baseline_trial: TrialRecord | None,
        tuned_trials: Sequence[TrialRecord],
        **labels: str,
    ) -> ComparisonTable:
        """Return the statistics of each measure that has test scenes.

        A measure that is only reported uses the scenes on which all three systems have its score.

        Args:
            baseline_trial: The trial that is reported as `defaults`; None for the unprocessed
                signal.
            tuned_trials: Reported as `tuned`: one trial, or one trial for each condition.
            labels: Only scenes with these metadata values are used, such as `condition="near"`.
        """
        table = {}
        for name, measure in self.measures.items():
            metadata = [scene.get_metadata() for scene in self.scene_sets[name].scenes]
            system_scores = self.get_system_scores(baseline_trial, tuned_trials, name)
            is_selected = np.array([labels.items() <= scene.items() for scene in metadata])
            if not is_selected.any():
                continue
            is_scored = ~np.isnan(list(system_scores.values())).any(axis=0)
            if measure not in self.problem.measures and (is_selected & is_scored).any():
                is_selected &= is_scored
            weights = self.weights.get(name, np.ones(len(metadata)))[is_selected]
            table[name] = compare_systems(
                measure,
                {
                    system: linearize_scores(scores[is_selected], weights)
                    for system, scores in system_scores.items()
                },
                Clusters.from_metadata(list(compress(metadata, is_selected))),
                get_confidence_level(self.problem, measure),
            )
        return table


def evaluate_held_out(
    trials: Iterable[TrialRecord],
    *,
    measures: Mapping[str, Measure],
    problem: OptimizationProblem,
    scene_sets: Mapping[str, SceneSet],
    executor: SceneExecutor,
    quiet: bool,
) -> HeldOutScores:
    """Score trials and the unprocessed signal on the test scenes.

    Args:
        trials: The trials to score. A per-condition trial is scored only on its condition.
        measures: The measures to compute, by name.
        problem: The objectives and guards. If another measure fails, only its score is missing.
        scene_sets: The test scenes, by measure name.
        executor: Runs the scoring tasks.
        quiet: Show no progress bar.

    Raises:
        StudyError: The unprocessed signal or the default parameters can't be scored on a scene.
    """
    params_by_key: dict[TrialKey, Params] = {UNPROCESSED_KEY: {}}
    params_by_key |= {TrialKey.from_trial(trial): trial.params for trial in trials}
    scores = {
        key: {name: np.full(len(scene_sets[name].scenes), np.nan) for name in measures}
        for key in params_by_key
    }
    weights = {name: np.ones(len(scene_sets[name].scenes)) for name in measures}
    failures: dict[TrialKey, str] = {}
    measure_failures: dict[str, str] = {}
    required_names = {measure.name for measure in problem.measures}
    groups = group_measures_by_scene_set(scene_sets)
    scene_count = sum(len(scene_set.scenes) for scene_set, _ in groups)

    def collect_scores(scene: SceneSpec, names: Sequence[str], futures: ScoreFutures) -> None:
        reported_names = [name for name in names if name not in required_names]
        for key, future in futures.items():
            try:
                for name, score in future.result().items():
                    scores[key][name][scene.scene_index] = score
                    weights[name][scene.scene_index] = get_weight(score)
            except WorkerError as error:
                error_message = f"test scene {scene.scene_index}: {error}"
                if not reported_names:
                    if key.number == 0:  # Without a baseline, there is nothing to compare with.
                        raise StudyError(f"{key.enhancer}, {error_message}") from None
                    failures.setdefault(key, error_message)
                elif len(names) == 1:
                    measure_failures.setdefault(names[0], error_message)
                else:
                    score_separately(scene, names, key)

    def score_separately(scene: SceneSpec, names: Sequence[str], key: TrialKey) -> None:
        """Score the required measures together, and then each reported measure alone."""
        name_groups = [[name for name in names if name in required_names]]
        name_groups += [[name] for name in names if name not in required_names]
        for group_names in filter(None, name_groups):
            futures = submit_scene(scene, {key: params_by_key[key]}, group_names, executor)
            collect_scores(scene, group_names, futures)

    with progress_bar("held-out scenes", scene_count, quiet=quiet) as progress:
        submitted = [
            (scene, measure_names, submit_scene(scene, params_by_key, measure_names, executor))
            for scene_set, measure_names in groups
            for scene in scene_set.scenes
        ]
        for scene, measure_names, futures in submitted:
            collect_scores(scene, measure_names, futures)
            progress.advance()
    return HeldOutScores(
        measures=measures,
        problem=problem,
        scene_sets=scene_sets,
        scores=scores,
        failures=failures,
        measure_failures=measure_failures,
        weights=weights,
    )


def submit_scene(
    scene: SceneSpec,
    params_by_key: Mapping[TrialKey, Params],
    measure_names: Sequence[str],
    executor: SceneExecutor,
) -> ScoreFutures:
    """Submit all trials that cover `scene`, and then release the scene's memory."""
    futures = {}
    for key, params in params_by_key.items():
        if key.condition in ("", scene.condition):
            task = ScoreTask(system=key.enhancer, params=params, measure_names=measure_names)
            (futures[key],) = executor.submit(task, [scene])
    executor.unload_scene(scene)
    return futures
