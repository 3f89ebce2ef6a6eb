"""The evidence that a trial needs on the tuning scenes to satisfy a guard.

A search drives a guard that trades against the objective to its boundary. If that boundary is a
tie with the baseline, the winner loses on new talkers and in rooms unlike the average one. So a
guard's mean gain must be at least 0, and also large enough that neither the lower bound of its
interval nor the mean of any condition shows more than a small loss. It must also be large enough
that the verdict is likely to confirm the guard with the test split's talkers. The required gain
grows with the spread of the gains, so it stays 0 for a guard that the parameters hardly affect.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from optenh.measures import Measure
from optenh.search.trial import SceneRow, compute_scene_gains
from optenh.stats.clusters import Clusters
from optenh.stats.intervals import compute_critical_value, compute_mean_interval

# A one-sided 90 % lower bound. The verdict tests the guard again on new scenes, and with five
# talkers the verdict's level would reject nearly every trial of a guarded SRMRnorm search.
GUARD_CONFIDENCE = 0.8
# The losses that the lower bound and the mean of a condition may show.
BOUND_TOLERANCE_MARGINS = 0.1
CONDITION_TOLERANCE_MARGINS = 0.25
MIN_CONDITION_SCENE_COUNT = 4  # The mean of fewer scenes is mostly noise.
# A reserve for the verdict that is predicted from fewer scenes would prune good trials by chance.
MIN_RESERVE_SCENE_COUNT = 16
# The fraction of the gains' variance that lies between talkers, which a few tuning talkers can't
# estimate. It is 0.3 for the 72 talkers of benchmarks/interval_coverage.py.
INTRACLASS_CORRELATION = 1 / 3
# In standard deviations of a scene's gain. Four test talkers with 24 scenes need about 2.4. A much
# smaller test split can confirm little, and its reserve would only keep the search at the defaults.
MAX_VERDICT_SHORTFALL = 2.5


class GuardCriterion:
    """Computes the mean gain that one guard requires of a trial.

    Args:
        measure: The guard.
        scenes: The metadata of each of its tuning scenes.
        test_clusters: The clusters of its test scenes, or None if no verdict follows.
    """

    def __init__(
        self,
        measure: Measure,
        scenes: Sequence[Mapping[str, object]],
        test_clusters: Clusters | None = None,
    ) -> None:
        self._measure = measure
        self._clusters = Clusters.from_metadata(scenes)
        conditions = np.array([scene["condition"] for scene in scenes])
        self._condition_masks = [conditions == condition for condition in np.unique(conditions)]
        critical_value = compute_critical_value(self._clusters.degrees_of_freedom, GUARD_CONFIDENCE)
        self._half_width_per_std = critical_value / np.sqrt(len(scenes))
        self._verdict_shortfall_per_std = (
            _predict_verdict_shortfall(self._clusters, test_clusters) if test_clusters else 0.0
        )

    def compute_required_gain(self, scores: SceneRow, baseline_scores: SceneRow) -> float:
        """Return the least mean gain, in the measure's unit, that satisfies the guard.

        Args:
            scores: The trial's score on each scene. If some are None, the result is projected from
                the spread of the others.
            baseline_scores: The baseline trial's score on each scene.
        """
        gains = compute_scene_gains(scores, baseline_scores, self._measure)
        is_scored = ~np.isnan(gains)
        if is_scored.sum() < 2:
            return 0.0
        mean = gains[is_scored].mean()
        std = gains[is_scored].std(ddof=1)
        if is_scored.all():
            lower_bound = compute_mean_interval(gains, self._clusters, GUARD_CONFIDENCE).low
        else:
            lower_bound = mean - self._half_width_per_std * std
        margin = self._measure.margin
        slacks = [lower_bound + BOUND_TOLERANCE_MARGINS * margin]
        if is_scored.all() or is_scored.sum() >= MIN_RESERVE_SCENE_COUNT:
            predicted_verdict_bound = mean - self._verdict_shortfall_per_std * std
            slacks.append(predicted_verdict_bound + margin)
        slacks += [
            gains[mask & is_scored].mean() + CONDITION_TOLERANCE_MARGINS * margin
            for mask in self._condition_masks
            if (mask & is_scored).sum() >= MIN_CONDITION_SCENE_COUNT
        ]
        return max(float(mean - min(slacks)), 0.0)


def _predict_verdict_shortfall(tuning_clusters: Clusters, test_clusters: Clusters) -> float:
    """Return how far the verdict's lower bound may fall below the mean gain on the tuning scenes.

    The result is a one-sided bound at `GUARD_CONFIDENCE`, in standard deviations of a scene's gain.
    It is the expected half-width of the verdict's interval, plus the sampling errors of both means
    and of that half-width, up to `MAX_VERDICT_SHORTFALL`.
    """
    tuning_error = _predict_standard_error(tuning_clusters)
    test_error = _predict_standard_error(test_clusters)
    degrees_of_freedom = test_clusters.degrees_of_freedom
    half_width = compute_critical_value(degrees_of_freedom) * test_error
    half_width_error = half_width / np.sqrt(2 * degrees_of_freedom)
    total_error = np.linalg.norm([tuning_error, test_error, half_width_error])
    shortfall = half_width + ndtri((1 + GUARD_CONFIDENCE) / 2) * total_error
    return min(float(shortfall), MAX_VERDICT_SHORTFALL)


def _predict_standard_error(clusters: Clusters) -> float:
    """Return the standard error of a mean over scenes whose gains have a variance of 1."""
    between_variance = INTRACLASS_CORRELATION / clusters.min_count
    within_variance = (1 - INTRACLASS_CORRELATION) / clusters.scene_count
    return float(np.sqrt(between_variance + within_variance))
