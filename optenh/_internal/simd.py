"""Vectors of `LANES` float32 values for numba kernels, which LLVM maps to SIMD registers.

numba vectorises only innermost loops. With one frequency bin in each lane of these vectors, any
algorithm runs on `LANES` bins at once. The functions can be called only from a kernel. Arrays are
float32, with shape (n, `LANES`) or, for complex values, (..., 2, `LANES`). Indices are not checked.

numba's cache does not notice changes to this file: delete `__pycache__` after editing it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 8
_IR_VECTOR = ir.VectorType(ir.FloatType(), LANES)

type Vector = Any  # It exists only in compiled code.

# numba's annotation has the signature of the definition, which differs from that of a call.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"optenh.float32x{LANES}")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _IR_VECTOR)


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to `array[*index, :]`, for a function's arguments `array` and `index`."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [
        context.cast(builder, value, value_type, types.intp)
        for value, value_type in zip(
            cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True
        )
    ]
    indices.append(context.get_constant(types.intp, 0))
    # With constant lengths for the last axes, LLVM needs fewer registers for the addresses.
    shape = cgutils.unpack_tuple(builder, array.shape)
    shape[-1] = context.get_constant(types.intp, LANES)
    if len(shape) > 2:
        shape[-2] = context.get_constant(types.intp, 2)
    strides = cgutils.unpack_tuple(builder, array.strides)
    pointer = cgutils.get_item_pointer2(context, builder, array.data, shape, strides, "C", indices)
    return builder.bitcast(pointer, _IR_VECTOR.as_pointer())


def _check_array_type(array: Any, index: Any) -> None:
    if (array.dtype, array.layout, array.ndim) != (types.float32, "C", len(index) + 1):
        raise TypeError(f"expected a C-contiguous float32 array of {len(index) + 1} dimensions")


@intrinsic
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    """Return `array[*index, :]` as a vector."""
    _check_array_type(array, index)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments), align=4)

    return _VECTOR(array, index), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Assign `vector` to `array[*index, :]`."""
    _check_array_type(array, index)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.none(array, index, _VECTOR), generate_code


@intrinsic
def fill_vector(typing_context: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _IR_VECTOR(None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _VECTOR(types.float32), generate_code


@intrinsic
def compute_sqrt(typing_context: Any, vector: Any) -> Any:
    """Return the square root of each lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_IR_VECTOR, [_IR_VECTOR])
        name = f"llvm.sqrt.v{LANES}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, arguments)

    return _VECTOR(_VECTOR), generate_code


@intrinsic
def multiply_add(typing_context: Any, first: Any, second: Any, addend: Any) -> Any:
    """Return `first * second + addend` as one operation, which `fastmath` does not reorder."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_IR_VECTOR, [_IR_VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, arguments)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), generate_code


@intrinsic
def select_maximum(typing_context: Any, first: Any, second: Any) -> Any:
    """Return the larger value in each lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _VECTOR(_VECTOR, _VECTOR), generate_code


def _define_operator(python_operator: Callable[..., Any], instruction_name: str) -> None:
    """Implement a binary operator for two vectors. Products and sums may be fused."""

    @intrinsic
    def apply_instruction(typing_context: Any, first: Any, second: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction_name)(*arguments, flags=["contract"])

        return _VECTOR(_VECTOR, _VECTOR), generate_code

    @overload(python_operator)
    def select_implementation(first, second):  # type: ignore[no-untyped-def]
        if first == second == _VECTOR:
            return lambda first, second: apply_instruction(first, second)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
