"""A study's `constraints`: comparisons between parameters, such as `attack_ms < release_ms`.

The text is parsed with `ast`, and this module interprets the few node types that it allows. It is
never compiled or executed. A condition evaluates to its excess: an array whose elements are all
at most 0 if the condition holds, and which measures by how much it fails otherwise.
"""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np

from optenh.enhancers import Params
from optenh.errors import InputError, format_unknown_name

MAX_LENGTH_CHARACTERS = 1_000
MAX_NODE_DEPTH = 100
EQUALITY_RELATIVE_TOLERANCE = 1e-9
# The least difference that counts for `<` and `>`. It is relative, and absolute for `==` near 0.
ROUNDING_TOLERANCE = 1e-12
SMALLEST_EXCESS = 1e-300
EXAMPLE = "a comparison such as 'attack_ms < release_ms'"
STRING_LITERAL_PATTERN = r"""'[^']*'|"[^"]*\""""
BOOLEANS = {"true": True, "false": False}
BINARY_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
UNARY_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
}
# These take all elements of all their arguments.
AGGREGATE_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
    "mean": np.mean,
}


@dataclass(frozen=True, kw_only=True)
class Constraint:
    """A condition that the parameters of every trial satisfy.

    Attributes:
        text: The condition as it was written.
        names: The name of each parameter in `text`, by the identifier that replaces it in `tree`.
        tree: The syntax tree.
    """

    text: str
    names: Mapping[str, str]
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def from_text(cls, text: str, parameter_names: Collection[str]) -> Self:
        """Parse `text`. Errors that depend on values appear at the first `compute_excess`.

        Raises:
            InputError: `text` is no expression, or names something that is not a parameter.
        """
        if len(text) > MAX_LENGTH_CHARACTERS:
            raise InputError(f"it is over {MAX_LENGTH_CHARACTERS:,} characters long; split it")
        source, names = _replace_names(" ".join(text.splitlines()).strip(), parameter_names)
        try:
            tree = ast.parse(source, mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            hint = "; write == for equality" if re.search(r"(?<![<>=!])=(?!=)", text) else ""
            raise InputError(f"invalid syntax; expected {EXAMPLE}{hint}") from None
        _check_identifiers(tree, names, parameter_names)
        if not names:
            raise InputError(f"it names no parameter; expected {EXAMPLE}")
        return cls(text=text, names=names, tree=tree)

    @property
    def parameter_names(self) -> list[str]:
        """The parameters that it names, in their order in `text`."""
        return list(self.names.values())

    @property
    def strings(self) -> list[str]:
        """Its string literals, which stand for choices."""
        constants = (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant))
        return [value for value in constants if isinstance(value, str)]

    def compute_excess(self, params: Params, *, ignores_rounding: bool = False) -> np.ndarray:
        """Return the excess of each comparison, shape (comparisons,). NaN is a violation.

        Args:
            params: A value for each of `parameter_names`.
            ignores_rounding: Whether `<=` and `>=` allow a rounding error, as in 0.1 + 0.2 <= 0.3.

        Raises:
            InputError: The constraint has an unsupported operation, or one that doesn't apply to
                these values.
        """
        values = {identifier: params[name] for identifier, name in self.names.items()}
        interpreter = _Interpreter(BOOLEANS | values, ROUNDING_TOLERANCE if ignores_rounding else 0)
        with np.errstate(all="ignore"):
            return interpreter.compute_excess(self.tree)

    def is_satisfied(self, params: Params, *, ignores_rounding: bool = False) -> bool:
        """Return whether it holds. The arguments are those of `compute_excess`."""
        return bool((self.compute_excess(params, ignores_rounding=ignores_rounding) <= 0).all())


def _replace_names(text: str, parameter_names: Collection[str]) -> tuple[str, dict[str, str]]:
    """Replace parameter names by identifiers, since `bands.3.gain-db` or `lambda` is none."""
    longest_first = "|".join(map(re.escape, sorted(parameter_names, key=len, reverse=True)))
    pattern = rf"{STRING_LITERAL_PATTERN}|(?<![\w.])(?P<name>{longest_first})(?![\w.]|\s*\()"
    identifiers: dict[str, str] = {}

    def replace_match(match: re.Match[str]) -> str:
        if not match["name"]:
            return match[0]
        return identifiers.setdefault(match["name"], f"_parameter_{len(identifiers)}")

    source = re.sub(pattern, replace_match, text)
    return source, {identifier: name for name, identifier in identifiers.items()}


def _check_identifiers(
    node: ast.AST, names: Mapping[str, str], parameter_names: Collection[str], depth: int = 0
) -> None:
    if depth > MAX_NODE_DEPTH:
        raise InputError(f"it has over {MAX_NODE_DEPTH} nested operations; simplify it")
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        function_names = [*UNARY_FUNCTIONS, *AGGREGATE_FUNCTIONS]
        if not (isinstance(node.func, ast.Name) and node.func.id in function_names):
            raise InputError(f"unsupported function; choose from {', '.join(function_names)}")
        children.remove(node.func)
    elif (name := _get_dotted_name(node)) and name not in names and name not in BOOLEANS:
        raise InputError(format_unknown_name("parameter", name, parameter_names))
    for child in children:
        _check_identifiers(child, names, parameter_names, depth + 1)


def _get_dotted_name(node: ast.AST) -> str | None:
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(attributes)]) if isinstance(node, ast.Name) else None


