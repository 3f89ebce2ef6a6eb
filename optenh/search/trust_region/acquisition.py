"""The function of the surrogates that the trust-region sampler maximises.

Gains are in units of a measure's margin, and points are in the unit cube of `SearchSpace`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from optenh.search.trust_region.surrogate import GaussianProcessSurrogate

# The weights of the quadratic penalties, with each measure in units of its typical variation.
CONSTRAINT_PENALTY = 100
TRUST_REGION_PENALTY = 30
MAX_ITERATIONS = 25


class MeasureModel(NamedTuple):
    """A surrogate, and the typical size of the gains that it was fitted to."""

    surrogate: GaussianProcessSurrogate
    scale: float


class ConstraintModel(NamedTuple):
    """Predicts by how much a point falls short of the gain that a guard requires.

    Attributes:
        model: The model of the guard's gain.
        required_gain: The surrogate of the required gain, less the anchor's.
        anchor_slack: The anchor's gain over the baseline, less its required gain and a
            minimum allowance.
        allowance_slope: The allowance for the errors of both surrogates, for each length scale of
            distance from the anchor.
    """

    model: MeasureModel
    required_gain: GaussianProcessSurrogate
    anchor_slack: float
    allowance_slope: float

    def compute_violations(self, offsets: np.ndarray) -> np.ndarray:
        """Return the shortfall in units of the model's scale, or 0; shape (offsets,)."""
        surrogate = self.model.surrogate
        shortfalls = self.required_gain.predict_gains(offsets) - surrogate.predict_gains(offsets)
        shortfalls += self.allowance_slope * surrogate.compute_distances(offsets)
        return np.maximum(shortfalls - self.anchor_slack, 0) / self.model.scale

    def compute_gradient(self, offset: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the violation at one offset, and the shortfall's gradient in the same unit."""
        surrogate = self.model.surrogate
        gain, gain_gradient = surrogate.predict_gradient(offset)
        required_gain, required_gradient = self.required_gain.predict_gradient(offset)
        distance = float(surrogate.compute_distances(offset))
        distance_gradient = surrogate.inverse_length_scales**2 * offset / (distance or 1)
        shortfall = required_gain - gain + self.allowance_slope * distance - self.anchor_slack
        gradient = required_gradient - gain_gradient + self.allowance_slope * distance_gradient
        return max(shortfall, 0) / self.model.scale, gradient / self.model.scale


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """The objectives' weighted gain over the anchor, less penalties for violated guards.

    Attributes:
        anchor_point: The origin of the surrogates.
        objectives: The model of each objective.
        objective_weights: Shape (objectives,).
        constraints: The model of each guard.
    """

    anchor_point: np.ndarray
    objectives: Sequence[MeasureModel]
    objective_weights: np.ndarray
    constraints: Sequence[ConstraintModel]

    @property
    def scale(self) -> float:
        """The typical size of the weighted gain."""
        return float(self.objective_weights @ [model.scale for model in self.objectives])

    def predict_gains(self, points: np.ndarray) -> np.ndarray:
        """Return the weighted gain at `points`, shape (points, dimensions): (points,)."""
        offsets = points - self.anchor_point
        gains = [model.surrogate.predict_gains(offsets) for model in self.objectives]
        return self.objective_weights @ np.array(gains)

    def compute_values(self, points: np.ndarray) -> np.ndarray:
        """Return the function's value at `points`, shape (points, dimensions): (points,)."""
        values = self.predict_gains(points) / self.scale
        for constraint in self.constraints:
            violations = constraint.compute_violations(points - self.anchor_point)
            values -= CONSTRAINT_PENALTY * violations**2
        return values

    def compute_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the function's value at one point, and its gradient, shape (dimensions,)."""
        value = 0.0
        gradient = np.zeros(len(point))
        for model, weight in zip(self.objectives, self.objective_weights / self.scale, strict=True):
            gain, gain_gradient = model.surrogate.predict_gradient(point - self.anchor_point)
            value += weight * gain
            gradient += weight * gain_gradient
        for constraint in self.constraints:
            violation, violation_gradient = constraint.compute_gradient(point - self.anchor_point)
            value -= CONSTRAINT_PENALTY * violation**2
            gradient -= 2 * CONSTRAINT_PENALTY * violation * violation_gradient
        return value, gradient

    def maximize_locally(self, start: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Return the best point of the unit cube within an ellipsoid around `start`.

        Args:
            start: Shape (dimensions,).
            radii: The ellipsoid's semi-axes in the first dimensions. The others stay fixed.
        """
        free = slice(len(radii))

        def get_point(step: np.ndarray) -> np.ndarray:
            point = start.copy()
            point[free] += radii * step
            return point

        def compute_loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.compute_gradient(get_point(step))
            excess = max(step @ step - 1, 0)
            loss = TRUST_REGION_PENALTY * excess**2 - value
            return loss, 4 * TRUST_REGION_PENALTY * excess * step - radii * gradient[free]

        result = minimize(
            compute_loss,
            np.zeros(len(radii)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(-start[free] / radii, (1 - start[free]) / radii),
            options={"maxiter": MAX_ITERATIONS, "maxfun": 2 * MAX_ITERATIONS, "ftol": 1e-7},
        )
        return get_point(result.x)
