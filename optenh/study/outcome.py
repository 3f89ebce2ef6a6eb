"""The in-memory results of a study, and their reduction to a `StudySummary`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from optenh.scenes.base import SceneSpec, Split
from optenh.scenes.dataset import SceneSplits
from optenh.search.objectives import OptimizationProblem
from optenh.search.trial import TrialRecord, TrialState, count_evaluations
from optenh.stats.clusters import MIN_CLUSTER_COUNT
from optenh.study.config import StudyConfig
from optenh.study.held_out import HeldOutScores
from optenh.study.summary import (
    ComparisonTable,
    EnhancerSummary,
    FrontTrial,
    PerConditionSummary,
    SplitSources,
    StudySummary,
    System,
    Verdict,
)
from optenh.study.verdict import (
    Decision,
    decide_verdict,
    describe_clear_losses,
    is_worse_than_unprocessed,
)


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """One finished search.

    Attributes:
        trials: All its trials, in order.
        best_trial: The best one on the tuning scenes. It may be the baseline trial.
    """

    trials: Sequence[TrialRecord]
    best_trial: TrialRecord

    @property
    def baseline_trial(self) -> TrialRecord:
        """Trial 0, which has the default parameters."""
        return self.trials[0]


@dataclass(frozen=True, kw_only=True)
class TuningResult:
    """All searches of a study.

    Attributes:
        searches: The search of each enhancer, by name.
        selected_enhancer: The name of the enhancer that `select_enhancer_trial` chose.
        per_condition_trials: That enhancer's best trial for each condition; empty unless the
            study sets `per_condition`.
    """

    searches: Mapping[str, SearchResult]
    selected_enhancer: str
    per_condition_trials: Sequence[TrialRecord]

    @property
    def selected_search(self) -> SearchResult:
        """The search of the selected enhancer."""
        return self.searches[self.selected_enhancer]

    def list_test_trials(self) -> list[TrialRecord]:
        """Return the trials to score on the test scenes."""
        trials = []
        for search in self.searches.values():
            trials += [search.baseline_trial, search.best_trial]
        return [*trials, *self.per_condition_trials]


@dataclass(frozen=True, kw_only=True)
class StudyOutcome:
    """Everything that a study computed.

    Attributes:
        study: The configuration.
        splits: The tuning and test scenes.
        tuning: The results on the tuning scenes.
        held_out: The scores on the test scenes.
        blind_features: Blind T60 and SNR estimates for each tuning scene of `adaptation_measure`.
        ratings: The validation of the objectives and guards against the study's ratings.
        extension_count: How often the study was continued after it had a verdict.
        trials: The trials of all searches, in journal order.
        warnings: Caveats that were known before the search.
    """

    study: StudyConfig
    splits: SceneSplits
    tuning: TuningResult
    held_out: HeldOutScores
    blind_features: list[dict[str, float]]
    ratings: list[dict[str, Any]]
    extension_count: int = 0
    trials: Sequence[TrialRecord] = ()
    warnings: Sequence[str] = ()

    @property
    def trial_counts(self) -> list[int]:
        """The number of trials in each search. A time limit can make them differ."""
        counts = Counter(trial.condition for trial in self.trials if trial.condition)
        return [*(len(search.trials) for search in self.tuning.searches.values()), *counts.values()]


def select_enhancer_trial(
    problem: OptimizationProblem, searches: Mapping[str, SearchResult]
) -> TrialRecord:
    """Return the best trial of the enhancer to export, judged on the tuning scenes.

    A search guards a trial only against its own enhancer's defaults, which may be poor. Across
    enhancers, a best trial must therefore lose at most one margin, in each guard, to any enhancer's
    defaults. If all of them lose more, the one with the smallest violation is returned.
    """

    def compute_violation(trial: TrialRecord) -> float:
        return max(
            (
                max(-trial.compute_improvement(search.baseline_trial, guard) / guard.margin - 1, 0)
                for search in searches.values()
                for guard in problem.constraints
            ),
            default=0,
        )

    return max(
        (search.best_trial for search in searches.values()),
        key=lambda trial: (-compute_violation(trial), problem.scalarize_objectives(trial)),
    )


def select_exported_trials(
    tuning: TuningResult, trial_number: int, per_condition: PerConditionSummary | None
) -> Sequence[TrialRecord]:
    """Return each condition's trial if those are exported, and otherwise trial `trial_number`."""
    if per_condition and per_condition.beats_shared:
        return tuning.per_condition_trials
    return [tuning.selected_search.trials[trial_number]]


