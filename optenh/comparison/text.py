"""The sentences that the terminal and the page both show."""

import math
from collections import defaultdict
from collections.abc import Sequence

from optenh.comparison.estimates import Estimate, get_worst_score
from optenh.comparison.gate import is_negligible
from optenh.comparison.items import format_count
from optenh.comparison.result import Comparison
from optenh.measures import Measure
from optenh.stats.intervals import CONFIDENCE


def format_interval(estimate: Estimate, measure: Measure) -> str:
    """Return text such as "+0.01 to +0.12", or a dash."""
    if estimate.gain_low is None:
        return "–"
    low, high = (measure.format_score(x, "+") for x in (estimate.gain_low, estimate.gain_high))
    return f"{low} to {high}"


def describe_candidate(comparison: Comparison, name: str) -> str:
    """Return a sentence that says in which measures a candidate differs from the baseline."""
    labels = defaultdict(list)
    for measure_name, estimate in comparison.estimates[name].items():
        measure = comparison.measures[measure_name]
        labels[_describe_outcome(estimate, measure)].append(measure.label)
    clauses = [f"{outcome} in {_join_words(each)}" for outcome, each in labels.items()]
    sentence = f"Compared with {comparison.baseline}, {name} is {', and '.join(clauses)}."
    if failure_count := sum(failure.system == name for failure in comparison.failures):
        sentence += f" It lacks scores for {format_count(failure_count, 'file')}."
    return sentence


def describe_gains(comparison: Comparison) -> str:
    """Return sentences that define the gains and their intervals."""
    population = next(iter(comparison.populations.values()))
    return (
        f"A gain is the mean improvement over {comparison.baseline} on the same files, so a "
        f"positive gain is better.\nThe {100 * CONFIDENCE:g} % intervals cover {population}."
    )


def describe_failure_rule(comparison: Comparison) -> str:
    """Return sentences that say how missing scores are counted."""
    worst_scores = {name: get_worst_score(each) for name, each in comparison.measures.items()}
    substitutes = [
        f"{name}: no worst score, so no mean" if math.isnan(score) else f"{name}: {score:g}"
        for name, score in worst_scores.items()
    ]
    text = f"A missing score counts as the worst possible score ({'; '.join(substitutes)})."
    if any(failure.system == comparison.baseline for failure in comparison.failures):
        text += " The gains omit the files for which the baseline has no score."
    return text


def _join_words(words: Sequence[str]) -> str:
    """Return text such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _describe_outcome(estimate: Estimate, measure: Measure) -> str:
    if estimate.gain is None:
        return "not comparable"
    if (estimate.is_clear_gain or estimate.is_clear_loss) and is_negligible(estimate.gain, measure):
        return "negligibly different"
    if estimate.is_clear_gain:
        return "better"
    if estimate.is_clear_loss:
        return "worse"
    return "worse on average" if estimate.gain < -measure.margin else "not clearly different"