@dataclass(frozen=True)
class _Interpreter:
    """Evaluates a syntax tree. It visits every node, so one evaluation validates the tree.

    Attributes:
        values: The value of each identifier.
        tolerance: The relative error that `<=` and `>=` allow.
    """

    values: Params
    tolerance: float

    def compute_excess(self, node: ast.expr) -> np.ndarray:
        match node:
            case ast.Compare(left, operators, comparators):
                operands = pairwise(map(self._evaluate_operand, [left, *comparators]))
                comparisons = zip(operators, operands, strict=True)
                return np.hstack([self._compare_values(kind, *pair) for kind, pair in comparisons])
            case ast.BoolOp(ast.And(), conditions):
                return np.hstack([self.compute_excess(condition) for condition in conditions])
            case ast.BoolOp(ast.Or(), conditions):
                excesses = [self.compute_excess(condition).max() for condition in conditions]
                return np.array([reduce(np.fmin, excesses)])
            case ast.Name(identifier) if isinstance(self.values[identifier], bool):
                return self._compare_values(ast.Eq(), self.values[identifier], True)
            case ast.UnaryOp(ast.Not(), condition):
                return np.array([SMALLEST_EXCESS - self.compute_excess(condition).max()])
        raise InputError(f"expected {EXAMPLE}")

    def _compare_values(self, kind: ast.cmpop, left: Any, right: Any) -> np.ndarray:
        is_categorical = any(isinstance(value, str | bool | None) for value in (left, right))
        if is_categorical and isinstance(kind, ast.Eq | ast.NotEq):
            is_true = np.array_equal(left, right) == isinstance(kind, ast.Eq)
            return np.array([-np.inf if is_true else np.inf])
        left, right = _convert_operands(left, right)
        difference = np.where(np.isfinite(left - right), left - right, np.nan)
        scale = np.maximum(abs(left), abs(right))
        if isinstance(kind, ast.Gt | ast.GtE):
            difference = -difference
        equality_tolerance = EQUALITY_RELATIVE_TOLERANCE * scale + ROUNDING_TOLERANCE
        match kind:
            case ast.LtE() | ast.GtE():
                return difference - self.tolerance * scale
            case ast.Lt() | ast.Gt():
                return difference + ROUNDING_TOLERANCE * scale + SMALLEST_EXCESS
            case ast.Eq():
                return np.hstack([side * difference - equality_tolerance for side in (1, -1)])
            case ast.NotEq():
                return equality_tolerance - abs(difference)
        raise InputError("unsupported comparison; choose from <, <=, >, >=, ==, !=")

    def _evaluate_operand(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(identifier):
                return self.values[identifier]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._evaluate_numbers(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._evaluate_numbers(operand)
            case ast.BinOp(left, kind, right) if type(kind) in BINARY_OPERATORS:
                operands = _convert_operands(*map(self._evaluate_operand, (left, right)))
                return BINARY_OPERATORS[type(kind)](*operands)
            case ast.Subscript(vector, index):
                return _select_elements(self._evaluate_numbers(vector), index)
            case ast.Call(ast.Name(name), [argument], []) if name in UNARY_FUNCTIONS:
                return UNARY_FUNCTIONS[name](self._evaluate_numbers(argument))
            case ast.Call(ast.Name(name), [_, *_] as arguments, []) if name in AGGREGATE_FUNCTIONS:
                elements = np.hstack([self._evaluate_numbers(argument) for argument in arguments])
                return AGGREGATE_FUNCTIONS[name](elements)
        raise InputError(
            "unsupported operation; expected parameters, numbers, elements such as gain[0], "
            "functions such as abs(x), and + - * / // % **"
        )

    def _evaluate_numbers(self, node: ast.expr) -> np.ndarray:
        return _convert_to_numbers(self._evaluate_operand(node))


def _convert_to_numbers(value: Any) -> np.ndarray:
    """Return a number or a list of numbers as floats, shape () or (elements,)."""
    try:
        numbers = np.asarray(value)
    except ValueError:  # Nested lists of different lengths.
        numbers = np.array(None)
    if numbers.dtype.kind not in "iuf" or numbers.ndim > 1 or numbers.size == 0:
        raise InputError(f"{value!r} is not a number; a choice allows only == and !=")
    return numbers.astype(float)


def _convert_operands(left: Any, right: Any) -> tuple[np.ndarray, np.ndarray]:
    left, right = _convert_to_numbers(left), _convert_to_numbers(right)
    if left.ndim and right.ndim and len(left) != len(right):
        raise InputError(
            f"it combines {len(left)} elements with {len(right)}; expected equal sizes"
        )
    return left, right


def _select_elements(vector: np.ndarray, index_node: ast.expr) -> Any:
    if vector.ndim == 0:
        raise InputError("only a vector can have an index; give the parameter a size")
    size = len(vector)
    if isinstance(index_node, ast.Slice):
        bounds = (index_node.lower, index_node.upper, index_node.step)
        start, stop, step = (bound and _read_integer(bound) for bound in bounds)
        if step == 0 or vector[start:stop:step].size == 0:
            raise InputError(f"a slice selects none of the {size} elements")
        return vector[start:stop:step]
    index = _read_integer(index_node)
    if not -size <= index < size:
        raise InputError(f"the index {index} is out of range; expected 0 to {size - 1}")
    return vector[index]


def _read_integer(node: ast.expr) -> int:
    match node:
        case ast.Constant(int(value)):
            return int(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    raise InputError("an index must be an integer, as in gain[0] or gain[-1]")
