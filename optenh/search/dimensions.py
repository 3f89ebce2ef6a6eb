"""The `search` section of a study: the range, choices or fixed value of each parameter."""

import json
import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, model_serializer

from optenh.config.base import CaseInsensitive, ConfigError, ConfigModel, normalize_key
from optenh.enhancers import Parameter, Value
from optenh.enhancers.parameters import STEP_DECIMALS, is_number
from optenh.errors import InputError, format_unknown_name
from optenh.search.vectors import VectorShape, sort_values

STEP_COUNT_TOLERANCE = 1e-9
DEFAULT_POINT_COUNT = 5
MAX_POINT_COUNT = 257
MAX_ELEMENT_COUNT = 4_100  # Of all vectors, which must fit in a YAML file.
VECTOR_KEYS = ("size", "shape", "points")


class DimensionConfig(ConfigModel):
    """One entry of a study's `search` section: a range, a list of choices, or a fixed value.

    Attributes:
        value: The fixed value. A study file gives it in place of the mapping.
        low: The lower bound of the range.
        high: The upper bound of the range.
        log: Whether the range is sampled on a logarithmic scale.
        step: The spacing of the values in the range.
        choices: The values of a categorical parameter.
        default: The value in trial 0. For a vector, a list, or one number for all elements.
        integer: Whether the values in the range are integers.
        size: The number of elements of a vector; by default the length of `default`.
        shape: How the elements of a vector relate; `smooth` by default.
        points: The number of control points of a vector.
        active_if: Another parameter's name, with the choices for which this one is searched.
    """

    value: Any = None
    low: int | float | None = None
    high: int | float | None = None
    log: bool | None = None
    step: int | float | None = None
    choices: list[Any] | None = None
    default: Any = None
    integer: bool | None = None
    size: int | None = Field(None, ge=1, le=MAX_ELEMENT_COUNT, strict=True)
    shape: Annotated[VectorShape | None, CaseInsensitive] = None
    points: int | None = Field(None, ge=1, strict=True)
    active_if: dict[str, Any] | None = Field(None, min_length=1, max_length=1)

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Interpret a scalar as a fixed value."""
        if isinstance(value, list | tuple):
            raise ValueError(
                f"the list {reprlib.repr(value)} is ambiguous; write a range as {{low: ..., high: "
                "...}, a set as {choices: [...]} and a fixed vector as {value: [...]}"
            )
        return value if isinstance(value, Mapping | DimensionConfig) else {"value": value}

    @model_serializer
    def _serialize_entry(self) -> Any:
        if not isinstance(self.value, list | dict | None):
            return self.value
        return {key: value for key, value in self if value is not None}

    def declare_parameter(self, name: str) -> Parameter:
        """Return the parameter of an external stage that this entry declares."""
        fields = _convert_to_builtin_types(dict(self))
        if self.value is not None:
            return Parameter(name, default=fields["value"], choices=(fields["value"],))

        default = fields["default"]
        choices = fields["choices"]
        if choices and any(isinstance(choice, list | dict) for choice in choices):
            raise InputError(
                f"each choice must be a number, a string, true or false, got {choices}"
            )
        if choices and (default is not None or None in choices):
            distinct_choices = tuple(dict.fromkeys([*choices, default]))
            return Parameter(name, default=default, choices=distinct_choices)

        return self._declare_range(name, default)

    def _declare_range(self, name: str, default: Value) -> Parameter:
        elements = default if isinstance(default, list) else [default]
        has_default = elements and all(is_number(x) and math.isfinite(x) for x in elements)
        if self.low is None or self.high is None or not has_default:
            raise InputError(
                "expected {low: ..., high: ..., default: ...} or {choices: [...], default: ...}, "
                f"got {self.model_dump()}; set default to the value that you use today"
            )
        size = self.size or (len(default) if isinstance(default, list) else None)
        is_integer = self.integer
        if is_integer is None:
            is_integer = isinstance(self.step, int) and _are_integers(self.low, *elements)
        return Parameter(
            name,
            default=_broadcast_default(default, size),
            low=min(self.low, self.high, *elements),
            high=max(self.low, self.high, *elements),
            size=size,
            is_integer=is_integer,
        )

    def fill_defaults(self, parameter: Parameter) -> DimensionConfig:
        """Return this entry, validated, with its missing fields taken from `parameter`."""
        vector_keys = [key for key in VECTOR_KEYS if getattr(self, key) is not None]
        if vector_keys and not parameter.size:
            raise InputError(
                f"{vector_keys[0]} applies only to a vector, which is a parameter of your own "
                "stage with low, high and size"
            )
        if self.value is not None:
            return DimensionConfig(value=_parse_value(parameter, self.value))
        default = parameter.default if self.default is None else self.default
        default = _parse_value(parameter, _broadcast_default(default, parameter.size))
        if self.choices is not None or parameter.choices:
            resolved = self._resolve_choices(parameter, default)
        else:
            resolved = self._resolve_range(replace(parameter, size=None), default)
        update = self._resolve_vector(default) if parameter.size else {}
        return resolved.model_copy(update=update | {"active_if": self.active_if})

    def _resolve_vector(self, default: list[float]) -> dict[str, Any]:
        """Return `size`, `shape` and `points`."""
        size = len(default)
        shape = self.shape or "smooth"
        points = self.points or (size if shape == "independent" else min(size, DEFAULT_POINT_COUNT))
        if shape == "independent" and points != size:
            raise InputError("an independent vector has no control points; remove points")
        if points > MAX_POINT_COUNT:
            raise InputError(
                f"at most {MAX_POINT_COUNT} elements of a vector can be searched, got {points}; "
                "use shape: smooth with fewer points"
            )
        if not min(size, 2) <= points <= size:
            raise InputError(f"points must be from {min(size, 2)} to size ({size}), got {points}")
        if sort_values(default, shape) != default:
            raise InputError(
                f"shape is {shape}, but the default {reprlib.repr(default)} is not; change one"
            )
        return {"size": size, "shape": shape, "points": points}

    def _resolve_choices(self, parameter: Parameter, default: Value) -> DimensionConfig:
        range_keys = sorted(self.model_fields_set - {"choices", "default", "active_if"})
        if range_keys:
            raise InputError(
                f"expected a value or choices from {parameter.range_text}, with no range; "
                f"remove {', '.join(range_keys)}"
            )
        choices = [_parse_value(parameter, value) for value in self.choices or parameter.choices]
        if not choices:
            raise InputError("choices is empty; list at least one choice")
        return DimensionConfig(choices=list(dict.fromkeys(choices)), default=default)

    def _resolve_range(self, parameter: Parameter, default: Value) -> DimensionConfig:
        self._check_integers()
        bounds = replace(parameter, is_integer=False)
        low = _parse_value(bounds, parameter.low if self.low is None else self.low)
        high = _parse_value(bounds, parameter.high if self.high is None else self.high)
        if parameter.is_integer:
            low, high = float(math.ceil(low)), float(math.floor(high))
        if low >= high:
            raise InputError(
                f"low ({low:g}) must be below high ({high:g}); to fix the parameter, give one value"
            )
        # An explicit step overrides the parameter's logarithmic scale, and the other way round.
        log = self.log
        if log is None:
            log = parameter.log and self.step is None
        step = self.step
        if step is None and not log:
            step = parameter.step
        if log and (step is not None or low <= 0):
            raise InputError(
                "a logarithmic range must be above 0 and have no step, "
                f"got low {low:g} and step {step}"
            )
        if step is not None:
            # The tolerances make this idempotent: a saved, rounded `high` keeps its last step.
            span = high - low + 10.0**-STEP_DECIMALS
            step_count = int(span / step + STEP_COUNT_TOLERANCE) if step > 0 else 0
            if step_count == 0:
                raise InputError(
                    f"step ({step:g}) must be above 0 and at most high - low ({high - low:g})"
                )
            high = min(round(low + step * step_count, STEP_DECIMALS), high)
        # `log: false` is stored only where its omission would select a logarithmic scale.
        needs_log_key = log or (parameter.log and step is None)
        return DimensionConfig(
            low=low,
            high=high,
            log=log if needs_log_key else None,
            step=step,
            default=default,
            integer=self.integer,
        )

    def _check_integers(self) -> None:
        defaults = self.default if isinstance(self.default, list) else [self.default]
        values: list[Value] = [self.low, self.high, self.step, *defaults]
        if self.integer and not _are_integers(*filter(is_number, values)):
            raise InputError(
                "the parameter is an integer, so low, high, step and default must be integers; "
                "change them, or set integer: false"
            )


def resolve_dimensions(
    dimensions: Mapping[str, DimensionConfig],
    parameters: Mapping[str, Parameter],
    search_others: bool,
) -> dict[str, DimensionConfig]:
    """Return a complete entry for each of `parameters`. Raises `ConfigError`.

    Args:
        dimensions: The study's `search` section.
        parameters: The parameters of the study's enhancers, by name.
        search_others: Whether parameters without an entry are searched, if they are searched by
            default. Otherwise they are fixed at their defaults.
    """
    specified = _resolve_specified_dimensions(dimensions, parameters)
    resolved = {}
    for name, parameter in parameters.items():
        if name in specified:
            resolved[name] = specified[name]
        elif search_others and parameter.is_searched_by_default:
            resolved[name] = DimensionConfig().fill_defaults(parameter)
        else:
            resolved[name] = DimensionConfig(value=parameter.default).fill_defaults(parameter)

    # A parameter has no effect if its controlling parameter is fixed at another value.
    for name, parameter in parameters.items():
        if parameter.active_if is None or resolved[name].value is not None:
            continue
        controlling_name, *required_values = parameter.active_if
        controlling_value = resolved[controlling_name].value
        if controlling_value in (None, *required_values):
            continue
        if name in specified:
            raise ConfigError(
                f"it has an effect only if {controlling_name} is "
                f"{' or '.join(map(str, required_values))}, not {controlling_value}; set that too",
                name,
            )
        resolved[name] = DimensionConfig(value=parameter.default)

    for name, dimension in specified.items():
        try:
            active_if = _resolve_active_if(dimension, resolved, parameters)
        except InputError as error:
            raise ConfigError(str(error), name, "active_if") from None
        resolved[name] = dimension.model_copy(update={"active_if": active_if})
    _check_element_count(resolved)
    return resolved


def _resolve_active_if(
    dimension: DimensionConfig,
    dimensions: Mapping[str, DimensionConfig],
    parameters: Mapping[str, Parameter],
) -> dict[str, list[Value]] | None:
    """Return the `active_if` of an entry, validated, with a list of choices."""
    if not dimension.active_if:
        return None
    ((name, values),) = _convert_to_builtin_types(dimension.active_if).items()
    if name not in dimensions:
        raise InputError(format_unknown_name("parameter", name, dimensions))
    values = values if isinstance(values, list) else [values]
    if not values:
        raise InputError(f"the list for {name} is empty; name at least one of its choices")
    if dimensions[name].low is not None:
        raise InputError(f"{name} has a range; expected a parameter with choices")
    if dimensions[name].choices:
        values = [_parse_value(parameters[name], value) for value in values]
    return {name: values}


def _check_element_count(dimensions: Mapping[str, DimensionConfig]) -> None:
    element_count = sum(dimension.size or 0 for dimension in dimensions.values())
    if element_count > MAX_ELEMENT_COUNT:
        raise ConfigError(
            f"the vectors have {element_count:,} elements; expected at most {MAX_ELEMENT_COUNT:,}"
        )


def _resolve_specified_dimensions(
    dimensions: Mapping[str, DimensionConfig], parameters: Mapping[str, Parameter]
) -> dict[str, DimensionConfig]:
    resolved = {}
    for key, dimension in dimensions.items():
        name = key if key in parameters else normalize_key(key)
        if name not in parameters:
            raise ConfigError(format_unknown_name("parameter", key, parameters), key)
        try:
            resolved[str(name)] = dimension.fill_defaults(parameters[name])
        except InputError as error:
            raise ConfigError(str(error), key) from None
    return resolved


def _parse_value(parameter: Parameter, value: Any) -> Value:
    """Return `value`, validated. A choice may differ in case, and a number may be quoted."""
    if isinstance(value, str) and value not in parameter.choices:
        with suppress(ValueError):
            value = normalize_key(value) if parameter.choices else float(value)
    return parameter.validate_value(value)


def _broadcast_default(default: Value, size: int | None) -> Value:
    """Return the default of a vector as a list, and that of a scalar unchanged."""
    if size is None:
        return default
    if not isinstance(default, list | tuple):
        return [default] * size
    if len(default) != size:
        raise InputError(
            f"size is {size}, but the default has {len(default)} values; give it {size} or one"
        )
    return default


def _are_integers(*numbers: float) -> bool:
    return all(number == int(number) for number in numbers)


def _convert_to_builtin_types(fields: dict[str, Any]) -> Any:
    """Return `fields` with subclasses, such as located strings, replaced by built-in types."""
    try:
        return json.loads(json.dumps(fields))
    except TypeError:
        specified = {key: value for key, value in fields.items() if value is not None}
        raise InputError(f"expected numbers, strings, true or false, got {specified!r}") from None
