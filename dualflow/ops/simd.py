"""Arithmetic for use inside kernels, written so that the loops around it vectorise.

numba widens float32 to float64 when it meets a Python number, so constants are made with `f32`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from dualflow.ops.runtime import OPTIONS

BLOCK_ROWS, BLOCK_COLUMNS = 4, 16  # the part of a product that `matmul` keeps in registers

f32, u32 = np.float32, np.uint32
inline = register_jitable(forceinline=True, _nrt=False, **OPTIONS)


@inline
def exp(x: np.float32) -> np.float32:
    """Return e^x as 2^n 2^f, with a polynomial for 2^f. It is 0 below -87, and always finite."""
    t = (f32(88) if x > f32(88) else x) * f32(1.44269504)
    n = np.rint(t if t > f32(-126) else f32(-126))
    f = t - n
    p = (f32(1.32647272e-3) * f + f32(9.67151264e-3)) * f + f32(5.55073374e-2)
    p = ((p * f + f32(0.240222421)) * f + f32(0.693146978)) * f + f32(1)
    power = np.int32((np.int32(n) + 127) << 23).view(np.float32)
    return f32(0) if x < f32(-87) else p * power


@inline
def stream(seed: int, row: int) -> np.uint32:
    """Return the random stream of one row of a dropout mask. Take it outside the inner loop."""
    h = np.uint64(seed + row) * np.uint64(0x9E3779B97F4A7C15)
    h = (h ^ (h >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return u32(h >> np.uint64(32))


@inline
def keep(stream: np.uint32, column: int, rate: np.float32) -> np.float32:
    """Return dropout's factor, 0 or 1 / (1 - rate). It is a hash, so no mask need be stored."""
    h = u32(stream + u32(column) * u32(0x9E3779B1))
    h = u32(u32(h ^ (h >> u32(16))) * u32(0x7FEB352D))
    h = u32(u32(h ^ (h >> u32(15))) * u32(0x846CA68B))
    kept = np.int32(h >> u32(8)) >= np.int32(rate * f32(2**24))
    return f32(1) / (f32(1) - rate) if kept else f32(0)


@inline
def matmul(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int, depth: int, columns: int, add: bool
) -> None:
    """Write or `add` a[:rows, :depth] b[:depth, :columns] to `out`.

    `out` and `b` must have contiguous rows, and room to round the sizes up to whole blocks.
    """
    for column in range(0, columns, BLOCK_COLUMNS):
        for row in range(0, rows, BLOCK_ROWS):
            _block(out, a, b, row, rows, depth, column, add)


@intrinsic
def _block(
    typing: Any, out: Any, a: Any, b: Any, row: Any, rows: Any, depth: Any, column: Any, add: Any
) -> Any:
    """Return one block of `matmul`. LLVM does not find this form by itself, so it is spelt out."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        """Emit the LLVM instructions."""
        first, height, depth, column, add = args[3:]
        vector = ir.VectorType(ir.FloatType(), BLOCK_COLUMNS)
        zeros = vector(None)
        spread = ir.VectorType(ir.IntType(32), BLOCK_COLUMNS)(None)
        out, a, b = (
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(signature.args[:3], args, strict=False)
        )

        def at(array: Any, row: Any, column: Any, element: Any = vector) -> Any:
            pointer = cgutils.get_item_pointer(context, builder, *array, [row, column])
            return builder.bitcast(pointer, element.as_pointer())

        rows = [builder.add(first, first.type(offset)) for offset in range(BLOCK_ROWS)]
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in rows]
        with builder.if_then(add):
            for row, total in zip(rows, sums, strict=True):
                builder.store(builder.load(at(out, row, column), align=4), total)
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(at(b, loop.index, column), align=4)
            for row, total in zip(rows, sums, strict=True):
                inside = builder.select(builder.icmp_signed("<", row, height), row, first)
                left = builder.load(at(a, inside, loop.index, vector.element))
                left = builder.insert_element(zeros, left, first.type(0))
                product = builder.fmul(builder.shuffle_vector(left, zeros, spread), right)
                builder.store(builder.fadd(builder.load(total), product), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), at(out, row, column), align=4)

    return types.void(out, a, b, *[types.intp] * 4, types.boolean), generate
