"""The rule of `--fail-if-worse`."""

from collections.abc import Mapping

from optenh.comparison.estimates import Estimate
from optenh.comparison.items import format_count
from optenh.measures import Measure

# In margins. A smaller loss passes even if it is consistent, such as one from rounding to 16 bits.
NEGLIGIBLE_LOSS_MARGINS = 0.1


def list_regressions(
    name: str,
    estimates: Mapping[str, Estimate],
    measures: Mapping[str, Measure],
    failure_count: int,
) -> list[str]:
    """Return a sentence for each reason why a candidate fails the gate.

    Args:
        name: The candidate's name.
        estimates: Its results, by measure name.
        measures: The measures, by name.
        failure_count: The number of items for which it lacks a score.
    """
    sentences = []
    if failure_count:
        sentences.append(f"{name} lacks scores for {format_count(failure_count, 'file')}.")
    for measure_name, estimate in estimates.items():
        measure = measures[measure_name]
        if estimate.gain is None:
            if not failure_count:
                sentences.append(f"{name} and the baseline share no score in {measure_name}.")
            continue
        loss = -estimate.gain
        statement = f"{name} loses {measure.format_score(loss)} in {measure_name}"
        if estimate.is_clear_loss and not is_negligible(loss, measure):
            sentences.append(f"{statement}, and the interval of its gain lies below 0.")
        elif loss > measure.margin:
            sentences.append(f"{statement}, which exceeds the margin of {measure.margin:g}.")
    return sentences


def is_negligible(gain: float, measure: Measure) -> bool:
    """Return whether a gain or a loss is too small to matter."""
    return abs(gain) <= NEGLIGIBLE_LOSS_MARGINS * measure.margin
