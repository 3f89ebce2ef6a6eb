"""The decision whether tuning improved the scores on the test scenes.

An objective must pass a superiority test: the confidence interval of its improvement lies above 0.
Guards and the remaining objectives must pass a non-inferiority test: their intervals lie above
minus the measure's `margin`. The result must also not be worse than the unprocessed signal.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from optenh.measures import Measure
from optenh.search.objectives import OptimizationProblem
from optenh.stats.clusters import SCENES, Clusters
from optenh.stats.intervals import CONFIDENCE, compute_mean_interval, find_limiting_factor
from optenh.study.config import StudyConfig
from optenh.study.summary import ComparisonTable, MeasureComparison, System, Verdict

# By `MeasureComparison.limited_by`.
REMEDY_MESSAGES = {
    SCENES: "More test scenes would narrow the interval: raise scenes.test.",
    "talkers": "More talkers would narrow the interval: set scenes.speech to librispeech or to "
    "your own speech. More scenes with the same talkers would help little.",
}
# For a table of recordings, which `scenes.test` and `scenes.speech` cannot enlarge.
RECORDING_REMEDY_MESSAGES = {
    SCENES: "More held-out recordings would narrow the interval: add rows to the table.",
    "talkers": "More talkers would narrow the interval: add recordings of other talkers.",
}


class Decision(NamedTuple):
    """A verdict, and the sentences that state its evidence."""

    verdict: Verdict
    reason: str


def get_confidence_level(problem: OptimizationProblem, measure: Measure) -> float:
    """Return the confidence level of the intervals of `measure`.

    Any one objective can make the verdict `tuned`, so the objectives share the error rate
    (Bonferroni). Guards need no correction, since all of them must pass.
    """
    if measure not in problem.objectives:
        return CONFIDENCE
    return 1 - (1 - CONFIDENCE) / len(problem.objectives)


def compare_systems(
    measure: Measure,
    scores: Mapping[System, np.ndarray],
    clusters: Clusters,
    confidence: float = CONFIDENCE,
) -> MeasureComparison:
    """Return each system's mean score and the paired improvement of tuned over defaults.

    Args:
        measure: The measure that produced the scores.
        scores: The scores of each system, shape (scenes,), with NaN for a missing score.
        clusters: The talkers, rooms and recordings that the scenes share.
        confidence: The two-sided confidence level of the interval.
    """
    improvements = measure.direction * (scores[System.TUNED] - scores[System.DEFAULTS])
    interval = compute_mean_interval(improvements, clusters, confidence)
    has_interval = not np.isnan(interval.low)
    return MeasureComparison(
        unprocessed=to_json_number(scores[System.UNPROCESSED].mean()),
        defaults=to_json_number(scores[System.DEFAULTS].mean()),
        tuned=to_json_number(scores[System.TUNED].mean()),
        gain=to_json_number(improvements.mean()),
        gain_low=to_json_number(interval.low),
        gain_high=to_json_number(interval.high),
        confidence=confidence,
        population=clusters.describe_population(),
        clusters=clusters.counts,
        limited_by=find_limiting_factor(improvements, clusters) if has_interval else SCENES,
    )


def to_json_number(value: float) -> float | None:
    """Return `value` as a float, with None for NaN and 0.0 for -0.0."""
    return None if np.isnan(value) else float(value) + 0.0


def decide_verdict(
    study: StudyConfig,
    comparisons: ComparisonTable,
    scene_count: int,
    baseline_name: str = "the defaults",
    recorded_measure_names: Collection[str] = (),
) -> Decision:
    """Apply the superiority and non-inferiority tests.

    Args:
        study: Defines the objectives, the guards and the reported measures.
        comparisons: The statistics of each measure on the test scenes.
        scene_count: The number of test scenes, for the reason.
        baseline_name: What the reason calls the baseline.
        recorded_measure_names: The measures that were scored on a table of recordings.
    """

    def suggest_remedy(measure: Measure, threshold: float) -> str:
        is_recorded = measure.name in recorded_measure_names
        return _suggest_remedy(comparisons[measure.name], threshold, is_recorded=is_recorded)

    problem = study.problem
    improved_objectives = [
        objective
        for objective in problem.objectives
        if _get_lower_bound(comparisons[objective.name]) > 0
    ]
    improvements = " and ".join(
        format_improvement(objective, comparisons[objective.name])
        for objective in improved_objectives or problem.objectives
    )
    evidence = f"On {scene_count} held-out scenes, the gain over {baseline_name} is {improvements}."
    population = format_population(comparisons[problem.objectives[0].name])
    if not improved_objectives:
        closest = max(problem.objectives, key=lambda m: (comparisons[m.name].gain or 0) / m.margin)
        remedy = suggest_remedy(closest, threshold=0)
        reason = f"{evidence} That does not confirm an improvement. {population} {remedy}"
        return Decision(Verdict.DEFAULTS, reason)

    other_measures = [measure for measure in problem.measures if measure not in improved_objectives]
    for measure in other_measures:
        comparison = comparisons[measure.name]
        if _get_lower_bound(comparison) <= -measure.margin:
            role = "guard" if measure in problem.constraints else "objective"
            return Decision(
                Verdict.DEFAULTS,
                f"{evidence} But the {role} {measure.label} may have lost more than its margin of "
                f"{measure.margin:g}: the gain is {format_improvement(measure, comparison)}. "
                f"{population} {suggest_remedy(measure, threshold=-measure.margin)}",
            )

    sentences = [evidence]
    if other_measures:
        margins = " and ".join(f"{m.label} ({m.margin:g})" for m in other_measures)
        sentences.append(f"Any loss against {baseline_name} is within the margin of {margins}.")
    else:
        sentences.append("The study has no guard, so the audio may be worse in other respects.")
    sentences.append(population)
    if regressions := _list_regressions(study.measures, comparisons):
        sentences.append(f"The tuned parameters are worse in {' and '.join(regressions)}.")
    return Decision(Verdict.TUNED, " ".join(sentences))


def is_worse_than_unprocessed(problem: OptimizationProblem, comparisons: ComparisonTable) -> bool:
    """Return whether a setting clearly loses in one objective, and clearly gains in none.

    Args:
        problem: Defines the objectives.
        comparisons: Of the setting, as `tuned`, with the unprocessed signal, as `defaults`.
    """
    rows = [comparisons[objective.name] for objective in problem.objectives]
    has_gain = any(_get_lower_bound(row) > 0 for row in rows)
    return any(row.is_clear_loss for row in rows) and not has_gain


def describe_clear_losses(measures: Sequence[Measure], comparisons: ComparisonTable) -> str:
    """Return a phrase for the `measures` whose interval lies below 0, or "" if there are none."""
    return " and ".join(
        f"{measure.label} by {measure.format_score(-comparison.gain)} "
        f"({_format_interval(measure, comparison)})"
        for measure in measures
        if (comparison := comparisons.get(measure.name))
        and comparison.gain is not None
        and comparison.is_clear_loss
    )


def _suggest_remedy(comparison: MeasureComparison, threshold: float, *, is_recorded: bool) -> str:
    """Return what would help an interval whose lower bound is not above `threshold`."""
    if comparison.gain is None or comparison.gain <= threshold:
        tuning_data = "recordings" if is_recorded else "scenes (scenes.tune)"
        return (
            "The result on the tuning scenes did not hold on the held-out scenes. Use more tuning "
            f"{tuning_data} and more trials; more test scenes would help little."
        )
    factor = comparison.limited_by
    messages = RECORDING_REMEDY_MESSAGES if is_recorded else REMEDY_MESSAGES
    return messages.get(factor, f"More {factor} would narrow the interval.")


def _get_lower_bound(comparison: MeasureComparison) -> float:
    return -np.inf if comparison.gain_low is None else comparison.gain_low


def format_improvement(measure: Measure, comparison: MeasureComparison) -> str:
    """Return a phrase such as "+0.280 in PESQ (95 % interval +0.120 to +0.430)"."""
    mean = measure.format_score(comparison.gain, "+")
    return f"{mean} in {measure.label} ({_format_interval(measure, comparison)})"


def format_population(comparison: MeasureComparison) -> str:
    """Return the sentence that says what the interval of `comparison` generalises over."""
    return f"Intervals cover {comparison.population}."


def _format_interval(measure: Measure, comparison: MeasureComparison) -> str:
    ci_low = measure.format_score(comparison.gain_low, "+")
    ci_high = measure.format_score(comparison.gain_high, "+")
    return f"{comparison.confidence_text} interval {ci_low} to {ci_high}"


def _list_regressions(measures: Mapping[str, Measure], comparisons: ComparisonTable) -> list[str]:
    """Describe each measure whose entire confidence interval lies below minus its margin."""
    regressions = []
    for name, measure in measures.items():
        comparison = comparisons.get(name)
        if comparison is None or comparison.gain is None or comparison.gain_high is None:
            continue
        if comparison.gain_high < -measure.margin:
            regressions.append(f"{measure.label} by {measure.format_score(-comparison.gain)}")
    return regressions