def summarize_outcome(outcome: StudyOutcome) -> StudySummary:
    """Decide the verdict, and return it with its evidence."""
    study = outcome.study
    splits = outcome.splits
    held_out = outcome.held_out
    search = outcome.tuning.selected_search
    decision = _decide_study_verdict(outcome)
    is_tuned = decision.verdict is Verdict.TUNED
    exported_trial = search.best_trial if is_tuned else search.baseline_trial
    per_condition = _summarize_per_condition(outcome, exported_trial)
    exported_trials = select_exported_trials(outcome.tuning, exported_trial.number, per_condition)
    is_harmful = _is_processing_harmful(outcome, exported_trials)
    losses = _list_losses(outcome, exported_trials, is_harmful=is_harmful)
    sentences = [decision.reason, *losses]
    if is_harmful:  # The overall loss is the evidence for this verdict, so it comes first.
        sentences = [losses[0], decision.reason, *losses[1:]]
    objective_names = [objective.name for objective in study.objective]
    return StudySummary(
        name=study.name,
        enhancer=outcome.tuning.selected_enhancer,
        verdict=Verdict.UNPROCESSED if is_harmful else decision.verdict,
        reason=" ".join(sentences),
        trials=max(outcome.trial_counts),
        params=exported_trial.params,
        objective=objective_names if study.problem.is_pareto else objective_names[0],
        guards=[guard.name for guard in study.guards],
        front=[
            FrontTrial(trial=trial.number, tuning=trial.means, params=trial.params)
            for trial in study.problem.compute_pareto_front(search.trials)
        ],
        held_out=held_out.compare_trials(search.baseline_trial, [search.best_trial]),
        simulated_for=_list_simulated_fallback_measures(outcome),
        conditions={
            name: held_out.compare_trials(
                search.baseline_trial, [search.best_trial], condition=name
            )
            for name in _list_test_conditions(outcome)
        },
        per_condition=per_condition,
        enhancers={
            name: _summarize_search(enhancer_search, held_out)
            for name, enhancer_search in outcome.tuning.searches.items()
        },
        ratings=outcome.ratings,
        tuning_scenes=len(splits.tune),
        blind=outcome.blind_features,
        scenes=[scene.get_metadata() for scene in splits.test],
        version=version("optenh"),
        exported_trial=exported_trial.number,
        warnings=[*losses, *_list_caveats(outcome)],
        against_unprocessed=held_out.compare_trials(None, exported_trials),
        rooms={
            name: held_out.compare_trials(search.baseline_trial, [search.best_trial], room=name)
            for name in _list_labels(splits.test, "room")
        },
        split={
            Split.TUNE.value: _list_sources(splits.tune),
            Split.TEST.value: _list_sources(splits.test),
        },
        extensions=outcome.extension_count,
        total_trials=sum(outcome.trial_counts),
        evaluations=count_evaluations(outcome.trials),
    )


def _decide_study_verdict(outcome: StudyOutcome) -> Decision:
    search = outcome.tuning.selected_search
    if search.best_trial.number == search.baseline_trial.number:
        return Decision(Verdict.DEFAULTS, _explain_no_improvement(outcome.study, search.trials))
    if failure := outcome.held_out.find_failure([search.best_trial]):
        return Decision(Verdict.DEFAULTS, f"The best trial failed on {failure}.")
    comparisons = outcome.held_out.compare_trials(search.baseline_trial, [search.best_trial])
    return _decide_from_comparisons(outcome, comparisons, "the defaults")


