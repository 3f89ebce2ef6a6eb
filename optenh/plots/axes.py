"""The axes of a chart: their limits and their ticks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MAX_TICK_COUNT = 6
PADDING_FRACTION = 0.05
MIN_RELATIVE_SPAN = 1e-9  # Values that differ by less count as equal.


@dataclass(frozen=True, kw_only=True)
class Axis:
    """The settings of one axis.

    Attributes:
        label: The quantity and its unit.
        is_log: Whether the scale is logarithmic. All values must then be positive.
        is_integer: Whether ticks lie only at integers.
        categories: If not empty, the value `i` stands for `categories[i]`.
        ticks: The values to label; by default round numbers.
        limits: The values at the left and right end, or at the bottom and top. By default the axis
            spans the data and `included_values`.
        included_values: Values that lie within the default limits, such as 0.
    """

    label: str = ""
    is_log: bool = False
    is_integer: bool = False
    categories: Sequence[str] = ()
    ticks: Sequence[float] = ()
    limits: tuple[float, float] | None = None
    included_values: Sequence[float] = ()

    def create_scale(self, values: np.ndarray, *, is_vertical: bool) -> Scale:
        """Return the scale for data of shape (points,). The first category is left or on top."""
        if self.categories:
            limits = (-0.5, len(self.categories) - 0.5)
            start, end = reversed(limits) if is_vertical else limits
            return Scale(start, end, is_log=False, ticks=dict(enumerate(self.categories)))
        start, end = self.limits or self._compute_limits(values)
        low, high = sorted((start, end))
        ticks = self.ticks or self._compute_ticks(low, high)
        return Scale(start, end, self.is_log, ticks={tick: f"{tick:.10g}" for tick in ticks})

    def _compute_limits(self, values: np.ndarray) -> tuple[float, float]:
        values = np.append(values[np.isfinite(values)], self.included_values)
        if len(values) == 0:
            values = np.ones(1)
        if self.is_log:
            values = np.log(values)
        low, high = values.min(), values.max()
        padding = PADDING_FRACTION * (high - low)
        if high - low <= MIN_RELATIVE_SPAN * abs(high):
            padding = PADDING_FRACTION * abs(high) or 1
        limits = np.array([low - padding, high + padding])
        start, end = np.exp(limits) if self.is_log else limits
        return float(start), float(end)

    def _compute_ticks(self, low: float, high: float) -> list[float]:
        if self.is_log and len(ticks := _compute_log_ticks(low, high)) > 1:
            return ticks
        min_step = (high - low) / MAX_TICK_COUNT
        if self.is_integer:
            min_step = max(min_step, 1)
        decade = 10.0 ** math.floor(math.log10(min_step))
        step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= min_step)
        return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


@dataclass(frozen=True)
class Scale:
    """An axis that is fitted to its data.

    Attributes:
        start: The value at the left or at the bottom.
        end: The value at the other end.
        is_log: Whether the scale is logarithmic.
        ticks: The label of each tick, by its value.
    """

    start: float
    end: float
    is_log: bool
    ticks: dict[float, str]

    def clip_values(self, values: ArrayLike) -> np.ndarray:
        """Return `values` within the limits, so that an infinite one lies at an end."""
        low, high = sorted((self.start, self.end))
        return np.clip(np.asarray(values, float), low, high)

    def to_fractions(self, values: ArrayLike) -> np.ndarray:
        """Return the position of each value, from 0 at `start` to 1 at `end`."""
        points = np.append([self.start, self.end], self.clip_values(values))
        if self.is_log:
            points = np.log(points)
        return (points[2:] - points[0]) / (points[1] - points[0])


def _compute_log_ticks(low: float, high: float) -> list[float]:
    exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for factors in ((1, 2, 5), (1,)):
        candidates = [factor * 10.0**exponent for exponent in exponents for factor in factors]
        ticks = [tick for tick in candidates if low <= tick <= high]
        if len(ticks) <= MAX_TICK_COUNT:
            return ticks
    return ticks[:: math.ceil(len(ticks) / MAX_TICK_COUNT)]
