"""The suitability of a measure as a tuning objective, and the text that reports it.

`table` has one row of metrics for each measure, as in `ScaleAnalysis.table`.
"""

from dataclasses import dataclass
from enum import StrEnum

import pandas

from optenh.ratings.aggregation import AggregatedRatings
from optenh.validation.selection_metrics import SelectionMetrics

MIN_PEARSON = 0.7  # Explains about half of the variance of the ratings.
MIN_PAIR_AGREEMENT = 0.7  # Over two concordant pairs for each discordant one.
MIN_PEARSON_LOWER_BOUND = 0.5
MIN_PAIR_AGREEMENT_LOWER_BOUND = 0.6
MAX_RELATIVE_REGRET = 0.6  # Relative to random selection.
MIN_NEW_SYSTEMS_PEARSON = 0.5
MIN_SYSTEMS_TO_CROSS_VALIDATE = 4
MIN_UTTERANCE_COUNT = 4
MIN_SCORED_FRACTION = 0.9


class Suitability(StrEnum):
    """The values of the column `standing`."""

    FIT = "fit"  # Selects and correlates well.
    UNPROVEN = "unproven"  # The same, but on insufficient evidence.
    PARTIAL = "partial"  # Selects well, but correlates less.
    UNFIT = "unfit"
    UNDEFINED = "undefined"  # Too few files, or constant scores or ratings.


@dataclass(frozen=True, kw_only=True)
class SampleCounts:
    """The sample sizes of one test and scale. The field names are keys of `result.json`.

    Attributes:
        files: The rated files.
        utterances: The distinct utterances.
        systems: The named systems.
        groups: The inputs that have at least two outputs to select from.
        pairs: The differently rated pairs within those groups.
    """

    files: int
    utterances: int
    systems: int
    groups: int
    pairs: int


def classify_suitability(
    metrics: pandas.Series, counts: SampleCounts, random_selection: SelectionMetrics
) -> Suitability:
    """Classify a measure by its table row, `metrics`.

    Comparisons with NaN are false, so a metric that the ratings cannot provide fails no check.
    """
    if pandas.isna(metrics.pearson):
        return Suitability.UNDEFINED
    max_regret = MAX_RELATIVE_REGRET * random_selection.regret
    if metrics.pair_agreement < MIN_PAIR_AGREEMENT or metrics.regret > max_regret:
        return Suitability.UNFIT
    if metrics.pearson < MIN_PEARSON:
        selects_reliably = metrics.pair_agreement_low >= MIN_PAIR_AGREEMENT_LOWER_BOUND
        return Suitability.PARTIAL if selects_reliably else Suitability.UNFIT
    fails_on_new_systems = (
        counts.systems >= MIN_SYSTEMS_TO_CROSS_VALIDATE
        and metrics.new_systems_pearson < MIN_NEW_SYSTEMS_PEARSON
    )
    lacks_evidence = (
        counts.utterances < MIN_UTTERANCE_COUNT
        or metrics.n < MIN_SCORED_FRACTION * counts.files
        or metrics.pearson_low < MIN_PEARSON_LOWER_BOUND
        or metrics.pair_agreement_low < MIN_PAIR_AGREEMENT_LOWER_BOUND
        or fails_on_new_systems
    )
    return Suitability.UNPROVEN if lacks_evidence else Suitability.FIT


def select_recommended_measure(table: pandas.DataFrame) -> str | None:
    """Return the fit measure with the largest sum of Pearson and pair agreement, if any."""
    suitable = table[table.standing == Suitability.FIT]
    if suitable.empty:
        return None
    return str((suitable.pearson + suitable.pair_agreement.fillna(0)).idxmax())


def format_recommendation(
    table: pandas.DataFrame, comparisons: pandas.DataFrame, random_selection: SelectionMetrics
) -> str:
    """Return the text that recommends a measure, or names the best unsuitable one.

    Args:
        table: The metrics of each measure.
        comparisons: The result of `compare_measures`.
        random_selection: The selection metrics of choosing an output at random.
    """
    if table.pearson.isna().all():
        return "No measure can be judged: that takes three files whose scores and ratings vary."

    def format_evidence(measure_name: str) -> str:
        evidence = _format_metrics(table.loc[measure_name], random_selection)
        if names := _list_unseparated_measures(measure_name, comparisons):
            evidence += f". Its correlation is not clearly above that of {', '.join(names)}"
        return evidence

    if name := select_recommended_measure(table):
        return f"Tune with {name}. It {format_evidence(name)}."
    unproven = table[table.standing == Suitability.UNPROVEN]
    if not unproven.empty:
        name = str(unproven.pearson.idxmax())
        return (
            f"No measure is shown to be fit to tune with, but {name} may be: rate more utterances "
            f"and systems. It {format_evidence(name)}."
        )
    partial = table[table.standing == Suitability.PARTIAL]
    if partial.empty:
        name = str(table.pearson.idxmax())
        next_step = "Try other measures."
    else:
        name = str(partial.pearson.idxmax())
        next_step = f"If you tune with {name}, confirm the result in a listening test."
    return (
        f"No measure tried is fit to tune with. The best, {name}, {format_evidence(name)}. "
        f"{next_step}"
    )


def _list_unseparated_measures(name: str, comparisons: pandas.DataFrame) -> list[str]:
    """Return the measures for which the interval of `name`'s advantage in Pearson reaches 0."""
    names = []
    for pair in comparisons.to_dict("records"):
        if pair["first"] == name and pair["difference_low"] <= 0:
            names.append(pair["second"])
        elif pair["second"] == name and pair["difference_high"] >= 0:
            names.append(pair["first"])
    return names


def list_notes(
    ratings: AggregatedRatings, table: pandas.DataFrame, counts: SampleCounts
) -> list[str]:
    """Return one sentence for each exclusion and each limitation of the data."""
    notes = [
        f"Listener {listener} is left out: {reason}."
        for listener, reason in ratings.screened_out.items()
    ]
    if ratings.excluded_item_count:
        notes.append(
            f"{ratings.excluded_item_count} hidden references, anchors or excluded files are "
            "left out."
        )
    if counts.utterances > 1:
        notes.append(
            f"Intervals cover new utterances ({counts.utterances} tested), with the same systems "
            "and listeners."
        )
    else:
        notes.append("With only one utterance, there are no intervals.")
    if counts.groups == 0:
        notes.append("No two files are known to share an input, so picks can't be judged.")
    if counts.systems < 2:
        notes.append("Without two named systems, nothing is known about new processing.")
    for name, scored_count in table.n[table.n < counts.files].items():
        missing_count = counts.files - scored_count
        notes.append(f"{name} lacks a score for {missing_count} of {counts.files} files.")
    return notes


def _format_metrics(metrics: pandas.Series, random_selection: SelectionMetrics) -> str:
    text = f"correlates at {metrics.pearson:.2f}"
    if pandas.notna(metrics.pearson_low):
        text += f" (95 % interval {metrics.pearson_low:.2f} to {metrics.pearson_high:.2f})"
    if pandas.notna(metrics.pair_agreement):
        text += (
            f" and orders {100 * metrics.pair_agreement:.0f} % of pairs as the listeners do. "
            f"The output that it selects is rated {metrics.regret:.2f} below the best output on "
            f"average, against {random_selection.regret:.2f} for a random pick"
        )
    return text
