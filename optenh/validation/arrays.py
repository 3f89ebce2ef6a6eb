"""The ratings, scores and groupings of one test and scale as NumPy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas

from optenh.measures import Direction
from optenh.ratings.aggregation import AggregatedRatings
from optenh.ratings.columns import INTELLIGIBILITY
from optenh.ratings.votes import SCORE_PREFIX


@dataclass(frozen=True, kw_only=True)
class RatingArrays:
    """Arrays of shape (files,). Group indices start at 0 and do not depend on the row order.

    Attributes:
        ratings: The mean ratings.
        scores: The scores by measure, negated if lower is better. A missing score is NaN.
        utterances: The utterance indices.
        systems: The system indices.
        inputs: Files with the same index were processed from one utterance in one condition, and
            for one listener if `listeners` is set.
        listeners: The listener indices, only for intelligibility with one listener for each file.
    """

    ratings: np.ndarray
    scores: dict[str, np.ndarray]
    utterances: np.ndarray
    systems: np.ndarray
    inputs: np.ndarray
    listeners: np.ndarray | None

    @classmethod
    def from_ratings(cls, ratings: AggregatedRatings, directions: Mapping[str, Direction]) -> Self:
        """Extract the arrays of `ratings`, with the scores of the measures in `directions`."""
        items = ratings.items
        # A file with neither an utterance nor a reference is the only member of its utterance.
        item_labels = items.file + "\n" + items.system + "\n" + items.condition
        utterance_labels = items.utterance.where(items.utterance != "", items.reference)
        utterance_labels = utterance_labels.where(utterance_labels != "", item_labels)
        input_labels = utterance_labels + "\n" + items.condition
        listeners = None
        if ratings.scale == INTELLIGIBILITY and (items.listener != "").all():
            input_labels += items.listener
            listeners = _encode_labels(items.listener)
        return cls(
            ratings=items.rating.to_numpy(float),
            scores={
                name: direction * items[SCORE_PREFIX + name].to_numpy(float)
                for name, direction in directions.items()
            },
            utterances=_encode_labels(utterance_labels),
            systems=_encode_labels(items.system),
            inputs=_encode_labels(input_labels),
            listeners=listeners,
        )

    @property
    def groupings(self) -> dict[str, np.ndarray]:
        """The groups to hold out in cross-validation, by the prefix of their metrics' names."""
        groupings = {"new_utterances": self.utterances, "new_systems": self.systems}
        if self.listeners is not None:
            groupings["new_listeners"] = self.listeners
        return groupings


def _encode_labels(labels: pandas.Series) -> np.ndarray:
    indices, _ = pandas.factorize(labels.str.casefold(), sort=True)
    return indices
