"""Moving a sampler's proposal into the region in which the constraints hold.

Rejection sampling would fail for a tiny region, and a plain projection would put every rejected
proposal on the boundary. So Newton's method first finds a feasible point near the proposal, and
slice sampling then moves that point inside by about the distance that the proposal was outside.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from optenh.enhancers import Parameter, Params, Value

MAX_ATTEMPT_COUNT = 30
FULL_REDRAW_ATTEMPT = 10  # From this attempt on, no value of the proposal is kept.
MAX_NEWTON_ITERATION_COUNT = 40
MAX_STALLED_ITERATION_COUNT = 5
PROGRESS_RATIO = 0.9  # Of the least total excess so far. Above it, an iteration has stalled.
DIFFERENCE_STEP = 1e-7  # Of a range, for the Jacobian.
# How far a Newton step aims inside, relative to the largest violation. They are used in turn: the
# first crosses into a wide region, and the second reaches a narrow one.
OVERSHOOT_RATIOS = (0.1, 0.0)
# The two sides of an equality differ by rounding, and must not be taken to intersect far away.
PARALLEL_TOLERANCE = 1e-4
ROUNDING_MARGIN_STEPS = 0.25  # How far a stepped value aims inside, so that it rounds inwards.
SLICE_RADIUS_FACTOR = 3
SLICE_SWEEP_COUNT = 2
MAX_SLICE_SHRINK_COUNT = 20


@dataclass(frozen=True, kw_only=True)
class ConstraintRepairer:
    """Finds feasible values for scalar parameters. The result depends only on the proposal.

    Attributes:
        parameters: The parameters that may be changed.
        compute_excess: Returns the constraints' excess, shape (comparisons,), for values by name.
            It rounds them to their steps.
        compute_relaxed_excess: The same without rounding, which can be differentiated.
    """

    parameters: Sequence[Parameter]
    compute_excess: Callable[[Params], np.ndarray]
    compute_relaxed_excess: Callable[[Params], np.ndarray]

    def repair_values(self, proposal: Params) -> dict[str, Value] | None:
        """Return feasible values near `proposal`, or None if none were found."""
        values = {parameter.name: proposal[parameter.name] for parameter in self.parameters}
        if self._is_feasible(values):
            return values
        rng = np.random.default_rng(zlib.crc32(repr(values).encode()))
        numeric = [parameter for parameter in self.parameters if not parameter.choices]
        continuous = [parameter for parameter in numeric if not _get_spacing(parameter)]
        for attempt in range(MAX_ATTEMPT_COUNT):
            start = self._redraw_values(values, attempt / FULL_REDRAW_ATTEMPT, rng)
            repaired = self._project_values(start, numeric, rng)
            if continuous != numeric:  # An equality needs exact values beside the rounded ones.
                repaired = self._project_values(repaired, continuous, rng)
            if self._is_feasible(repaired):
                return self._move_inside(repaired, start, numeric, rng)
        return None

    def _is_feasible(self, values: Params) -> bool:
        return bool((self.compute_excess(values) <= 0).all())

    def _redraw_values(
        self, values: Params, fraction: float, rng: np.random.Generator
    ) -> dict[str, Value]:
        """Return `values` with a random `fraction` of them, rounded up, drawn at random."""
        redrawn = dict(values)
        redraw_count = int(np.ceil(fraction * len(self.parameters)))
        for index in rng.permutation(len(self.parameters))[:redraw_count]:
            parameter = self.parameters[index]
            if parameter.choices:
                redrawn[parameter.name] = parameter.choices[rng.integers(len(parameter.choices))]
            else:
                redrawn |= _decode_point([parameter], rng.random(1))
        return redrawn

    def _project_values(
        self, values: dict[str, Value], parameters: Sequence[Parameter], rng: np.random.Generator
    ) -> dict[str, Value]:
        """Change `parameters` by Newton steps on the violated comparisons. This may fail."""
        if not parameters:
            return values
        values = values | {
            parameter.name: parameter.project_value(values[parameter.name])
            for parameter in self.parameters
        }
        point = _encode_values(parameters, values)
        spacings = np.array([_get_spacing(p, values[p.name]) for p in parameters])
        # Without dither, two stepped values could only ever change together.
        point = np.clip(point + spacings * rng.uniform(-0.49, 0.49, len(point)), 0, 1)
        least_excess = np.inf
        last_progress_iteration = 0
        for iteration in range(MAX_NEWTON_ITERATION_COUNT):
            excess = self.compute_excess(values)
            is_violated = ~(excess <= 0)
            if not is_violated.any() or not np.isfinite(excess[is_violated]).all():
                break
            if (total_excess := excess[is_violated].sum()) < PROGRESS_RATIO * least_excess:
                least_excess = total_excess
                last_progress_iteration = iteration
            elif iteration - last_progress_iteration >= MAX_STALLED_ITERATION_COUNT:
                break
            jacobian = self._compute_jacobian(values, parameters, point)
            excess += ROUNDING_MARGIN_STEPS * abs(jacobian) @ spacings
            step = _compute_newton_step(jacobian, excess, point, OVERSHOOT_RATIOS[iteration % 2])
            if not step.any():
                break
            point = np.clip(point + step, 0, 1)
            values = values | _decode_point(parameters, point)
        return values

    def _compute_jacobian(
        self, values: dict[str, Value], parameters: Sequence[Parameter], point: np.ndarray
    ) -> np.ndarray:
        """Return the excess's derivative in unit coordinates, shape (comparisons, parameters)."""
        values = values | _decode_point(parameters, point)
        excess = self.compute_relaxed_excess(values)
        columns = []
        for parameter, fraction in zip(parameters, point, strict=True):
            offset = DIFFERENCE_STEP if fraction < 0.5 else -DIFFERENCE_STEP
            moved = values | {parameter.name: parameter.from_unit_interval(fraction + offset)}
            with np.errstate(all="ignore"):
                columns.append((self.compute_relaxed_excess(moved) - excess) / offset)
        return np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)

    def _move_inside(
        self,
        values: dict[str, Value],
        start: Params,
        parameters: Sequence[Parameter],
        rng: np.random.Generator,
    ) -> dict[str, Value]:
        """Resample each value that differs from `start`, within the feasible region."""
        distances = abs(_encode_values(parameters, values) - _encode_values(parameters, start))
        for _ in range(SLICE_SWEEP_COUNT):
            for index in rng.permutation(np.flatnonzero(distances)):
                radius = SLICE_RADIUS_FACTOR * distances[index]
                values = self._sample_slice(values, parameters[index], radius, rng)
        return values

    def _sample_slice(
        self,
        values: dict[str, Value],
        parameter: Parameter,
        radius: float,
        rng: np.random.Generator,
    ) -> dict[str, Value]:
        """Draw one value within `radius` by shrinkage (Neal, "Slice sampling", 2003)."""
        center = min(max(parameter.to_unit_interval(values[parameter.name]), 0), 1)
        low = max(center - radius, 0)
        high = min(center + radius, 1)
        for _ in range(MAX_SLICE_SHRINK_COUNT):
            fraction = rng.uniform(low, high)
            candidate = values | {parameter.name: parameter.from_unit_interval(fraction)}
            if self._is_feasible(candidate):
                return candidate
            if fraction < center:
                low = fraction
            else:
                high = fraction
        return values


