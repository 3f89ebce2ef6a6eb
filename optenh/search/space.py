"""The search space: the parameters that a study varies, their ranges, and the fixed values.

A sampler works on scalars: the searched numbers and choices, and the control points of vectors.
`SearchSpace.create_params` turns those into a trial's parameters, and `project_params` reverses it.
"""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np

from optenh.config.base import ConfigError
from optenh.enhancers import Enhancer, Parameter, Params, Value
from optenh.errors import InputError, format_unknown_name
from optenh.search.constraints import Constraint
from optenh.search.dimensions import DimensionConfig
from optenh.search.repair import ConstraintRepairer
from optenh.search.vectors import SearchedVector

ONE_HOT_SCALE = 0.5  # Two choices are 0.71 apart, where a numeric range has the length 1.


@dataclass(frozen=True, kw_only=True)
class SearchSpace:
    """The parameters of one enhancer's search.

    Attributes:
        default_params: The value of every parameter in trial 0, the baseline.
        searched_parameters: The scalars that vary, with the study's ranges, by name.
        vectors: The searched vectors by name. Their control points are in `searched_parameters`.
        constraints: The conditions that the parameters of every trial satisfy.
    """

    default_params: dict[str, Value]
    searched_parameters: dict[str, Parameter]
    vectors: dict[str, SearchedVector] = field(default_factory=dict)
    constraints: Sequence[Constraint] = ()

    @classmethod
    def from_enhancer(
        cls,
        enhancer: Enhancer,
        dimensions: Mapping[str, DimensionConfig],
        constraints: Sequence[Constraint] = (),
    ) -> Self:
        """Return the space of `enhancer`. Raises ConfigError for an invalid `active_if`.

        Args:
            enhancer: Declares the parameters.
            dimensions: The result of `resolve_dimensions`.
            constraints: Those that name a parameter of another enhancer are ignored.
        """
        parameters = {
            name: _apply_dimension(parameter, dimensions[name])
            for name, parameter in enhancer.parameters.items()
        }
        fixed_names = {name for name in parameters if dimensions[name].value is not None}
        fixed_names |= _find_unreachable_names(parameters, fixed_names)
        searched_parameters: dict[str, Parameter] = {}
        vectors = {}
        for name, parameter in parameters.items():
            shape = dimensions[name].shape
            points = dimensions[name].points
            if name in fixed_names:
                continue
            if shape and points:
                vectors[name] = SearchedVector.from_parameter(parameter, shape, points)
                searched_parameters |= {p.name: p for p in vectors[name].list_scalar_parameters()}
            else:
                searched_parameters[name] = parameter
        return cls(
            default_params={name: parameter.default for name, parameter in parameters.items()},
            searched_parameters=searched_parameters,
            vectors=vectors,
            constraints=tuple(c for c in constraints if parameters.keys() >= {*c.parameter_names}),
        )

    @property
    def numeric_parameters(self) -> list[Parameter]:
        """The searched scalars that have a range."""
        parameters = self.searched_parameters.values()
        return [parameter for parameter in parameters if not parameter.choices]

    def get_owner_name(self, name: str) -> str:
        """Return the name of the vector for a control point, and any other name unchanged."""
        return self._element_locations[name][0] if name in self._element_locations else name

    def create_params(self, scalars: Params) -> dict[str, Value]:
        """Return the parameters of a trial, from a proposed value for each searched scalar.

        Values are rounded, vectors are interpolated, and inactive parameters get their defaults.
        A proposal that violates a constraint is moved into the feasible region.
        """
        values = self.project_params(scalars)
        for group in self._constraint_groups:
            values |= group._repairer.repair_values(values) or group._feasible_values or {}
        return self._expand_scalars(values)

    def project_params(self, params: Params) -> dict[str, Value]:
        """Return the searched scalars of `params`, each at the nearest value in the space.

        A control point is read from its vector, unless `params` has its name too.
        """
        return {
            name: parameter.project_value(self._get_scalar(params, name))
            for name, parameter in self.searched_parameters.items()
        }

    def encode_params(self, params: Params) -> list[float]:
        """Return coordinates in the unit cube: the numeric scalars, then one-hot choices."""
        scalars = self.project_params(params)
        coordinates = [
            parameter.to_unit_interval(scalars[parameter.name])
            for parameter in self.numeric_parameters
        ]
        for name, parameter in self.searched_parameters.items():
            for choice in parameter.choices:
                coordinates.append(ONE_HOT_SCALE if scalars[name] == choice else 0.0)
        return coordinates

    def replace_param(self, params: Params, name: str, value: Value) -> dict[str, Value]:
        """Return a trial's parameters with one searched scalar changed. They may be infeasible."""
        scalars = self.project_params({**params, name: value})
        owner_name = self.get_owner_name(name)
        return self._reset_inactive_params(
            {**params, owner_name: self._compute_value(owner_name, scalars, is_rounded=True)}
        )

    def is_feasible(self, params: Params) -> bool:
        """Return whether a trial's parameters satisfy all constraints."""
        return all(c.is_satisfied(params, ignores_rounding=True) for c in self.constraints)

    def is_active(self, name: str, params: Params) -> bool:
        """Return whether a parameter or control point takes effect with the choices in `params`."""
        active_if = self._conditions.get(self.get_owner_name(name))
        if active_if is None:
            return True
        controlling_name, *required_values = active_if
        is_selected = params[controlling_name] in required_values
        return is_selected and self.is_active(controlling_name, params)

    def check_constraints(self) -> None:
        """Raise InputError if a constraint is invalid, unsatisfiable or false for the defaults."""
        for constraint in self.constraints:
            try:
                self._check_operands(constraint)
            except InputError as error:
                raise InputError(f"'{constraint.text}': {error}") from None
        for group in self._constraint_groups:
            if group._feasible_values is None:
                raise InputError(group._describe_conflict())
        for constraint in self.constraints:
            if not constraint.is_satisfied(self.default_params, ignores_rounding=True):
                values = ", ".join(
                    f"{name} = {reprlib.repr(self.default_params[name])}"
                    for name in constraint.parameter_names
                )
                raise InputError(
                    f"the defaults violate '{constraint.text}' ({values}), and trial 0 has them; "
                    "change a default under search, or the constraint"
                )

    @cached_property
    def _element_locations(self) -> dict[str, tuple[str, int]]:
        """The vector's name and the element index, by the name of a control point."""
        return {
            name: (vector_name, index)
            for vector_name, vector in self.vectors.items()
            for name, index in vector.control_points.items()
        }

    @cached_property
    def _owner_names(self) -> list[str]:
        """The enhancer's parameters that are searched."""
        return list(dict.fromkeys(map(self.get_owner_name, self.searched_parameters)))

    @cached_property
    def _conditions(self) -> dict[str, tuple[Value, ...]]:
        """The `active_if` of the enhancer's searched parameters that have one."""
        return {
            self.get_owner_name(name): parameter.active_if
            for name, parameter in self.searched_parameters.items()
            if parameter.active_if
        }

    def _get_scalar(self, params: Params, name: str) -> Value:
        if name in params:
            return params[name]
        vector_name, index = self._element_locations[name]
        return params[vector_name][index]

    def _compute_value(self, name: str, scalars: Params, *, is_rounded: bool) -> Value:
        if name not in self.vectors:
            return scalars[name]
        vector = self.vectors[name]
        values = vector.interpolate_values(scalars)
        return list(map(vector.parameter.project_value, values)) if is_rounded else values

    def _expand_scalars(self, scalars: Params, *, is_rounded: bool = True) -> dict[str, Value]:
        if is_rounded:
            scalars = self.project_params(scalars)
        values = {
            name: self._compute_value(name, scalars, is_rounded=is_rounded)
            for name in self._owner_names
        }
        return self._reset_inactive_params(self.default_params | values)

    def _reset_inactive_params(self, params: dict[str, Value]) -> dict[str, Value]:
        inactive_names = [name for name in self._conditions if not self.is_active(name, params)]
        return params | {name: self.default_params[name] for name in inactive_names}

    @cached_property
    def _constraint_groups(self) -> list[SearchSpace]:
        """Subspaces that share no searched scalar, so that each can be repaired alone."""
        groups: list[SearchSpace] = []
        for constraint in self.constraints:
            names = self._create_subspace([constraint]).searched_parameters.keys()
            linked = [group for group in groups if names & group.searched_parameters.keys()]
            groups = [group for group in groups if group not in linked]
            constraints = [other for group in linked for other in group.constraints]
            groups.append(self._create_subspace([*constraints, constraint]))
        return groups

    def _create_subspace(self, constraints: Sequence[Constraint]) -> SearchSpace:
        """Return the space of `constraints`, in which only what they depend on is searched."""
        names = [name for constraint in constraints for name in constraint.parameter_names]
        for name in names:  # The loop also visits the names that it appends.
            if name in self._conditions:
                names.append(self._conditions[name][0])
        return SearchSpace(
            default_params=self.default_params,
            searched_parameters={
                name: parameter
                for name, parameter in self.searched_parameters.items()
                if self.get_owner_name(name) in names
            },
            vectors={name: vector for name, vector in self.vectors.items() if name in names},
            constraints=tuple(constraints),
        )

    @cached_property
    def _repairer(self) -> ConstraintRepairer:
        return ConstraintRepairer(
            parameters=list(self.searched_parameters.values()),
            compute_excess=partial(self._compute_excess, is_rounded=True),
            compute_relaxed_excess=partial(self._compute_excess, is_rounded=False),
        )

    @cached_property
    def _feasible_values(self) -> dict[str, Value] | None:
        """Searched scalars that satisfy the constraints, or None if none were found."""
        if not self.searched_parameters:
            return {} if self.is_feasible(self.default_params) else None
        return self._repairer.repair_values(self.project_params(self.default_params))

    def _compute_excess(self, scalars: Params, *, is_rounded: bool) -> np.ndarray:
        params = self._expand_scalars(scalars, is_rounded=is_rounded)
        return np.hstack([constraint.compute_excess(params) for constraint in self.constraints])

    def _check_operands(self, constraint: Constraint) -> None:
        """Evaluate `constraint` with each choice, and check that its strings are choices."""
        constraint.compute_excess(self.default_params)
        choices = []
        has_fixed_string = False  # The other values of a fixed parameter are unknown.
        for name in constraint.parameter_names:
            if name not in self.searched_parameters:
                has_fixed_string |= isinstance(self.default_params[name], str)
                continue
            for choice in self.searched_parameters[name].choices:
                constraint.compute_excess(self.default_params | {name: choice})
                choices += [str(choice), str(self.default_params[name])]
        for string in constraint.strings:
            if choices and string not in choices and not has_fixed_string:
                raise InputError(format_unknown_name("choice", string, dict.fromkeys(choices)))

    def _describe_conflict(self) -> str:
        """Return the message for unsatisfiable constraints, with only those that conflict."""
        constraints = list(self.constraints)
        for constraint in self.constraints:
            others = [other for other in constraints if other is not constraint]
            if others and self._create_subspace(others)._feasible_values is None:
                constraints = others
        texts = " together with ".join(f"'{constraint.text}'" for constraint in constraints)
        return (
            f"{texts} is unsatisfiable: no values within the ranges under search were found for "
            "which it holds; change the constraint or the ranges"
        )


