"""Explicit SIMD vectors for kernels. LLVM maps them onto the registers that the processor has.

The public functions are Numba intrinsics: only kernels can call them, and they omit the first
parameter, `typing_context`. Each receives the types of its arguments, and returns its signature
and a code generator. The second operand of `add`, `subtract`, `multiply` and `maximum` may be a
scalar.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core.cgutils import create_struct_proxy
from numba.extending import intrinsic, models, overload, register_model

from lcapose.runtime.jit import get_cpu_features

_intrinsic: Any = intrinsic(prefer_literal=True)
_INT32 = ir.IntType(32)
_LLVM_ELEMENT_TYPES = {types.float32: ir.FloatType(), types.int32: _INT32}


class Vector(types.Type):
    """The Numba type of `lane_count` values of `dtype`, which is float32 or int32."""

    def __init__(self, dtype: Any, lane_count: int) -> None:
        self.dtype = dtype
        self.lane_count = lane_count
        super().__init__(f"lcapose.Vector({dtype}, {lane_count})")

    @property
    def llvm_type(self) -> Any:
        """The corresponding LLVM vector type."""
        return ir.VectorType(_LLVM_ELEMENT_TYPES[self.dtype], self.lane_count)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """Emit the vector of the given `lanes` of `first` and `second` concatenated."""
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))


def _broadcast(builder: Any, value: Any, vector: Vector) -> Any:
    """Emit a vector with the scalar `value` in every lane. A vector is returned unchanged."""
    if isinstance(value.type, ir.VectorType):
        return value
    first_lane = builder.insert_element(vector.llvm_type(None), value, _INT32(0))
    return _shuffle(builder, first_lane, first_lane, [0] * vector.lane_count)


def _get_operand_type(operand: Any, vector: Vector) -> Any:
    """Return the type that Numba must cast `operand` to: `vector`, or that of its lanes."""
    return vector if isinstance(operand, Vector) else vector.dtype


def _get_index_type(array: Any) -> Any:
    """Return the type that Numba must cast an index of `array` to."""
    if array.layout != "C":
        raise TypeError(f"array.layout is {array.layout!r}, expected 'C' (C-contiguous)")
    return types.intp if array.ndim == 1 else types.UniTuple(types.intp, array.ndim)


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit the address of `array[index]`."""
    fields = create_struct_proxy(array_type)(context, builder, value=array)
    offset = index if array_type.ndim == 1 else builder.extract_value(index, 0)
    for axis in range(1, array_type.ndim):
        offset = builder.mul(offset, builder.extract_value(fields.shape, axis))
        offset = builder.add(offset, builder.extract_value(index, axis))
    return builder.gep(fields.data, [offset])


@_intrinsic
def _load_unchecked(typing_context: Any, array: Any, index: Any, lane_count: Any) -> Any:
    vector = Vector(array.dtype, lane_count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, array, *arguments[:2])
        return builder.load(builder.bitcast(pointer, vector.llvm_type.as_pointer()), align=1)

    return vector(array, _get_index_type(array), lane_count), generate


@_intrinsic
def _store_unchecked(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, array, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(pointer, vector.llvm_type.as_pointer()), 1)

    return types.void(array, _get_index_type(array), vector), generate


