"""Means, and paired gains with their intervals, from scores of which some may be missing.

A missing score counts as the measure's worst possible one. Any milder substitute, or omitting the
item, would let a system raise its mean by withholding its worst outputs. Gains omit the items that
the baseline lacks, so that its failures raise no candidate's gain.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from optenh.comparison.items import SHARED_REFERENCE_LABEL
from optenh.comparison.outputs import ERROR_KIND_KEY, ErrorKind
from optenh.measures import Direction, Measure
from optenh.measures.batch import Row
from optenh.measures.pooling import get_weight, linearize_scores
from optenh.stats.clusters import FACTOR_NAMES, Clusters
from optenh.stats.intervals import compute_mean_interval
from optenh.study.verdict import to_json_number

ITEM_FACTOR_NAMES = FACTOR_NAMES | {SHARED_REFERENCE_LABEL: "utterances"}

type Labels = Mapping[str, object]


class Estimate(NamedTuple):
    """One system's result in one measure. An undefined value is None.

    Attributes:
        mean: The mean score. For `wer`, it is pooled over the words.
        gain: The mean paired improvement over the baseline. Above 0 is better in every measure.
        gain_low: The lower bound of its 95 % interval.
        gain_high: The upper bound.
    """

    mean: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None

    @property
    def is_clear_gain(self) -> bool:
        """Whether the interval lies above 0."""
        return self.gain_low is not None and self.gain_low > 0

    @property
    def is_clear_loss(self) -> bool:
        """Whether the interval lies below 0."""
        return self.gain_high is not None and self.gain_high < 0


@dataclass(frozen=True, kw_only=True)
class MeasureScores:
    """One measure's scores of all outputs. The baseline's index is 0.

    Attributes:
        measure: The measure.
        scores: Shape (systems, items), with NaN for a missing score.
        weights: Each item's weight in means, shape (items,).
        is_included: False for an item that no system could have a score for, shape (items,).
        labels: Each item's talker, room and so on.
    """

    measure: Measure
    scores: np.ndarray
    weights: np.ndarray
    is_included: np.ndarray
    labels: Sequence[Labels]

    @classmethod
    def from_rows(
        cls, measure: Measure, rows: Sequence[Sequence[Row]], labels: Sequence[Labels]
    ) -> Self:
        """Collect the scores from `rows`, which has a row for each system and item."""
        scores = np.array([[row.get(measure.name, np.nan) for row in each] for each in rows], float)
        weights = np.array([[get_weight(row.get(measure.name)) for row in each] for each in rows])
        weights = weights.max(axis=0).astype(float)
        has_score = ~np.isnan(scores).all(axis=0)
        if has_score.any():
            weights[~has_score] = weights[has_score].mean()
        error_kinds = np.array([[row.get(ERROR_KIND_KEY) for row in each] for each in rows])
        is_unusable = (error_kinds == ErrorKind.ITEM).any(axis=0)
        has_no_output = (error_kinds == ErrorKind.OUTPUT).all(axis=0)
        return cls(
            measure=measure,
            scores=scores,
            weights=weights,
            is_included=(has_score | has_no_output) & ~is_unusable,
            labels=labels,
        )

    @property
    def is_missing(self) -> np.ndarray:
        """Whether a score counts as the worst possible one, shape (systems, items)."""
        return np.isnan(self.scores) & self.is_included

    @property
    def is_paired(self) -> np.ndarray:
        """Whether an item counts in the gains, shape (items,)."""
        return self.is_included & ~np.isnan(self.scores[0])

    @property
    def item_gains(self) -> np.ndarray:
        """Each output's gain over the baseline's, or NaN; shape (systems, items)."""
        gains = self.measure.direction * (self.scores - self.scores[0])
        return np.where(self.is_included, gains, np.nan)

    def create_clusters(self, is_selected: np.ndarray) -> Clusters:
        """Return the clusters of the selected items."""
        return Clusters.from_metadata(list(compress(self.labels, is_selected)), ITEM_FACTOR_NAMES)

    def compute_estimates(self, is_selected: np.ndarray) -> list[Estimate]:
        """Return each system's estimate over the selected items; `is_selected` is (items,)."""
        in_mean = is_selected & self.is_included
        in_gain = is_selected & self.is_paired
        if not in_mean.any():
            return [Estimate(None, None, None, None)] * len(self.scores)
        scores = np.where(self.is_missing, get_worst_score(self.measure), self.scores)
        means = np.average(scores[:, in_mean], axis=1, weights=self.weights[in_mean])
        if not in_gain.any():
            return [Estimate(to_json_number(mean), None, None, None) for mean in means]

        clusters = self.create_clusters(in_gain)
        values = np.array([linearize_scores(row[in_gain], self.weights[in_gain]) for row in scores])
        estimates = []
        for mean, gains in zip(means, self.measure.direction * (values - values[0]), strict=True):
            low, high = compute_mean_interval(gains, clusters)
            estimates.append(Estimate(*map(to_json_number, (mean, gains.mean(), low, high))))
        return estimates


def get_worst_score(measure: Measure) -> float:
    """Return the measure's worst possible score, or NaN if it is unbounded."""
    lowest, highest = measure.range
    worst_score = lowest if measure.direction is Direction.HIGHER else highest
    return worst_score if math.isfinite(worst_score) else math.nan
