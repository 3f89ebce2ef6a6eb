"""Running a study's searches, and recording each trial in the journal and in MLflow."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from optenh._internal.progress import progress_bar
from optenh.enhancers import Params
from optenh.evaluation.executor import SceneExecutor
from optenh.measures import Measure
from optenh.scenes.dataset import SceneSplits
from optenh.search.objectives import OptimizationProblem
from optenh.search.settings import SearchSettings
from optenh.search.trial import TrialRecord
from optenh.search.trial_evaluator import TrialEvaluator
from optenh.stats.clusters import Clusters
from optenh.study.config import StudyConfig
from optenh.study.journal import TrialJournal
from optenh.study.outcome import SearchResult, TuningResult, select_enhancer_trial
from optenh.study.tracking import StudyTracker


@dataclass(frozen=True, kw_only=True)
class SearchRunner:
    """Runs the searches of one study, continuing from the trials in its journal.

    Attributes:
        study: The configuration.
        splits: The study's scenes.
        executor: Scores the trials.
        journal: Provides the recorded trials and receives the new ones.
        tracker: Receives all trials.
        quiet: Show no progress bars.
        deadline_s: The value of `time.monotonic` after which no trial is started, except a
            search's trial 0 and closing trials. The searches share the time equally.
    """

    study: StudyConfig
    splits: SceneSplits
    executor: SceneExecutor
    journal: TrialJournal
    tracker: StudyTracker
    quiet: bool
    deadline_s: float = math.inf

    def run_searches(self) -> TuningResult:
        """Tune each enhancer; with `per_condition`, then tune the best one for each condition."""
        study = self.study
        # MLflow may have missed recorded trials, for example while its server was down.
        for trial in self.journal.trials:
            self.tracker.log_trial(trial)
        # Lowering `trials` discards no recorded trial, and all searches get the same count.
        recorded_count = max((trial.number + 1 for trial in self.journal.trials), default=0)
        settings = create_search_settings(study, max(study.trials, recorded_count))

        conditions = sorted({scene.condition for scene in self.splits.tune if study.per_condition})
        deadlines = _share_time(self.deadline_s, len(study.enhancers) + len(conditions))

        searches = {
            name: self._run_search(name, settings, next(deadlines)) for name in study.enhancers
        }
        best_trial = select_enhancer_trial(study.problem, searches)

        per_condition_trials = [
            self._run_search(
                best_trial.enhancer,
                settings,
                next(deadlines),
                condition=condition,
                warm_start_params=best_trial.params,
            ).best_trial
            for condition in conditions
        ]
        return TuningResult(
            searches=searches,
            selected_enhancer=best_trial.enhancer,
            per_condition_trials=per_condition_trials,
        )

    def _run_search(
        self,
        enhancer: str,
        settings: SearchSettings,
        deadline_s: float,
        *,
        condition: str = "",
        warm_start_params: Params | None = None,
    ) -> SearchResult:
        # The search is imported here, so that the workers and MLflow start in the meantime.
        from optenh.search.optimizer import run_search

        problem = self.study.problem
        evaluator = create_trial_evaluator(
            self.study, self.splits, self.executor, enhancer, condition
        )
        trials = self.journal.get_trials(enhancer, condition)
        front = problem.compute_pareto_front(trials)
        new_trials = run_search(
            evaluator,
            self.study.get_search_space(enhancer),
            settings,
            recorded_trials=tuple(trials),
            warm_start_params=warm_start_params,
            deadline_s=deadline_s,
        )
        title = condition or enhancer
        with (
            progress_bar(
                title, settings.trial_count, completed=len(trials), quiet=self.quiet
            ) as progress,
            closing(new_trials),
        ):
            for trial in new_trials:
                self.journal.append(trial)
                self.tracker.log_trial(trial)
                trials.append(trial)
                front = problem.compute_pareto_front([*front, trial])
                best_trial = problem.select_best_trial(front, trials[0])
                progress.advance(_format_progress(problem, best_trial, baseline_trial=trials[0]))
        return SearchResult(trials=trials, best_trial=problem.select_best_trial(front, trials[0]))


def create_search_settings(study: StudyConfig, trial_count: int) -> SearchSettings:
    """Return the settings that all searches of `study` share."""
    return SearchSettings(
        trial_count=trial_count, in_flight=study.in_flight, seed=study.seed, sampler=study.sampler
    )


def create_trial_evaluator(
    study: StudyConfig,
    splits: SceneSplits,
    executor: SceneExecutor,
    enhancer: str,
    condition: str = "",
) -> TrialEvaluator:
    """Return the evaluator of one enhancer's search, on one condition or by default on all."""
    return TrialEvaluator(
        enhancer=enhancer,
        problem=study.problem,
        scene_sets=study.get_tuning_scenes(splits, condition),
        executor=executor,
        is_enhancer_fast=study.enhancers[enhancer].is_fast,
        condition=condition,
        test_clusters={
            guard.name: _get_test_clusters(splits, guard) for guard in study.problem.constraints
        },
        uses_screening=study.screening,
    )


def _get_test_clusters(splits: SceneSplits, measure: Measure) -> Clusters:
    scenes = splits.get_splits_for_measure(measure.needs_reference).test
    return Clusters.from_metadata([scene.get_metadata() for scene in scenes])


def _share_time(deadline_s: float, search_count: int) -> Iterator[float]:
    """Yield each search's deadline as it starts, so that it gets any time left unused before."""
    for remaining_count in range(search_count, 0, -1):
        now_s = time.monotonic()
        yield now_s + (deadline_s - now_s) / remaining_count


def _format_progress(
    problem: OptimizationProblem, best_trial: TrialRecord, baseline_trial: TrialRecord
) -> str:
    descriptions = []
    for objective in problem.objectives:
        best_score = objective.format_score(best_trial.means[objective.name])
        baseline_score = objective.format_score(baseline_trial.means[objective.name])
        descriptions.append(f"{objective.label} {best_score} (defaults {baseline_score})")
    return f"best {', '.join(descriptions)}"
