"""Vector parameters, which a sampler sees as a few scalar control points."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from optenh.enhancers import Parameter, Params

VectorShape = Literal["smooth", "independent", "increasing", "decreasing"]

MONOTONIC_SHAPES = ("increasing", "decreasing")


@dataclass(frozen=True, kw_only=True)
class SearchedVector:
    """A vector whose elements are interpolated between control points.

    Each control point is an element, so the control points can be read from any value.

    Attributes:
        parameter: The vector, with the study's range for its elements.
        shape: For a monotonic shape, the control points are sorted.
        control_points: The element index of each control point, by its name, such as `gain[5]`.
    """

    parameter: Parameter
    shape: VectorShape
    control_points: dict[str, int]

    @classmethod
    def from_parameter(cls, parameter: Parameter, shape: VectorShape, point_count: int) -> Self:
        """Return a vector with evenly spaced control points from its first to its last element."""
        indices = np.linspace(0, len(parameter.default) - 1, point_count).round().astype(int)
        control_points = {f"{parameter.name}[{index}]": index for index in indices.tolist()}
        return cls(parameter=parameter, shape=shape, control_points=control_points)

    def list_scalar_parameters(self) -> list[Parameter]:
        """Return one scalar parameter for each control point."""
        return [
            replace(self.parameter, name=name, size=None, default=self.parameter.default[index])
            for name, index in self.control_points.items()
        ]

    def interpolate_values(self, scalars: Params) -> list[float]:
        """Return all elements, given the value of each control point by name.

        The curve is a piecewise cubic (PCHIP) on the parameter's scale. It has a continuous slope
        and no overshoot, so it stays in the range and preserves monotonicity.
        """
        parameter = self.parameter
        indices = list(self.control_points.values())
        control_values = sort_values([scalars[name] for name in self.control_points], self.shape)
        if len(indices) == parameter.size:
            return control_values
        from scipy.interpolate import PchipInterpolator

        curve = PchipInterpolator(indices, list(map(parameter.to_unit_interval, control_values)))
        values = list(map(parameter.from_unit_interval, curve(range(indices[-1] + 1)).tolist()))
        # The next two steps only remove rounding errors.
        for index, value in zip(indices, control_values, strict=True):
            values[index] = value
        return sort_values(values, self.shape)


def sort_values(values: list[float], shape: VectorShape) -> list[float]:
    """Return `values` in the order that a monotonic `shape` requires, or else unchanged."""
    if shape not in MONOTONIC_SHAPES:
        return values
    return sorted(values, reverse=shape == "decreasing")
