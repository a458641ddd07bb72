"""`activate` on the CPU. Hidden units exist only for a few rows at a time, inside the cache."""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from dualflow.ops.runtime import dropout_key, kernel, refuse_second_derivative
from dualflow.ops.simd import BLOCK_COLUMNS, BLOCK_ROWS, exp, f32, inline, keep, matmul, stream

TILE = 12 * BLOCK_ROWS  # rows at a time
# Arrays for `matmul` come from torch, which aligns them to cache lines as numpy does not.
LIKE: dict[str, Any] = {"dtype": torch.float32, "device": torch.device("cpu")}


def activate(x: Tensor, inner: Tensor, outer: Tensor | None, dropout: float) -> Tensor:
    """Return `activate.activate` of contiguous float32 `x`. Below, no `outer` is an empty one."""
    outer = x.new_empty(0, 0) if outer is None else outer
    run = Activate.apply if torch.is_grad_enabled() else _run
    return run(x, inner, outer, dropout_key(dropout))


def _run(x: Tensor, inner: Tensor, outer: Tensor, key: tuple) -> Tensor:
    nodes, batch, heads, features = x.shape
    width, channels = inner.shape[1], outer.shape[0]
    out = np.empty((nodes * batch, channels or heads * width), f32)
    rows = x.numpy(force=True).reshape(-1, heads, features)
    inner_t = _padded(inner.numpy(force=True).mT)
    outer_t = _padded(outer.numpy(force=True).T)
    _forward(rows, inner_t, width, outer_t, *key, _scratch(max(heads * width, channels)), out)
    return torch.from_numpy(out.reshape(nodes, batch, -1))


class Activate(torch.autograd.Function):
    """Joins the two kernels for autograd."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, inner: Tensor, outer: Tensor, key: tuple) -> Tensor:
        ctx.save_for_backward(x, inner, outer)
        ctx.key = key
        return _run(x, inner, outer, key)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        refuse_second_derivative()
        x, inner, outer = (saved.numpy(force=True) for saved in ctx.saved_tensors)
        (heads, width, features), (channels, units) = inner.shape, outer.shape
        scratch = _scratch(heads * width)
        d_x = np.empty_like(x)
        d_inner = np.zeros((len(scratch), heads, features + BLOCK_ROWS, _pitch(width)), f32)
        d_outer = torch.zeros(len(scratch), channels + BLOCK_ROWS, _pitch(units), **LIKE)
        _backward(
            x.reshape(-1, heads, features), _padded(inner.mT), width, _padded(outer), *ctx.key,
            scratch, d_out.flatten(0, 1).contiguous(), d_x.reshape(-1, heads, features), d_inner,
            d_outer,
        )  # fmt: skip
        d_outer = d_outer[:, :channels, :units].sum(0)
        d_inner = d_inner[..., :features, :width].sum(0).mT
        return torch.from_numpy(d_x), torch.from_numpy(d_inner), d_outer, None


def _pitch(columns: int) -> int:
    """Return an odd number of blocks, since rows a power of two apart clash in the cache."""
    return (-(-columns // BLOCK_COLUMNS) | 1) * BLOCK_COLUMNS


def _padded(matrix: ndarray) -> ndarray:
    padded = torch.zeros(*matrix.shape[:-1], _pitch(matrix.shape[-1]), **LIKE).numpy()
    padded[..., : matrix.shape[-1]] = matrix
    return padded


def _scratch(columns: int) -> ndarray:
    """Return three tiles for each thread, with room for a block at the last column."""
    shape = torch.get_num_threads(), 3, TILE, _pitch(columns + BLOCK_COLUMNS)
    return torch.empty(shape, **LIKE).numpy()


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
    """Fill in the hidden units of the rows `x`, and their derivative by what enters ELU."""
    rows, heads, features = x.shape
    for head in range(heads):  # in order: each head overwrites the padding of the one before
        matmul(hidden[:, head * width :], x[:, head], inner_t[head], rows, features, width, False)
    for row in range(rows):
        random = stream(seed, row)
        for unit in range(heads * width):
            z = hidden[row, unit]
            factor = keep(random, unit, rate)
            e = exp(f32(0) if z > 0 else z)
            hidden[row, unit] = (z if z > 0 else e - f32(1)) * factor
            slope[row, unit] = e * factor


@kernel
def _forward(
    x: ndarray, inner_t: ndarray, width: int, outer_t: ndarray, seed: int, rate: np.float32,
    scratch: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """Fill in `out`, a tile of rows at a time, so that the hidden units stay in the cache."""
    parts = len(scratch)
    units = len(outer_t)
    channels = out.shape[1]
    for part in prange(parts):
        hidden, slope, result = scratch[part, 0], scratch[part, 1], scratch[part, 2]
        start = len(x) * part // parts
        stop = len(x) * (part + 1) // parts
        while start < stop:
            rows = min(TILE, stop - start)
            _hidden(x[start : start + rows], inner_t, width, seed + start, rate, hidden, slope)
            if units:
                matmul(result, hidden, outer_t, rows, units, channels, False)
            _copy(out[start:], result if units else hidden, rows, channels)
            start += rows


@kernel
def _backward(
    x: ndarray, inner_t: ndarray, width: int, outer: ndarray, seed: int, rate: np.float32,
    scratch: ndarray, d_out: ndarray, d_x: ndarray, d_inner: ndarray, d_outer: ndarray,
) -> None:  # fmt: skip
    """Fill in the gradients. The hidden units are computed again, which beats storing them."""
    _, heads, features = x.shape
    parts = len(scratch)
    units = heads * width
    channels = len(outer)
    for part in prange(parts):
        hidden, slope, d_hidden = scratch[part, 0], scratch[part, 1], scratch[part, 2]
        start = len(x) * part // parts
        stop = len(x) * (part + 1) // parts
        while start < stop:
            rows = min(TILE, stop - start)
            _hidden(x[start : start + rows], inner_t, width, seed + start, rate, hidden, slope)
            upstream = d_out[start:]
            if channels:
                matmul(d_hidden, upstream, outer, rows, channels, units, False)
                matmul(d_outer[part], upstream.T, hidden, channels, rows, units, True)
            else:
                _copy(d_hidden, upstream, rows, units)
            for row in range(rows):
                for unit in range(units):
                    d_hidden[row, unit] *= slope[row, unit]
            for head in range(heads):
                x_t = x[start:, head].T
                d_head = d_hidden[:, head * width :]
                matmul(d_inner[part, head], x_t, d_head, features, rows, width, True)
                for row in range(rows):
                    d_units = d_hidden[row, head * width :]
                    for f in range(features):
                        total = f32(0)
                        for w in range(width):
                            total += d_units[w] * inner_t[head, f, w]
                        d_x[start + row, head, f] = total
            start += rows
