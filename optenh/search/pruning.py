"""The rule that stops a trial early, and the order in which a trial's scenes are scored.

The method is racing (Maron and Moore, NIPS 1993; Birattari et al., GECCO 2002). All trials are
scored on the same scenes, so their paired differences vary far less than their scores, and a few
scenes decide most comparisons. Optuna's `BasePruner` is not used, since it supports neither
constraints nor several objectives.
"""

from collections.abc import Iterator
from math import ceil, sqrt
from typing import Protocol

import numpy as np
from scipy.special import stdtrit

FIRST_RUNG_SCENES = 2
RUNG_GROWTH_FACTOR = 1.5


class Pruner(Protocol):
    """Decides from a trial's partial scores whether it has lost a comparison."""

    def should_prune(self, excess_gains: np.ndarray, confidence: float) -> bool:
        """Return whether the mean of `excess_gains` over all scenes is likely to be below 0.

        Args:
            excess_gains: The gain over another trial less the required gain, shape (scenes,). NaN
                marks a scene that has not been scored.
            confidence: The probability that a trial with a mean of exactly 0 passes this check.
                A confidence of 1 never prunes.
        """


class PairedTTestPruner(Pruner):
    """Prunes by a one-sided paired t-test on the scenes scored so far."""

    def should_prune(self, excess_gains: np.ndarray, confidence: float) -> bool:
        """Return whether the upper confidence bound of the mean is below 0."""
        values = excess_gains[~np.isnan(excess_gains)]
        scored_count = len(values)
        if scored_count < 2 or confidence == 1:
            return False
        mean = values.sum() / scored_count
        if mean >= 0:
            return False
        variance = (values - mean) @ (values - mean) / (scored_count - 1)
        # The scenes are drawn without replacement, hence the finite population correction.
        standard_error = sqrt(variance * (1 / scored_count - 1 / len(excess_gains)))
        return bool(mean + stdtrit(scored_count - 1, confidence) * standard_error < 0)


class NopPruner(Pruner):
    """Never prunes, so that every trial of an unscreened search is scored on all scenes."""

    def should_prune(self, excess_gains: np.ndarray, confidence: float) -> bool:
        """Return False."""
        return False


def generate_rungs(
    scene_count: int, trial_number: int, min_first_size: int = FIRST_RUNG_SCENES
) -> Iterator[list[int]]:
    """Yield all scene indices in groups of growing size. Pruning is checked between the groups.

    The first scene rotates with `trial_number`, so that no single scene decides all pruning. The
    first groups are merged until they have `min_first_size` scenes.
    """
    scene_order = [(FIRST_RUNG_SCENES * trial_number + i) % scene_count for i in range(scene_count)]
    start = 0
    end = FIRST_RUNG_SCENES
    while start < scene_count:
        if end >= min_first_size:
            yield scene_order[start:end]
            start = end
        end = FIRST_RUNG_SCENES * ceil(RUNG_GROWTH_FACTOR * end / FIRST_RUNG_SCENES)
