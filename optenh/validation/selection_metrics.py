"""How well a measure selects the output that listeners prefer among outputs of one input."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optenh._internal.jit import kernel


class SelectionMetrics(NamedTuple):
    """The selection metrics over all groups. They are NaN if no group has two files.

    Attributes:
        hit_rate: The fraction of groups whose top-scoring file has the top rating.
        regret: The mean of the top rating minus the rating of the top-scoring file.
        pair_agreement: The fraction of differently rated pairs that the scores order correctly.
    """

    hit_rate: float
    regret: float
    pair_agreement: float


class RatioTerms(NamedTuple):
    """The terms of a metric `sum(numerator) / sum(denominator)`, each of shape (groups,)."""

    numerator: np.ndarray
    denominator: np.ndarray


@dataclass(frozen=True, kw_only=True)
class GroupSelections:
    """The outcome in each group of at least two files, as arrays of shape (groups,).

    Tied scores give the expected outcome of breaking the tie at random.

    Attributes:
        rows: The row index of the group's first file.
        hits: The fraction of the top-scoring files that have the top rating.
        regrets: The top rating minus the mean rating of the top-scoring files.
        pair_counts: The number of pairs with different ratings.
        concordant_counts: How many of those pairs the scores order correctly. A tie counts half.
    """

    rows: np.ndarray
    hits: np.ndarray
    regrets: np.ndarray
    pair_counts: np.ndarray
    concordant_counts: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray, ratings: np.ndarray, groups: np.ndarray) -> Self:
        """Evaluate the selections. Constant scores give the outcome of random selection.

        Args:
            scores: Higher is better. Files with a NaN score are ignored. Shape (files,).
            ratings: The mean ratings, shape (files,).
            groups: The group index of each file, shape (files,).
        """
        rows = np.flatnonzero(np.isfinite(scores))
        rows = rows[np.argsort(groups[rows], kind="stable")]
        _, starts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
        has_alternatives = sizes > 1
        starts = starts[has_alternatives]
        hits, regrets, pair_counts, concordant_counts = _evaluate_groups(
            scores[rows], ratings[rows], starts, sizes[has_alternatives]
        )
        return cls(
            rows=rows[starts],
            hits=hits,
            regrets=regrets,
            pair_counts=pair_counts,
            concordant_counts=concordant_counts,
        )

    def get_ratio_terms(self) -> dict[str, RatioTerms]:
        """Return the terms of each field of `SelectionMetrics`, for the jackknife."""
        ones = np.ones(len(self.rows))
        return {
            "hit_rate": RatioTerms(self.hits, ones),
            "regret": RatioTerms(self.regrets, ones),
            "pair_agreement": RatioTerms(self.concordant_counts, self.pair_counts),
        }

    def compute_metrics(self) -> SelectionMetrics:
        """Return the metrics over all groups."""
        ratios = {
            name: float(terms.numerator.sum() / (terms.denominator.sum() or np.nan))
            for name, terms in self.get_ratio_terms().items()
        }
        return SelectionMetrics(**ratios)


@kernel
def _evaluate_groups(
    scores: np.ndarray, ratings: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the hits, regrets, pair counts and concordant counts of contiguous groups."""
    group_count = len(starts)
    hits = np.zeros(group_count)
    regrets = np.zeros(group_count)
    pair_counts = np.zeros(group_count)
    concordant_counts = np.zeros(group_count)
    for group in range(group_count):
        end = starts[group] + sizes[group]
        group_scores = scores[starts[group] : end]
        group_ratings = ratings[starts[group] : end]
        selected_ratings = group_ratings[group_scores == group_scores.max()]
        hits[group] = (selected_ratings == group_ratings.max()).mean()
        regrets[group] = (group_ratings.max() - selected_ratings).mean()

        pair_count = 0
        higher_count = 0
        higher_or_tied_count = 0
        for i in range(len(group_scores)):
            for j in range(len(group_scores)):
                # Conditional expressions compile without branches, so that this loop vectorises.
                is_preferred = group_ratings[i] > group_ratings[j]
                is_higher = group_scores[i] > group_scores[j]
                is_higher_or_tied = group_scores[i] >= group_scores[j]
                pair_count += 1 if is_preferred else 0
                higher_count += 1 if is_preferred & is_higher else 0
                higher_or_tied_count += 1 if is_preferred & is_higher_or_tied else 0
        pair_counts[group] = pair_count
        concordant_counts[group] = (higher_count + higher_or_tied_count) / 2
    return hits, regrets, pair_counts, concordant_counts
