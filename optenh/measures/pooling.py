"""Means of scores that are ratios of counts, such as word errors over words.

The mean of such scores is the sum of the numerators over the sum of the denominators. Each score
therefore has its denominator as a weight, which depends on the scene and not on the system.
Every function here treats a plain float as a score of weight 1, so it serves all measures.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

type ScoreLists = Mapping[str, Sequence[float | None]]  # By measure name; None if not scored.


class WeightedScore(float):
    """A score with a positive `weight` in means. Arithmetic on it returns a plain float."""

    weight: float

    def __new__(cls, value: float, weight: float = 1) -> Self:
        score = super().__new__(cls, value)
        score.weight = weight
        return score


def get_weight(score: float | None) -> float:
    """Return the weight of `score`, which is 1 unless it is a `WeightedScore`."""
    return score.weight if isinstance(score, WeightedScore) else 1


def get_relative_weights(scores: Iterable[float | None]) -> np.ndarray:
    """Return the weights of `scores`, scaled to a mean of 1, shape (scores,)."""
    weights = np.array([get_weight(score) for score in scores], float)
    return weights / weights.mean()


def compute_pooled_mean(scores: Iterable[float | None]) -> float:
    """Return the weighted mean of at least one score, or NaN if any is None."""
    terms = [(math.nan if score is None else score, get_weight(score)) for score in scores]
    total_weight = math.fsum(weight for _, weight in terms)
    return math.fsum(score * weight for score, weight in terms) / total_weight


def average_scores(scores: Iterable[float]) -> float:
    """Return one scene's score from those of its ears or listeners, with their mean weight."""
    scores = list(scores)
    mean = compute_pooled_mean(scores)
    if not isinstance(scores[0], WeightedScore):
        return mean
    return WeightedScore(mean, sum(map(get_weight, scores)) / len(scores))


def linearize_scores(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return values whose plain mean is the weighted mean of `scores`, shape (scenes,).

    This is the Taylor linearisation of a ratio estimator (Woodruff, JASA, 1971): an interval for
    the plain mean of the values, or of their paired differences, holds for the weighted mean.
    Call it after selecting the scenes. With equal `weights`, it returns `scores`.
    """
    if len(np.unique(weights)) <= 1:
        return scores
    mean = np.average(scores, weights=weights)
    return mean + (scores - mean) * weights / weights.mean()


def extract_weights(scores: ScoreLists) -> dict[str, list[float]]:
    """Return the weights of the measures that have any, in a form that JSON can store."""
    return {
        name: [get_weight(score) for score in row]
        for name, row in scores.items()
        if any(isinstance(score, WeightedScore) for score in row)
    }


def attach_weights(
    scores: ScoreLists, weights: Mapping[str, Sequence[float]]
) -> dict[str, list[float | None]]:
    """Return `scores` with the `weights` that `extract_weights` returned."""
    weighted_scores = {name: list(row) for name, row in scores.items()}
    for name, row_weights in weights.items():
        weighted_scores[name] = [
            None if score is None else WeightedScore(score, weight)
            for score, weight in zip(scores[name], row_weights, strict=True)
        ]
    return weighted_scores
