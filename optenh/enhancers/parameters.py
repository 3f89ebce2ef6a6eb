"""The tunable parameters of a stage, and their values."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

from optenh.errors import InputError

type Value = Any  # A number, a string or a list of numbers; for an external stage, any YAML value.
type Params = Mapping[str, Value]

STEP_DECIMALS = 12  # Rounding to this many removes the floating-point error of low + n * step.


@dataclass(frozen=True)
class Parameter:
    """A tunable setting of a stage: a number from `low` to `high`, or one of `choices`.

    Attributes:
        log: Whether the range is searched on a logarithmic scale.
        step: Spacing of the values that a study tries, or None for a continuous range.
        size: For a vector, the number of elements. Its value is a list of numbers in the range.
        is_integer: Whether values are rounded to integers.
        is_searched_by_default: Whether a study searches it without an entry under `search`.
        is_offline_only: Whether it needs future input, so that causal modes omit it.
        active_if: The name of another parameter, and then the values that make this one take
            effect.
    """

    name: str
    _: KW_ONLY
    default: Value
    description: str = ""
    low: float = 0.0
    high: float = 1.0
    log: bool = False
    step: float | None = None
    size: int | None = None
    choices: tuple[Value, ...] = ()
    unit: str = ""
    is_integer: bool = False
    is_searched_by_default: bool = False
    is_offline_only: bool = False
    active_if: tuple[Value, ...] | None = None

    @property
    def range_text(self) -> str:
        """The valid values for display, such as `0.2 to 1` or `tcs, dd`."""
        return ", ".join(map(str, self.choices)) or f"{self.low:g} to {self.high:g}"

    @property
    def scale_text(self) -> str:
        """The scale for display: `choice`, `step N`, `log` or `linear`."""
        if self.choices:
            return "choice"
        if self.step:
            return f"step {self.step:g}"
        return "log" if self.log else "linear"

    def to_unit_interval(self, value: float) -> float:
        """Map `value` from [`low`, `high`] to [0, 1], on the parameter's scale."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return float((value - self.low) / (self.high - self.low))

    def from_unit_interval(self, fraction: float) -> float:
        """Map `fraction` from [0, 1] to [`low`, `high`], on the parameter's scale."""
        if self.log:
            return float(self.low * (self.high / self.low) ** fraction)
        return float(self.low + fraction * (self.high - self.low))

    def project_value(self, value: Value) -> Value:
        """Return the nearest choice, or the nearest number in the range that lies on a step."""
        if self.choices:
            return value if value in self.choices else self.choices[0]
        if self.step:
            step_count = round((value - self.low) / self.step)
            value = round(self.low + self.step * step_count, STEP_DECIMALS)
        value = min(max(value, self.low), self.high)
        return round(value) if self.is_integer else float(value)

    def accepts_value(self, value: Value) -> bool:
        """Return whether `value` is one of the choices, or a number or vector in the range."""
        if self.choices:
            return value in self.choices
        if self.size is None:
            return self._accepts_number(value)
        has_size = isinstance(value, list | tuple) and len(value) == self.size
        return has_size and all(map(self._accepts_number, value))

    def validate_value(self, value: Value) -> Value:
        """Return `value` in the parameter's type. Raises InputError if it is not accepted."""
        if not self.accepts_value(value):
            expected = f"a list of {self.size} numbers from" if self.size else "a number from"
            if self.choices:
                expected = "one of"
            raise InputError(
                f"{self.name} must be {expected} {self.range_text}, not {reprlib.repr(value)}"
            )
        if self.choices:
            return self.choices[self.choices.index(value)]
        convert = round if self.is_integer else float
        return list(map(convert, value)) if self.size else convert(value)

    def _accepts_number(self, value: Value) -> bool:
        return is_number(value) and self.low <= value <= self.high


def is_number(value: Value) -> bool:
    """Return whether `value` is a real number, and not a Boolean."""
    return isinstance(value, Real) and not isinstance(value, bool)


def add_stage_prefix(stage_name: str, *parameters: Parameter) -> tuple[Parameter, ...]:
    """Return the parameters with their names in the form `stage_name.parameter`."""
    prefixed_parameters = []
    for parameter in parameters:
        active_if = parameter.active_if
        if active_if:
            controlling_name, *required_values = active_if
            active_if = (f"{stage_name}.{controlling_name}", *required_values)
        prefixed_parameters.append(
            replace(parameter, name=f"{stage_name}.{parameter.name}", active_if=active_if)
        )
    return tuple(prefixed_parameters)


def get_stage_params(stage_name: str, params: Params) -> dict[str, Value]:
    """Return the values in `params` that belong to one stage, without the prefix in their names."""
    prefix = f"{stage_name}."
    return {
        name.removeprefix(prefix): value
        for name, value in params.items()
        if name.startswith(prefix)
    }
