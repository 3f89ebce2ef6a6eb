"""The statistical analysis of all measures for one listening test on one scale."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas

from optenh.measures import Direction
from optenh.ratings.aggregation import AggregatedRatings
from optenh.ratings.columns import INTELLIGIBILITY
from optenh.stats.correlation import compute_noise_ceiling, compute_pearson
from optenh.stats.cross_validation import cross_validate
from optenh.stats.mapping import MappingFitter, MappingName, fit_linear, fit_logistic
from optenh.validation.arrays import RatingArrays
from optenh.validation.comparisons import compare_measures
from optenh.validation.measure_metrics import (
    compute_correlation_metrics,
    compute_mapped_metrics,
    compute_selection_metrics,
)
from optenh.validation.recommendation import (
    SampleCounts,
    classify_suitability,
    format_recommendation,
    list_notes,
    select_recommended_measure,
)
from optenh.validation.selection_metrics import GroupSelections, SelectionMetrics

UNDEFINED_CORRELATION_RANK = -2  # Replaces NaN, to rank it below every correlation.
# The mapping to use in cross-validation. A cubic does not extrapolate beyond its training scores.
HELD_OUT_FITTERS: dict[MappingName, MappingFitter] = {"cubic": fit_linear, "logistic": fit_logistic}


@dataclass(frozen=True, kw_only=True)
class ScaleAnalysis:
    """The results for one test and scale. `docs/validation.md` defines each metric.

    Attributes:
        ratings: The mean ratings and the scores.
        arrays: The same data as arrays.
        table: The metrics and the `standing`, with one row for each measure.
        conditions: The Pearson correlation of each measure (row) within each condition (column).
        comparisons: The significance tests, with one row for each pair of measures.
        random_selection: The selection metrics of choosing an output at random.
        best_measure_metrics: The cross-validated metrics of using the best measure of each fold.
        noise_ceiling: The Pearson correlation that a perfect measure would reach.
        counts: The sample sizes.
        mapping_name: The mapping from scores to ratings.
    """

    ratings: AggregatedRatings
    arrays: RatingArrays
    table: pandas.DataFrame
    conditions: pandas.DataFrame
    comparisons: pandas.DataFrame
    random_selection: SelectionMetrics
    best_measure_metrics: dict[str, float]
    noise_ceiling: float
    counts: SampleCounts
    mapping_name: MappingName

    @property
    def recommended(self) -> str | None:
        """The name of the recommended measure, or None if no measure is fit to tune with."""
        return select_recommended_measure(self.table)

    @property
    def recommendation(self) -> str:
        """The recommendation and its evidence, as text."""
        return format_recommendation(self.table, self.comparisons, self.random_selection)

    @property
    def notes(self) -> list[str]:
        """The exclusions and the limitations of the data, as sentences."""
        return list_notes(self.ratings, self.table, self.counts)

    def to_dict(self) -> dict[str, Any]:
        """Return an entry of `results` in `result.json`. Undefined metrics are still NaN."""
        return {
            "test": self.ratings.test,
            "scale": self.ratings.scale,
            "mapping": self.mapping_name,
            "recommended": self.recommended,
            "recommendation": self.recommendation,
            "notes": self.notes,
            **asdict(self.counts),
            "listeners": self.ratings.listener_count,
            "screened_out": self.ratings.screened_out,
            "noise_ceiling": self.noise_ceiling,
            "measures": self.table.to_dict("index"),
            "conditions": self.conditions.to_dict("index"),
            "random": self.random_selection._asdict(),
            "choice": self.best_measure_metrics,
            "comparisons": self.comparisons.to_dict("records"),
        }


def analyze_ratings(
    ratings: AggregatedRatings,
    directions: Mapping[str, Direction],
    mapping_name: MappingName | None = None,
) -> ScaleAnalysis:
    """Compute all statistics for one test and scale.

    Args:
        ratings: The mean ratings, with a score column for each measure in `directions`.
        directions: Whether higher or lower is better, by measure name.
        mapping_name: The default is logistic for intelligibility and cubic for other scales.
    """
    if mapping_name is None:
        mapping_name = "logistic" if ratings.scale == INTELLIGIBILITY else "cubic"
    items = ratings.items
    arrays = RatingArrays.from_ratings(ratings, directions)

    constant_scores = np.zeros(len(items))
    random_selections = GroupSelections.from_scores(constant_scores, arrays.ratings, arrays.inputs)
    random_selection = random_selections.compute_metrics()
    counts = SampleCounts(
        files=len(items),
        utterances=len(set(arrays.utterances)),
        systems=len(set(items.system) - {""}),
        groups=len(random_selections.rows),
        pairs=int(random_selections.pair_counts.sum()),
    )

    conditions = _compute_condition_correlations(items, arrays)
    table = _build_metrics_table(ratings, arrays, conditions=conditions, mapping_name=mapping_name)
    table["standing"] = [
        classify_suitability(metrics, counts, random_selection).value
        for _, metrics in table.iterrows()
    ]
    return ScaleAnalysis(
        ratings=ratings,
        arrays=arrays,
        table=table,
        conditions=conditions,
        comparisons=compare_measures(arrays, table),
        random_selection=random_selection,
        best_measure_metrics=cross_validate(
            partial(_select_best_scores, arrays),
            arrays.ratings,
            arrays.groupings,
            HELD_OUT_FITTERS[mapping_name],
        ),
        noise_ceiling=compute_noise_ceiling(
            arrays.ratings, items["std"].to_numpy(float), items.votes.to_numpy(float)
        ),
        counts=counts,
        mapping_name=mapping_name,
    )


def _build_metrics_table(
    ratings: AggregatedRatings,
    arrays: RatingArrays,
    *,
    conditions: pandas.DataFrame,
    mapping_name: MappingName,
) -> pandas.DataFrame:
    condition_means = conditions.mean(axis=1)

    def compute_row(name: str) -> dict[str, float]:
        scores = arrays.scores[name]
        row = compute_correlation_metrics(scores, arrays, condition_pearson=condition_means[name])
        row |= compute_mapped_metrics(scores, ratings, arrays.utterances, mapping_name)
        row |= compute_selection_metrics(scores, arrays)
        row |= cross_validate(
            lambda train_mask: scores,
            arrays.ratings,
            arrays.groupings,
            HELD_OUT_FITTERS[mapping_name],
        )
        return row

    return pandas.DataFrame([compute_row(name) for name in arrays.scores], index=conditions.index)


def _compute_condition_correlations(
    items: pandas.DataFrame, arrays: RatingArrays
) -> pandas.DataFrame:
    """Return the Pearson correlation of each measure (row) within each named condition."""
    rows_by_condition = {
        condition: rows
        for condition, rows in items.groupby("condition").indices.items()
        if condition
    }
    correlations = [
        [
            _correlate_finite_scores(scores[rows], arrays.ratings[rows])
            for rows in rows_by_condition.values()
        ]
        for scores in arrays.scores.values()
    ]
    return pandas.DataFrame(
        correlations,
        index=pandas.Index(arrays.scores, name="measure"),
        columns=list(rows_by_condition),
        dtype=float,
    )


def _select_best_scores(arrays: RatingArrays, train_mask: np.ndarray) -> np.ndarray:
    """Return all scores of the measure with the highest correlation on the training rows."""
    candidates = list(arrays.scores.values())
    correlations = [
        _correlate_finite_scores(scores[train_mask], arrays.ratings[train_mask])
        for scores in candidates
    ]
    return candidates[np.nan_to_num(correlations, nan=UNDEFINED_CORRELATION_RANK).argmax()]


def _correlate_finite_scores(scores: np.ndarray, ratings: np.ndarray) -> float:
    is_scored = np.isfinite(scores)
    return compute_pearson(scores[is_scored], ratings[is_scored])
