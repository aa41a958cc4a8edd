"""A SIMD vector type for Numba, which keeps a loop's intermediate values in registers.

Numba vectorizes only innermost loops, so a kernel value summed over a variable number of inputs
would pass through memory. LLVM splits a vector of this type among the processor's registers.

The functions can be called only from compiled code. Arithmetic converts a scalar right operand
to a vector, and is never reassociated. Arrays must be C-contiguous, and bounds are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

# Numba's cache is keyed by these features, so cached code always has the same vector size.
TARGET_FEATURES = vars(config)["CPU_FEATURES"]
if TARGET_FEATURES is None:
    TARGET_FEATURES = get_host_cpu_features()
# Two vectors fill half of the registers of AVX-512, AVX2 or NEON.
VECTOR_BYTES = 512 if "+avx512f" in TARGET_FEATURES else 128

intrinsic: Any = extending.intrinsic  # whose type hints count the typing context as an argument


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lane_count = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lane_count))


def _convert_to_vector(context: Any, builder: Any, value: Any, source: Any, vector: Any) -> Any:
    if source == vector:
        return value
    empty, index_type = context.get_value_type(vector)(ir.Undefined), ir.IntType(32)
    scalar = context.cast(builder, value, source, vector.dtype)
    first = builder.insert_element(empty, scalar, index_type(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index_type, vector.lane_count)(None))


def _call_llvm(builder: Any, name: str, result: Any, operands: list[Any], flags: Any = ()) -> Any:
    vector = operands[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, operands, fastmath=flags)


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(VectorType(array_type.dtype))
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])


@intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """Return vector number `index` of the flattened array."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, *values), align=1)

    return VectorType(array.dtype)(array, types.intp), generate


@intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _get_pointer(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, VectorType(array.dtype)), generate


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        element = values[0].type.element
        return _call_llvm(
            builder,
            "vector.reduce.fadd",
            element,
            [element(-0.0), *values],
            ["reassoc", "contract"],
        )

    return vector.dtype(vector), generate


@intrinsic
def compute_square_root(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _call_llvm(builder, "sqrt", values[0].type, [*values])

    return vector(vector), generate


def _define_operation(function: Any, generate: Callable[..., Any]) -> None:
    @type_callable(function)
    def type_operation(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, VectorType) else None

    @lower_builtin(function, VectorType, types.Any)
    def lower_operation(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, other = signature.args
        return generate(
            builder, values[0], _convert_to_vector(context, builder, values[1], other, vector)
        )


_define_operation(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define_operation(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define_operation(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))


@intrinsic
def clip_above(_: Any, vector: Any, limit: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        limits = _convert_to_vector(context, builder, values[1], limit, vector)
        return builder.select(builder.fcmp_ordered("<", values[0], limits), values[0], limits)

    return vector(vector, limit), generate


@intrinsic
def scale_by_power(_: Any, vector: Any, shifted: Any) -> Any:
    """Return vector·2ⁿ, for the integers n in the low bits of `shifted`. It must not underflow."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        width = vector.dtype.bitwidth
        integers = ir.VectorType(ir.IntType(width), vector.lane_count)
        bits, powers = (builder.bitcast(value, integers) for value in values)
        shift = integers([23 if width == 32 else 52] * vector.lane_count)
        return builder.bitcast(builder.add(bits, builder.shl(powers, shift)), values[0].type)

    return vector(vector, vector), generate