def _decide_from_comparisons(
    outcome: StudyOutcome, comparisons: ComparisonTable, baseline_name: str
) -> Decision:
    study = outcome.study
    simulated_names = _list_simulated_fallback_measures(outcome)
    recorded_measure_names = [
        name for name in study.measures if study.scenes.recordings and name not in simulated_names
    ]
    scene_count = len(outcome.splits.test)
    return decide_verdict(study, comparisons, scene_count, baseline_name, recorded_measure_names)


def _list_simulated_fallback_measures(outcome: StudyOutcome) -> list[str]:
    """Return the measures that need references, if the study's recordings have none."""
    return [
        name
        for name, measure in outcome.study.measures.items()
        if outcome.splits.get_splits_for_measure(measure.needs_reference).is_simulated_fallback
    ]


def _explain_no_improvement(study: StudyConfig, trials: Sequence[TrialRecord]) -> str:
    if len(trials) == 1:
        return "No trial other than the defaults was run."
    qualifiers = []
    if study.problem.is_pareto:
        qualifiers.append(" in one objective without losing in another")
    if study.guards:
        qualifiers.append(" while satisfying the guards")
    sentences = [f"No trial beat the defaults on the tuning scenes{','.join(qualifiers)}."]
    if failed_trials := [trial for trial in trials if trial.state == TrialState.FAILED]:
        sentences.append(
            f"Of {len(trials)} trials, {len(failed_trials)} failed, the first on "
            f"{failed_trials[0].reason.rstrip('.')}."
        )
    sentences.append(
        "The defaults may already suit these scenes. Otherwise, raise trials or search other "
        "parameters."
    )
    if study.guards:
        sentences.append("With more talkers, the guards are easier to satisfy.")
    return " ".join(sentences)


def _is_processing_harmful(outcome: StudyOutcome, exported_trials: Sequence[TrialRecord]) -> bool:
    """Return whether the export and the best trial are both worse than the unprocessed signal."""
    held_out = outcome.held_out
    best_trials = [outcome.tuning.selected_search.best_trial]
    return all(
        is_worse_than_unprocessed(outcome.study.problem, held_out.compare_trials(None, trials))
        for trials in (exported_trials, best_trials)
        if not held_out.find_failure(trials)
    )


def _list_losses(
    outcome: StudyOutcome, exported_trials: Sequence[TrialRecord], *, is_harmful: bool
) -> list[str]:
    """Return sentences on where the export clearly loses to the input or to another enhancer."""
    problem = outcome.study.problem
    held_out = outcome.held_out
    sentences = []
    overall = held_out.compare_trials(None, exported_trials)
    if losses := describe_clear_losses(problem.measures, overall):
        sentence = f"The exported parameters are worse than no processing in {losses}."
        if is_harmful:
            sentence = (
                f"Even the best trial is worse than leaving the audio unprocessed. {sentence}"
            )
        sentences.append(sentence)

    conditions = _list_test_conditions(outcome)
    for condition in conditions if len(conditions) > 1 else []:
        comparisons = held_out.compare_trials(None, exported_trials, condition=condition)
        if losses := describe_clear_losses(problem.measures, comparisons):
            sentences.append(
                f"In the condition {condition}, the exported parameters are worse than no "
                f"processing in {losses}."
            )

    for name, search in outcome.tuning.searches.items():
        if name != outcome.tuning.selected_enhancer:
            comparisons = held_out.compare_trials(search.baseline_trial, exported_trials)
            if losses := describe_clear_losses(problem.constraints, comparisons):
                sentences.append(
                    f"The exported parameters are worse than the defaults of {name} in {losses}."
                )
    return sentences


