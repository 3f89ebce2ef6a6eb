"""The values to try for one parameter, and the range in which its value hardly matters."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from optenh.analysis.sensitivity import MAX_FLAT_LOSS_MARGINS
from optenh.enhancers import Params, Value
from optenh.search.space import SearchSpace
from optenh.search.vectors import SearchedVector, sort_values

CANDIDATES_PER_STEP = 20  # The resolution at which the bounds that constraints set are found.
SIGNIFICANT_DIGITS = 4
# A bound of the flat range is bisected until its bracket is at most this fraction of its distance
# from the exported value.
MAX_RELATIVE_BRACKET_WIDTH = 0.25

# By value: the largest loss of any objective or guard, in margins. It is infinite for a failure.
type Losses = Mapping[Value, float]


class _Bracket(NamedTuple):
    """The last value within the flat range in one direction, and the next one if there is any."""

    inside: float
    outside: float | None


class ParameterSweep:
    """Varies one searched scalar, while all others keep their exported values.

    Args:
        name: A key of `space.searched_parameters`.
        space: The search space.
        exported_params: The value of every parameter.

    Attributes:
        name: As given.
        exported_value: The scalar's value in `exported_params`.
        default_value: Its default. Both values may lie outside the searched range.
        is_active: Whether it has an effect with the exported choices.
        is_choice: Whether it has choices instead of a range.
    """

    def __init__(self, name: str, space: SearchSpace, exported_params: Params) -> None:
        self.name = name
        self._space = space
        self._parameter = space.searched_parameters[name]
        self._vector = space.vectors.get(space.get_owner_name(name))
        self._exported_params = exported_params
        self.exported_value = self._get_value(exported_params)
        self.default_value = self._get_value(space.default_params)
        self.is_active = space.is_active(name, exported_params)
        self.is_choice = bool(self._parameter.choices)

    def create_params(self, value: Value) -> Params:
        """Return all parameters, with this one at `value`."""
        if value == self.exported_value:
            return self._exported_params
        params = self._space.replace_param(self._exported_params, self.name, value)
        if self._vector:
            params[self._vector.parameter.name] = self._restore_residuals(self._vector, params)
        else:  # A default may lie outside the range or between its steps, where it would be moved.
            params[self.name] = value
        return params

    def list_initial_values(self, point_count: int) -> list[Value]:
        """Return the exported value, the default, and all choices or `point_count` numbers.

        The numbers are evenly spaced on the parameter's scale. No value violates a constraint.
        """
        if not self.is_active:
            return [self.exported_value]
        if self.is_choice:
            values = list(filter(self._is_feasible, self._parameter.choices))
        else:
            values = self._list_grid_values(point_count)
        if self._is_feasible(self.default_value):
            values.append(self.default_value)
        return list(dict.fromkeys([*values, self.exported_value]))

    def list_bisection_values(self, losses: Losses) -> list[Value]:
        """Return at most one new value for each bound of the flat range that is still imprecise."""
        values = []
        for inside, outside in [] if self.is_choice else self._iterate_brackets(losses):
            if outside is None:
                continue
            max_width = MAX_RELATIVE_BRACKET_WIDTH * abs(outside - self.exported_value)
            midpoint = self._project_value(self._interpolate_values(inside, outside, 0.5))
            is_new = min(inside, outside) < midpoint < max(inside, outside)
            if abs(outside - inside) > max_width and is_new and self._is_feasible(midpoint):
                values.append(midpoint)
        return values

    def find_flat_range(self, losses: Losses) -> tuple[float, float]:
        """Return the bounds of the range around the exported value in which the loss is small.

        For a continuous parameter, a bound is interpolated linearly between two swept values.
        """
        is_continuous = not (self._parameter.step or self._parameter.is_integer)
        bounds = []
        for inside, outside in self._iterate_brackets(losses):
            if outside is None or not is_continuous or math.isinf(losses[outside]):
                bounds.append(inside)
            else:
                rise = losses[outside] - losses[inside]
                fraction = (MAX_FLAT_LOSS_MARGINS - losses[inside]) / rise
                bounds.append(self._interpolate_values(inside, outside, fraction))
        return bounds[0], bounds[1]

    def _get_value(self, params: Params) -> Value:
        if self._vector:
            return params[self._vector.parameter.name][self._vector.control_points[self.name]]
        return params[self.name]

    def _restore_residuals(self, vector: SearchedVector, params: Params) -> list[float]:
        """Return the vector in `params`, plus the exported one's deviation from its own curve.

        An exported default need not be smooth, and a sweep must not measure its smoothing.
        """
        name = vector.parameter.name
        exported_params = self._exported_params
        smoothed_params = self._space.replace_param(exported_params, self.name, self.exported_value)
        values = np.add(params[name], np.subtract(exported_params[name], smoothed_params[name]))
        return list(map(vector.parameter.project_value, values.tolist()))

    def _is_feasible(self, value: Value) -> bool:
        params = self.create_params(value)
        if self._vector and value != self.exported_value:
            elements = params[self._vector.parameter.name]
            # The control points of a monotonic vector are sorted, which moves one that is too far.
            is_ordered = elements == sort_values(elements, self._vector.shape)
            if not is_ordered or self._get_value(params) != value:
                return False
        return self._space.is_feasible(params)

    def _list_grid_values(self, point_count: int) -> list[Value]:
        fractions = np.linspace(0, 1, CANDIDATES_PER_STEP * (point_count - 1) + 1)
        candidates = map(self._project_value, map(self._parameter.from_unit_interval, fractions))
        values = list(filter(self._is_feasible, dict.fromkeys(candidates)))
        indices = np.linspace(0, len(values) - 1, min(point_count, len(values)))
        return [values[round(index)] for index in indices]

    def _project_value(self, value: float) -> Value:
        """Return the nearest value in the searched range that has few digits."""
        parameter = self._parameter
        scale = parameter.high - parameter.low
        if parameter.log and value > 0:
            scale = min(scale, value)
        decimal_count = SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(scale))
        return parameter.project_value(round(value, decimal_count))

    def _interpolate_values(self, start: float, end: float, fraction: float) -> float:
        if self._parameter.log and min(start, end) > 0:
            return float(start * (end / start) ** fraction)
        return start + fraction * (end - start)

    def _iterate_brackets(self, losses: Losses) -> Iterator[_Bracket]:
        """Yield the bracket of the flat range's lower bound, and then that of its upper bound."""
        values = sorted(losses)
        index = values.index(self.exported_value)
        for outward_values in (reversed(values[:index]), values[index + 1 :]):
            bracket = _Bracket(self.exported_value, None)
            for value in outward_values:
                if losses[value] >= MAX_FLAT_LOSS_MARGINS:
                    bracket = _Bracket(bracket.inside, value)
                    break
                bracket = _Bracket(value, None)
            yield bracket