def _apply_dimension(parameter: Parameter, dimension: DimensionConfig) -> Parameter:
    """Return `parameter` with the default, the range or choices, and the condition of a study."""
    if dimension.value is not None:
        return replace(parameter, default=dimension.value, active_if=None)
    parameter = replace(parameter, default=dimension.default)
    if dimension.active_if:
        ((controlling_name, values),) = dimension.active_if.items()
        parameter = replace(parameter, active_if=(controlling_name, *values))
    if dimension.low is None or dimension.high is None:
        return replace(parameter, choices=tuple(dimension.choices or ()))
    return replace(
        parameter,
        low=dimension.low,
        high=dimension.high,
        log=bool(dimension.log),
        step=dimension.step,
        is_integer=parameter.is_integer or bool(dimension.integer),
    )


def _find_unreachable_names(parameters: Mapping[str, Parameter], fixed_names: set[str]) -> set[str]:
    """Return the parameters that no trial can activate. Raises ConfigError for a cycle."""
    dependencies = {name: p.active_if[:1] for name, p in parameters.items() if p.active_if}
    try:
        ordered_names = list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = error.args[1]
        message = f"the conditions form a cycle: {', '.join(cycle)}; remove one"
        raise ConfigError(message, "search", cycle[0], "active_if") from None
    unreachable_names: set[str] = set()
    for name in filter(dependencies.__contains__, ordered_names):
        controlling_name, *required_values = parameters[name].active_if or ("",)
        if controlling_name not in parameters:
            message = f"{controlling_name} belongs to another enhancer"
            raise ConfigError(message, "search", name, "active_if")
        controller = parameters[controlling_name]
        values = [controller.default] if controlling_name in fixed_names else controller.choices
        is_reachable = any(value in required_values for value in values)
        if not is_reachable or controlling_name in unreachable_names:
            unreachable_names.add(name)
    return unreachable_names