@_intrinsic
def _is_in_bounds(typing_context: Any, array: Any, index: Any, lane_count: Any) -> Any:
    """Return whether `lane_count` elements from `array[index]` on lie within one row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = create_struct_proxy(array)(context, builder, value=arguments[0]).shape
        is_in_bounds = ir.IntType(1)(1)
        for axis in range(array.ndim):
            start = arguments[1] if array.ndim == 1 else builder.extract_value(arguments[1], axis)
            count = arguments[2] if axis == array.ndim - 1 else start.type(1)
            max_start = builder.sub(builder.extract_value(shape, axis), count)
            is_in_bounds = builder.and_(
                is_in_bounds, builder.icmp_signed(">=", start, start.type(0))
            )
            is_in_bounds = builder.and_(is_in_bounds, builder.icmp_signed("<=", start, max_start))
        return is_in_bounds

    return types.boolean(array, _get_index_type(array), types.intp), generate


def _load_checked(array: Any, index: Any, lane_count: int) -> Any:
    raise NotImplementedError("only a kernel can call simd.load")


def _store_checked(array: Any, index: Any, vector: Any) -> None:
    raise NotImplementedError("only a kernel can call simd.store")


@overload(_load_checked, prefer_literal=True, strict=False)
def _implement_load_checked(array: Any, index: Any, lane_count: Any) -> Callable:
    constant_lane_count = lane_count.literal_value

    def check_and_load(array: Any, index: Any, lane_count: Any) -> Any:
        if not _is_in_bounds(array, index, constant_lane_count):
            raise IndexError("the index of simd.load is out of bounds")
        return _load_unchecked(array, index, constant_lane_count)

    return check_and_load


@overload(_store_checked, strict=False)
def _implement_store_checked(array: Any, index: Any, vector: Any) -> Callable:
    lane_count = vector.lane_count

    def check_and_store(array: Any, index: Any, vector: Any) -> None:
        if not _is_in_bounds(array, index, lane_count):
            raise IndexError("the index of simd.store is out of bounds")
        _store_unchecked(array, index, vector)

    return check_and_store


_CHECK_BOUNDS = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]

load: Any = _load_checked if _CHECK_BOUNDS else _load_unchecked
"""`load(array, index, lane_count)`: the elements of a C-contiguous array from `array[index]` on."""

store: Any = _store_checked if _CHECK_BOUNDS else _store_unchecked
"""`store(array, index, vector)`: write the lanes to a C-contiguous array from `array[index]` on."""


@_intrinsic
def splat(typing_context: Any, value: Any, lane_count: Any) -> Any:
    """Return a vector with `value` in each of its `lane_count` lanes, a compile-time constant."""
    vector = Vector(value, lane_count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], vector)

    return vector(value, lane_count), generate


def _create_lanewise_intrinsic(emit_operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Create the intrinsic of a binary operation, `emit_operation(builder, first, second)`."""

    def apply_lanewise(typing_context: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit_operation(builder, arguments[0], _broadcast(builder, arguments[1], first))

        return first(first, _get_operand_type(second, first)), generate

    return _intrinsic(apply_lanewise)


def _emit_maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


add = _create_lanewise_intrinsic(ir.IRBuilder.fadd)
subtract = _create_lanewise_intrinsic(ir.IRBuilder.fsub)
multiply = _create_lanewise_intrinsic(ir.IRBuilder.fmul)
maximum = _create_lanewise_intrinsic(_emit_maximum)


@_intrinsic
def reduce_max(typing_context: Any, vector: Any) -> Any:
    """Return the largest lane of a float vector whose lane count is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while value.type.count > 1:
            half_count = value.type.count // 2
            low = _shuffle(builder, value, value, range(half_count))
            high = _shuffle(builder, value, value, range(half_count, 2 * half_count))
            value = _emit_maximum(builder, low, high)
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), generate


@_intrinsic
def take_every(typing_context: Any, vector: Any, step: Any) -> Any:
    """Return `vector[::step]`, where `step` is a compile-time constant."""
    lanes = range(0, vector.lane_count, step.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[0], arguments[0], lanes)

    return Vector(vector.dtype, len(lanes))(vector, step), generate


@_intrinsic
def to_float(typing_context: Any, vector: Any) -> Any:
    """Convert an int32 vector to float32."""
    result = Vector(types.float32, vector.lane_count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], result.llvm_type)

    return result(vector), generate


def _call_llvm_intrinsic(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    function = builder.module.globals.get(name)
    if function is None:
        function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
        function = ir.Function(builder.module, function_type, name)
    return builder.call(function, arguments)


def _emit_byte_products_vnni(builder: Any, total: Any, values: Any, weights: Any) -> Any:
    name = "llvm.x86.avx512.vpdpbusd.512"
    return _call_llvm_intrinsic(builder, name, total.type, total, values, weights)


def _emit_byte_products_avx2(builder: Any, total: Any, values: Any, weights: Any) -> Any:
    int8_vector = ir.VectorType(ir.IntType(8), 32)
    int16_vector = ir.VectorType(ir.IntType(16), 16)
    operands = [builder.bitcast(operand, int8_vector) for operand in (values, weights)]
    pair_sums = _call_llvm_intrinsic(builder, "llvm.x86.avx2.pmadd.ub.sw", int16_vector, *operands)
    ones = int16_vector([1] * 16)
    sums = _call_llvm_intrinsic(builder, "llvm.x86.avx2.pmadd.wd", total.type, pair_sums, ones)
    return builder.add(total, sums)


def _emit_byte_products_portable(builder: Any, total: Any, values: Any, weights: Any) -> Any:
    def extract_signed_byte(words: Any, byte_index: int) -> Any:
        shifted = builder.shl(words, total.type([24 - 8 * byte_index] * total.type.count))
        return builder.ashr(shifted, total.type([24] * total.type.count))

    for byte_index in range(4):
        value = extract_signed_byte(values, byte_index)
        weight = extract_signed_byte(weights, byte_index)
        total = builder.add(total, builder.mul(value, weight))
    return total


def _select_byte_product_emitter(lane_count: int) -> tuple[Callable[..., Any], int]:
    """Return the widest implementation that the processor has, and its lanes per instruction."""
    features = get_cpu_features()
    if "+avx512vnni" in features and lane_count >= 16:
        return _emit_byte_products_vnni, 16
    if "+avx2" in features and lane_count >= 8:
        return _emit_byte_products_avx2, 8
    return _emit_byte_products_portable, 4


@_intrinsic
def add_byte_products(typing_context: Any, total: Any, values: Any, weights: Any) -> Any:
    """Add to each int32 lane of `total` the dot product of the bytes of `values` and `weights`.

    The bytes of `values` must lie in 0..127 and those of `weights` in -127..127, so that every
    instruction set gives the same integers. `weights` may be a scalar.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit_products, width = _select_byte_product_emitter(total.lane_count)
        operands = [*arguments[:2], _broadcast(builder, arguments[2], total)]
        chunks = []
        for start in range(0, total.lane_count, width):
            lanes = range(start, start + width)
            sliced = [_shuffle(builder, operand, operand, lanes) for operand in operands]
            chunks.append(emit_products(builder, *sliced))
        while len(chunks) > 1:
            pairs = zip(chunks[::2], chunks[1::2], strict=True)
            chunks = [
                _shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs
            ]
        return chunks[0]

    return total(total, values, _get_operand_type(weights, total)), generate
