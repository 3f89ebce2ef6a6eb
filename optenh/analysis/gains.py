"""The reduction of a sweep's scores to gains with intervals, effects and flat ranges."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from optenh._internal.worker_process import WorkerError
from optenh.analysis.scoring import Scores
from optenh.analysis.sensitivity import (
    MAX_FLAT_LOSS_MARGINS,
    Gain,
    ParameterSensitivity,
    SweepPoint,
)
from optenh.analysis.sweep import Losses, ParameterSweep
from optenh.enhancers import Value
from optenh.evaluation.scene_sets import SceneSet
from optenh.measures import Measure
from optenh.measures.pooling import get_relative_weights, linearize_scores
from optenh.stats.clusters import Clusters
from optenh.stats.intervals import compute_mean_interval
from optenh.study.verdict import to_json_number

type SweepPoints = Mapping[Value, SweepPoint]  # By value.


class GainEstimator:
    """Compares scores with those of the exported parameters, scene by scene.

    Args:
        measures: The objectives and guards.
        scene_sets: Their tuning scenes, by measure name.
        exported_scores: The scores of the exported parameters.
        weighted_scores: Any scores as the executor returned them, which carry the scenes' weights.

    Attributes:
        clusters: The factors of each measure's scenes, by measure name.
    """

    def __init__(
        self,
        measures: Sequence[Measure],
        *,
        scene_sets: Mapping[str, SceneSet],
        exported_scores: Scores,
        weighted_scores: Scores,
    ) -> None:
        self._measures = measures
        self._exported_scores = exported_scores
        self._weights = {name: get_relative_weights(row) for name, row in weighted_scores.items()}
        self.clusters = {
            name: Clusters.from_metadata([scene.get_metadata() for scene in scene_set.scenes])
            for name, scene_set in scene_sets.items()
        }

    def create_point(self, value: Value, scores: Scores | WorkerError) -> SweepPoint:
        """Return the point for a parameter's `value`, from its scores or its error."""
        if isinstance(scores, WorkerError):
            gains = {measure.name: Gain() for measure in self._measures}
            return SweepPoint(value=value, gains=gains, error=str(scores))
        gains = {measure.name: self._estimate_gain(measure, scores) for measure in self._measures}
        return SweepPoint(value=value, gains=gains)

    def compute_losses(self, points: SweepPoints) -> Losses:
        """Return each value's largest loss in any measure, in margins; infinite if it failed."""
        return {
            value: max(
                math.inf if (gain := point.gains[each.name].gain) is None else -gain / each.margin
                for each in self._measures
            )
            for value, point in points.items()
        }

    def summarize_sweep(self, sweep: ParameterSweep, points: SweepPoints) -> ParameterSensitivity:
        """Return the result of a finished sweep."""
        values = list(points) if sweep.is_choice else sorted(points)
        losses = self.compute_losses(points)
        effects = {}
        for measure in self._measures:
            gains = [point.gains[measure.name].gain for point in points.values() if not point.error]
            effects[measure.name] = float(np.ptp(np.array(gains, float)))
        flat_values = [value for value in values if losses[value] < MAX_FLAT_LOSS_MARGINS]
        has_flat_range = sweep.is_active and not sweep.is_choice
        return ParameterSensitivity(
            exported=sweep.exported_value,
            default=sweep.default_value,
            is_active=sweep.is_active,
            points=[points[value] for value in values],
            effects=effects,
            flat_range=sweep.find_flat_range(losses) if has_flat_range else None,
            flat_choices=flat_values if sweep.is_active and sweep.is_choice else None,
            at_default=points.get(sweep.default_value if sweep.is_active else sweep.exported_value),
        )

    def _estimate_gain(self, measure: Measure, scores: Scores) -> Gain:
        differences = np.subtract(scores[measure.name], self._exported_scores[measure.name])
        gains = linearize_scores(measure.direction * differences, self._weights[measure.name])
        interval = compute_mean_interval(gains, self.clusters[measure.name])
        mean, low, high = map(to_json_number, (gains.mean(), *interval))
        return Gain(gain=mean, gain_low=low, gain_high=high)
