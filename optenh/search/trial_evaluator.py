"""Scoring one trial, rung by rung, until it is complete or pruned.

A trial must improve on each member of the Pareto front in at least one objective, and must have
its required gain over the baseline trial in each constraint. If slow measures have proxies, the
trial first races on their predictions. Only if it passes on all scenes does it race on the real
measures, so a complete trial has nothing but real scores.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from optenh._internal.worker_process import WorkerError
from optenh.enhancers import Value
from optenh.evaluation.executor import SceneExecutor
from optenh.evaluation.scene_sets import SceneSet, group_measures_by_scene_set
from optenh.evaluation.tasks import ScreeningTask
from optenh.measures import Measure
from optenh.measures.pooling import compute_pooled_mean
from optenh.search.guards import GuardCriterion
from optenh.search.history import decode_scene_features
from optenh.search.objectives import OptimizationProblem
from optenh.search.pruning import FIRST_RUNG_SCENES, PairedTTestPruner, Pruner, generate_rungs
from optenh.search.screening import ScreeningPlan
from optenh.search.trial import (
    Suggestion,
    TrialRecord,
    TrialState,
    compute_scene_gains,
    encode_features,
    estimate_mean,
)
from optenh.stats.clusters import Clusters

SLOW_MEASURE_COST = 5  # The cost of a scene with a slow measure, relative to fast measures only.
# The size of the first rung if it costs little. More scenes make the surrogates more precise.
CHEAP_FIRST_RUNG_SCENES = 6


class _Rung(NamedTuple):
    """The work between two pruning checks.

    Attributes:
        scene_set: The scenes of the measures.
        scene_indices: The scenes to run the enhancer on.
        measure_names: The real measures to compute.
        screened_names: The measures whose proxy features are computed.
    """

    scene_set: SceneSet
    scene_indices: Sequence[int]
    measure_names: Sequence[str]
    screened_names: Sequence[str]


class _Comparison(NamedTuple):
    """The running trial is pruned if it loses to `trial` in all of `measures`."""

    trial: TrialRecord
    measures: Sequence[Measure]
    min_improvement: float


class _RunningTrial:
    """The scores and features of one trial so far."""

    def __init__(self, evaluator: TrialEvaluator, number: int, params: dict[str, Value]) -> None:
        self._executor = evaluator.executor
        counts = {name: len(scene_set.scenes) for name, scene_set in evaluator.scene_sets.items()}
        self.record = TrialRecord(
            enhancer=evaluator.enhancer,
            number=number,
            state=TrialState.COMPLETE,
            is_feasible=False,
            params=params,
            scores={each.name: [None] * counts[each.name] for each in evaluator.problem.measures},
            condition=evaluator.condition,
            features={name: [None] * counts[name] for name in evaluator.screened_names},
        )

    def score_rung(self, rung: _Rung) -> None:
        """Compute what is missing of `rung`. Raises `WorkerError`."""
        record = self.record
        rows: list[Sequence[object]] = [record.scores[name] for name in rung.measure_names]
        rows += [record.features[name] for name in rung.screened_names]
        indices = [i for i in rung.scene_indices if any(row[i] is None for row in rows)]
        if not indices:
            return
        first_index = indices[0]  # Rungs are nested, so all these scenes lack the same results.
        task = ScreeningTask(
            system=record.enhancer,
            params=record.params,
            measure_names=[n for n in rung.measure_names if record.scores[n][first_index] is None],
            screened_measure_names=[
                name for name in rung.screened_names if record.features[name][first_index] is None
            ],
        )
        scenes = [rung.scene_set.scenes[index] for index in indices]
        futures = self._executor.submit(task, scenes)
        self.record = replace(record, evaluation_count=record.evaluation_count + len(scenes))
        for index, future in zip(indices, futures, strict=True):
            try:
                scores, features = future.result()
            except WorkerError as error:
                for pending_future in futures:
                    pending_future.cancel()
                raise type(error)(f"tuning scene {index}: {error}", error.traceback_text) from None
            for name, score in scores.items():
                record.scores[name][index] = score
            for name, values in features.items():
                record.features[name][index] = encode_features(values)

    def get_real_scores(self) -> dict[str, np.ndarray]:
        """Return the scores by measure name, with NaN where a scene has not been scored."""
        return {name: np.array(row, float) for name, row in self.record.scores.items()}

    def estimate_scores(self, plan: ScreeningPlan) -> dict[str, np.ndarray]:
        """Return the real scores, and predictions where the plan's proxies can supply them."""
        scores = self.get_real_scores()
        features = decode_scene_features(self.record.features)
        for name, proxy in plan.proxies.items():
            scores[name] = proxy.fill_scores(scores[name], features.get(name), plan.point)
        return scores

    def finish_complete(self) -> TrialRecord:
        """Return the record with its means. Every scene must have been scored."""
        means = {name: compute_pooled_mean(row) for name, row in self.record.scores.items()}
        return replace(self.record, means=means)