def _list_caveats(outcome: StudyOutcome) -> list[str]:
    """Return sentences on the limits of the scenes, the scores and the choice of enhancer."""
    problem = outcome.study.problem
    tuning = outcome.tuning
    sentences = [*outcome.splits.warnings, *outcome.warnings]
    if min(outcome.trial_counts) < outcome.study.trials:
        planned_count = max(outcome.study.trials, *outcome.trial_counts) * len(outcome.trial_counts)
        sentences.append(
            f"The time limit ended the search after {sum(outcome.trial_counts)} of {planned_count} "
            "trials. Running the study again continues it."
        )
    for key in ("talker", "room"):
        count = len(_list_labels(outcome.splits.test, key))
        if 0 < count < MIN_CLUSTER_COUNT:
            sentences.append(
                f"The intervals do not cover other {key}s. That needs at least {MIN_CLUSTER_COUNT} "
                f"{key}s in the held-out scenes, which have {count}."
            )
    for name, failure in outcome.held_out.measure_failures.items():
        sentences.append(
            f"The statistics of {name} omit the scenes on which it has no score. The first error "
            f"was on {failure.rstrip('.')}."
        )
    selected_value = problem.scalarize_objectives(tuning.selected_search.best_trial)
    for name, search in tuning.searches.items():
        if problem.scalarize_objectives(search.best_trial) > selected_value:
            sentences.append(
                f"The enhancer {name} has a better objective on the tuning scenes. It was not "
                "selected, because in a guard it is worse than another enhancer's defaults by more "
                "than the margin."
            )
    if outcome.extension_count:
        verdict_count = outcome.extension_count + 1
        sentences.append(
            f"The study was extended, so the held-out scenes have given {verdict_count} verdicts. "
            "Each further verdict raises the chance of a false positive. To confirm the result, "
            "run a new study with another seed and other talkers."
        )
    return sentences


def _list_labels(scenes: Sequence[SceneSpec], key: str) -> list[str]:
    """Return the distinct, non-empty values of one metadata key, sorted."""
    return sorted({str(scene.get_metadata().get(key) or "") for scene in scenes} - {""})


def _list_sources(scenes: Sequence[SceneSpec]) -> SplitSources:
    synthetic_noise_scenes = [s for s in scenes if not s.get_metadata().get("noise_recording")]
    noise = _list_labels(scenes, "noise_recording") + _list_labels(synthetic_noise_scenes, "noise")
    return SplitSources(
        talkers=_list_labels(scenes, "talker"),
        rooms=_list_labels(scenes, "room"),
        noise=sorted(noise),
    )


def _list_test_conditions(outcome: StudyOutcome) -> list[str]:
    """Return those named by the user's data, sorted, then the configured ones in their order."""
    test_conditions = {
        scene.condition
        for scene_set in outcome.held_out.scene_sets.values()
        for scene in scene_set.scenes
    }
    configured = [condition.name for condition in outcome.study.scenes.conditions]
    return [
        *sorted(test_conditions.difference(configured)),
        *(name for name in configured if name in test_conditions),
    ]


def _summarize_search(search: SearchResult, held_out: HeldOutScores) -> EnhancerSummary:
    return EnhancerSummary(
        best_trial=search.best_trial.number,
        tuning={
            System.DEFAULTS: search.baseline_trial.means,
            System.TUNED: search.best_trial.means,
        },
        held_out=held_out.compare_trials(search.baseline_trial, [search.best_trial]),
    )


def _summarize_per_condition(
    outcome: StudyOutcome, shared_trial: TrialRecord
) -> PerConditionSummary | None:
    trials = outcome.tuning.per_condition_trials
    if not trials:
        return None
    comparisons = outcome.held_out.compare_trials(shared_trial, trials)
    if failure := outcome.held_out.find_failure(trials):
        decision = Decision(Verdict.DEFAULTS, f"A condition's best trial failed on {failure}.")
    elif all(trial.params == shared_trial.params for trial in trials):
        reason = "No condition has a trial that beats the shared parameters on its tuning scenes."
        decision = Decision(Verdict.DEFAULTS, reason)
    else:
        decision = _decide_from_comparisons(outcome, comparisons, "one shared set of parameters")
    return PerConditionSummary(
        beats_shared=decision.verdict is Verdict.TUNED,
        reason=decision.reason,
        held_out=comparisons,
        params={trial.condition: trial.params for trial in trials},
    )