def _compute_newton_step(
    jacobian: np.ndarray, excess: np.ndarray, point: np.ndarray, overshoot_ratio: float
) -> np.ndarray:
    """Return a short step from `point` after which the linearised excess is at most 0.

    This is an active-set method. The faces of the unit cube count as further comparisons.
    """
    norms = np.linalg.norm(jacobian, axis=1)
    is_usable = (norms > 0) & np.isfinite(excess)
    distances = excess[is_usable] / norms[is_usable]
    distances += overshoot_ratio * distances.max(initial=0)
    identity = np.eye(len(point))
    normals = np.vstack([jacobian[is_usable] / norms[is_usable, None], identity, -identity])
    distances = np.hstack([distances, point - 1, -point])

    step = np.zeros(len(point))
    is_active = np.zeros(len(distances), bool)
    while (is_new := ~is_active & (distances + normals @ step > 0)).any():
        is_active |= is_new
        step = np.linalg.lstsq(normals[is_active], -distances[is_active], PARALLEL_TOLERANCE)[0]
    return step


def _get_spacing(parameter: Parameter, value: float | None = None) -> float:
    """Return the distance from `value` to the next in unit coordinates; 0 if it is continuous."""
    value = parameter.low if value is None else value
    step = parameter.step or (1 if parameter.is_integer else 0)
    return parameter.to_unit_interval(value + step) - parameter.to_unit_interval(value)


def _encode_values(parameters: Sequence[Parameter], values: Params) -> np.ndarray:
    return np.array([p.to_unit_interval(values[p.name]) for p in parameters])


def _decode_point(parameters: Sequence[Parameter], point: np.ndarray) -> dict[str, Value]:
    return {
        parameter.name: parameter.from_unit_interval(fraction)
        for parameter, fraction in zip(parameters, point, strict=True)
    }