@dataclass(frozen=True, kw_only=True)
class TrialEvaluator:
    """Scores the trials of one search on the tuning scenes. Thread-safe if `executor` is.

    Attributes:
        enhancer: The name of the enhancer.
        problem: The objectives and constraints.
        scene_sets: The tuning scenes, by measure name.
        executor: Runs the enhancer and the measures.
        is_enhancer_fast: Whether it is worth running the enhancer twice on a scene, in order to
            score the fast measures separately from the slow ones.
        condition: The acoustic condition of the search, or "" if it covers all conditions.
        pruner: The early-stopping rule.
        test_clusters: By guard name, the clusters of the test scenes on which the verdict must
            confirm that guard.
        uses_screening: Whether to record proxy features for the slow measures. Without them, the
            search fits no proxies.
    """

    enhancer: str
    problem: OptimizationProblem
    scene_sets: Mapping[str, SceneSet]
    executor: SceneExecutor
    is_enhancer_fast: bool
    condition: str = ""
    pruner: Pruner = field(default_factory=PairedTTestPruner)
    test_clusters: Mapping[str, Clusters] = field(default_factory=dict)
    uses_screening: bool = True

    @cached_property
    def screened_names(self) -> list[str]:
        """The names of the measures that may get a proxy."""
        return self._slow_names if self.uses_screening else []

    def evaluate_baseline(self, params: dict[str, Value]) -> TrialRecord:
        """Score trial 0 on all scenes. Raises `WorkerError` if it fails on any."""
        trial = _RunningTrial(self, 0, params)
        for scene_set, names in self._groups:
            trial.score_rung(self._create_rung(scene_set, range(len(scene_set.scenes)), names))
        return replace(trial.finish_complete(), is_feasible=True)

    def evaluate_trial(
        self,
        number: int,
        suggestion: Suggestion,
        *,
        baseline_trial: TrialRecord,
        pareto_front: Sequence[TrialRecord],
        plan: ScreeningPlan,
    ) -> TrialRecord:
        """Score a trial until it is complete, is pruned or fails.

        Args:
            number: The trial's number, which determines the order of the scenes.
            suggestion: The parameters, and how readily the trial is pruned.
            baseline_trial: Trial 0, against which the constraints are compared.
            pareto_front: The trials against which the objectives are compared.
            plan: The proxies to race on first.
        """
        trial = _RunningTrial(self, number, suggestion.params)
        try:
            for scores in self._score_rungs(trial, suggestion, plan):
                required_gains = self._compute_required_gains(scores, baseline_trial)
                comparisons = self._list_comparisons(
                    baseline_trial, pareto_front, suggestion.min_improvement, required_gains
                )
                trial.record = replace(trial.record, required_gains=required_gains)
                for comparison in comparisons:
                    if self._is_comparison_lost(scores, comparison, suggestion.pruning_confidence):
                        return self._mark_lost(trial, comparison, baseline_trial, pareto_front)
        except WorkerError as error:
            return replace(
                trial.record, state=TrialState.FAILED, reason=str(error), scores={}, features={}
            )
        if any(None in row for row in trial.record.scores.values()):
            incumbent = self.problem.select_best_trial(pareto_front, baseline_trial)
            means = self._estimate_means(trial.record, incumbent, baseline_trial)
            return replace(
                trial.record, state=TrialState.PRUNED, means=means, reason="screened only"
            )
        required_gains = self._compute_required_gains(trial.get_real_scores(), baseline_trial)
        record = replace(trial.finish_complete(), required_gains=required_gains)
        is_feasible = self.problem.satisfies_constraints(record, baseline_trial)
        return replace(record, is_feasible=is_feasible)

    @cached_property
    def _slow_names(self) -> list[str]:
        return [measure.name for measure in self.problem.measures if not measure.is_fast]

    @cached_property
    def _groups(self) -> list[tuple[SceneSet, list[str]]]:
        """The measures that can share one run of the enhancer on each scene."""
        names = [measure.name for measure in self.problem.measures]
        return group_measures_by_scene_set({name: self.scene_sets[name] for name in names})

    @cached_property
    def _guard_criteria(self) -> dict[str, GuardCriterion]:
        return {
            measure.name: GuardCriterion(
                measure,
                [scene.get_metadata() for scene in self.scene_sets[measure.name].scenes],
                self.test_clusters.get(measure.name),
            )
            for measure in self.problem.constraints
        }

    def _score_rungs(
        self, trial: _RunningTrial, suggestion: Suggestion, plan: ScreeningPlan
    ) -> Iterator[dict[str, np.ndarray]]:
        """Score all rungs, and yield the scores to check wherever there is work left to save."""
        number = trial.record.number
        skipped_names = () if plan.is_calibration else plan.proxies
        if any(name not in skipped_names for name in self._slow_names) or not plan.proxies:
            for scene_set, names in self._groups:  # Every measure's surrogate needs a first rung.
                scene_indices = next(generate_rungs(len(scene_set.scenes), number))
                trial.score_rung(self._create_rung(scene_set, scene_indices, names, skipped_names))

        if plan.proxies or suggestion.is_screening_only:
            yield from self._score_screening_rungs(trial, suggestion, plan)
        if suggestion.is_screening_only:
            return

        for rung in self._schedule_real_rungs(number):
            scores = trial.record.scores
            if any(scores[name][rung.scene_indices[0]] is None for name in rung.measure_names):
                yield trial.get_real_scores()
                trial.score_rung(rung)

    def _create_rung(
        self,
        scene_set: SceneSet,
        scene_indices: Sequence[int],
        names: Sequence[str],
        skipped_names: Container[str] = (),
    ) -> _Rung:
        """Return a rung for the measures `names`; those in `skipped_names` get only features."""
        return _Rung(
            scene_set,
            scene_indices,
            measure_names=[name for name in names if name not in skipped_names],
            screened_names=[name for name in names if name in self.screened_names],
        )

    def _score_screening_rungs(
        self, trial: _RunningTrial, suggestion: Suggestion, plan: ScreeningPlan
    ) -> Iterator[dict[str, np.ndarray]]:
        """Score the fast measures and the proxies, and yield the scores to check."""
        are_objectives_cheap = all(each.name in plan.proxies for each in self.problem.objectives)
        first_size = FIRST_RUNG_SCENES
        if suggestion.screens_all_scenes:
            first_size = max(len(scene_set.scenes) for scene_set, _ in self._groups)
        elif are_objectives_cheap and self.is_enhancer_fast:
            first_size = CHEAP_FIRST_RUNG_SCENES
        later_rungs = []
        for scene_set, names in self._groups:
            first_rung, *rungs = (
                self._create_rung(scene_set, indices, names, self._slow_names)
                for indices in generate_rungs(
                    len(scene_set.scenes), trial.record.number, first_size
                )
            )
            trial.score_rung(first_rung)
            later_rungs += rungs
        yield trial.estimate_scores(plan)
        for rung in later_rungs:
            trial.score_rung(rung)
            yield trial.estimate_scores(plan)

    def _schedule_real_rungs(self, trial_number: int) -> list[_Rung]:
        """Return the rungs of the fast and the slow measures, interleaved to get equal time."""
        rungs_by_cost = []
        for scene_set, names in self._groups:
            fast_names = [n for n in names if self.is_enhancer_fast and n not in self._slow_names]
            other_names = [name for name in names if name not in fast_names]
            for part_names, scene_cost in ((fast_names, 1), (other_names, SLOW_MEASURE_COST)):
                cumulative_cost = 0
                for scene_indices in generate_rungs(len(scene_set.scenes), trial_number):
                    cumulative_cost += len(scene_indices) * scene_cost
                    rung = self._create_rung(scene_set, scene_indices, part_names)
                    rungs_by_cost.append((cumulative_cost, rung))
        return [rung for _, rung in sorted(rungs_by_cost, key=lambda item: item[0])]

    def _compute_required_gains(
        self, scores: Mapping[str, np.ndarray], baseline_trial: TrialRecord
    ) -> dict[str, float]:
        return {
            name: criterion.compute_required_gain(scores[name], baseline_trial.scores[name])
            for name, criterion in self._guard_criteria.items()
        }

    def _list_comparisons(
        self,
        baseline_trial: TrialRecord,
        pareto_front: Sequence[TrialRecord],
        min_improvement: float,
        required_gains: Mapping[str, float],
    ) -> list[_Comparison]:
        objective_comparisons = [
            _Comparison(member, self.problem.objectives, min_improvement) for member in pareto_front
        ]
        constraint_comparisons = [
            _Comparison(baseline_trial, [measure], required_gains[measure.name] / measure.margin)
            for measure in self.problem.constraints
        ]
        return objective_comparisons + constraint_comparisons

    def _is_comparison_lost(
        self, scores: Mapping[str, np.ndarray], comparison: _Comparison, confidence: float
    ) -> bool:
        for measure in comparison.measures:
            other_scores = comparison.trial.scores[measure.name]
            gains = compute_scene_gains(scores[measure.name], other_scores, measure)
            excess_gains = gains / measure.margin - comparison.min_improvement
            if not self.pruner.should_prune(excess_gains, confidence):
                return False
        return True

    def _mark_lost(
        self,
        trial: _RunningTrial,
        comparison: _Comparison,
        baseline_trial: TrialRecord,
        pareto_front: Sequence[TrialRecord],
    ) -> TrialRecord:
        """Return the record of a trial that is pruned by `comparison`."""
        incumbent = comparison.trial
        if comparison.measures is not self.problem.objectives:
            incumbent = self.problem.select_best_trial(pareto_front, baseline_trial)
        means = self._estimate_means(trial.record, incumbent, baseline_trial)
        names = [measure.name for measure in comparison.measures]
        reason = f"no better than trial {comparison.trial.number} in {' and '.join(names)}"
        if not means.keys() >= set(names):
            reason += ", by a proxy"
        return replace(trial.record, state=TrialState.PRUNED, means=means, reason=reason)

    def _estimate_means(
        self, trial: TrialRecord, incumbent: TrialRecord, baseline_trial: TrialRecord
    ) -> dict[str, float]:
        """Return the means that a pruned trial's real scores allow to estimate."""
        return {
            measure.name: estimate_mean(
                trial.scores[measure.name],
                incumbent if measure in self.problem.objectives else baseline_trial,
                measure,
            )
            for measure in self.problem.measures
            if trial.count_calls(measure.name)
        }
