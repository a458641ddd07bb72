"""`activate` on the CPU. Hidden units exist only for a few rows at a time, inside the cache."""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from dualflow.ops.runtime import dropout_key, kernel, refuse_second_derivative
from dualflow.ops.simd import BLOCK_COLUMNS, exp, f32, inline, keep, matmul, stream

TILE = 32  # rows at a time


class Activate(torch.autograd.Function):
    """Lays out the arrays for the two kernels. They take a missing `outer` as an empty one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, inner: Tensor, outer: Tensor | None, dropout: float) -> Tensor:
        units = inner.shape[0] * inner.shape[1]
        out = x.new_empty(*x.shape[:2], units if outer is None else len(outer))
        outer = x.new_empty(0, units) if outer is None else outer
        ctx.save_for_backward(x, inner, outer)
        ctx.key = dropout_key(dropout)
        scratch = np.zeros((torch.get_num_threads(), 2, TILE, _pitch(units + BLOCK_COLUMNS)), f32)
        _forward(
            x.flatten(0, 1), _padded(inner.mT), inner.shape[1], _padded(outer.T), *ctx.key, scratch,
            out.flatten(0, 1),
        )  # fmt: skip
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        refuse_second_derivative()
        x, inner, outer = ctx.saved_tensors
        (channels, units), parts = outer.shape, torch.get_num_threads()
        d_x = torch.empty_like(x)
        d_inner = x.new_zeros(parts, *inner.mT.shape)
        d_outer = x.new_zeros(parts, _whole(channels), _pitch(units))
        scratch = np.zeros((parts, 3, TILE, _pitch(units + BLOCK_COLUMNS)), f32)
        _backward(
            x.flatten(0, 1), _padded(inner.mT), inner.shape[1], _padded(outer), *ctx.key, scratch,
            d_out.contiguous().flatten(0, 1), d_x.flatten(0, 1), d_inner, d_outer,
        )  # fmt: skip
        d_outer = d_outer[:, :channels, :units].sum(0)
        return d_x, d_inner.sum(0).mT, d_outer if channels else None, None


@inline
def _whole(count: int) -> int:
    """`count`, rounded up to whole blocks of `matmul`."""
    return -(-count // BLOCK_COLUMNS) * BLOCK_COLUMNS


def _pitch(columns: int) -> int:
    """An odd number of blocks: rows a power of two apart would evict each other from the cache."""
    return columns and _whole(columns) | BLOCK_COLUMNS


def _padded(matrix: Tensor) -> ndarray:
    padded = np.zeros((*matrix.shape[:-1], _pitch(matrix.shape[-1])), f32)
    padded[..., : matrix.shape[-1]] = matrix.numpy(force=True)
    return padded


@inline
def _copy(out: ndarray, source: ndarray, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(columns):
            out[row, column] = source[row, column]


@inline
def _hidden(
    x: ndarray, inner_t: ndarray, width: int, seed: int, rate: np.float32, hidden: ndarray,
    slope: ndarray,
) -> None:  # fmt: skip
    """The hidden units of the rows `x`, and their derivative with respect to what enters ELU."""
    rows, heads, _ = x.shape
    for head in range(heads):  # in order: each head overwrites the padding of the one before
        matmul(hidden[:, head * width :], x[:, head], inner_t[head, :, :width], False)
    for row in range(rows):
        random = stream(seed, row)
        for unit in range(heads * width):
            z, factor = hidden[row, unit], keep(random, unit, rate)
            e = exp(f32(0) if z > 0 else z)
            hidden[row, unit] = (z if z > 0 else e - f32(1)) * factor
            slope[row, unit] = e * factor


@kernel
def _forward(
    x: ndarray, inner_t: ndarray, width: int, outer_t: ndarray, seed: int, rate: np.float32,
    scratch: ndarray, out: ndarray,
) -> None:  # fmt: skip
    parts, units, channels = len(scratch), len(outer_t), out.shape[1]
    for part in prange(parts):
        hidden, slope = scratch[part, 0], scratch[part, 1]
        result = np.empty((TILE, _whole(channels)), f32)
        for start in range(part * TILE, len(x), parts * TILE):
            rows = min(TILE, len(x) - start)
            _hidden(x[start : start + rows], inner_t, width, seed + start, rate, hidden, slope)
            if outer_t.shape[1] > 0:
                matmul(result, hidden[:, :units], outer_t[:, :channels], False)
            _copy(out[start:], result if outer_t.shape[1] else hidden, rows, channels)


@kernel
def _backward(
    x: ndarray, inner_t: ndarray, width: int, outer: ndarray, seed: int, rate: np.float32,
    scratch: ndarray, d_out: ndarray, d_x: ndarray, d_inner: ndarray, d_outer: ndarray,
) -> None:  # fmt: skip
    _, heads, features = x.shape
    parts, units, channels = len(scratch), heads * width, len(outer)
    for part in prange(parts):
        hidden, slope, d_hidden = scratch[part, 0], scratch[part, 1], scratch[part, 2]
        d_result = np.empty((TILE, _whole(channels)), f32)
        d_result.fill(0)
        for start in range(part * TILE, len(x), parts * TILE):
            rows = min(TILE, len(x) - start)
            _hidden(x[start : start + rows], inner_t, width, seed + start, rate, hidden, slope)
            _copy(d_result if channels else d_hidden, d_out[start:], rows, d_out.shape[1])
            if channels:
                matmul(d_hidden, d_result[:, :channels], outer[:, :units], False)
                matmul(d_outer[part], d_result[:rows].T, hidden[:rows, :units], True)
            for row in range(rows):
                for unit in range(units):
                    d_hidden[row, unit] *= slope[row, unit]
                for head in range(heads):
                    d_units = d_hidden[row, head * width :]
                    for f in range(features):
                        value, total = x[start + row, head, f], f32(0)
                        for w in range(width):
                            total += d_units[w] * inner_t[head, f, w]
                            d_inner[part, head, f, w] += d_units[w] * value
                        d_x[start + row, head, f] = total
