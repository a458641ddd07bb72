import pytest
import torch

from dualflow.ops import edge_kernels
from dualflow.ops.edge import (
    EdgeIndex,
    EdgeWeights,
    edge_attention,
    edge_attention_torch,
    feature_table,
    feature_table_torch,
)


def problem(degrees, features=(5, 3, 4), heads=3, width=2, horizons=1, batch=7, size=1.0):
    torch.manual_seed(0)
    effect = torch.arange(len(degrees)).repeat_interleave(torch.tensor(degrees))
    edges, units, kinds = len(effect), heads * width, len(features)
    kind = torch.randint(kinds, (edges,))
    rows = [torch.randint(11, (int((kind == at).sum()), n)) for at, n in enumerate(features)]
    index = EdgeIndex.of(rows, kind, effect)
    shapes = [(sum(features),), (len(index.rows),), (kinds, 1 + horizons), (edges, 1 + horizons)]
    weights = [0.5 * torch.randn(*shape, units) for shape in shapes]
    weights[3][:, 0] *= size
    return torch.randn(11, batch), EdgeWeights(*(w.requires_grad_() for w in weights)), index, heads


@pytest.mark.parametrize(
    "sizes",
    [
        {"degrees": [1], "features": [1], "heads": 1, "width": 1, "batch": 1},
        {"degrees": [3, 1, 5], "features": [35, 2, 9], "width": 7, "horizons": 6, "batch": 67},
        {"degrees": [1, 300, 2], "features": [18, 18], "heads": 8, "width": 4, "batch": 64},
        {"degrees": [4, 4], "size": 1e4},
    ],
    ids=["smallest", "odd sizes", "hub", "extreme scores"],
)
def test_kernel_matches_the_definition(sizes):
    table, weights, index, heads = problem(**sizes)
    exact = EdgeWeights(*(w.detach().double().requires_grad_() for w in weights))
    fused = edge_attention(table, weights, index, heads, explain=True)
    plain = edge_attention_torch(table.double(), exact, index, heads)
    with torch.no_grad():
        assert torch.equal(edge_attention(table, weights, index, heads)[0], fused[0])
    upstream = torch.randn_like(fused[0])
    fused += torch.autograd.grad(fused[0], weights, upstream)
    plain += torch.autograd.grad(plain[0], exact, upstream.double())
    for mine, theirs in zip(fused, plain, strict=True):
        torch.testing.assert_close(mine.double(), theirs, rtol=1e-3, atol=1e-3)


def test_units_are_kept_only_for_a_backward_pass(monkeypatch):
    kept = []
    monkeypatch.setattr(edge_kernels, "forward", lambda *args: kept.append(len(args[-4])))
    for learning in (True, False):
        with torch.set_grad_enabled(learning):
            edge_attention(*problem([2, 3]))
    assert kept == [5, 0]


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 3, 19)])
def test_feature_kernel_matches_the_definition(shape):
    torch.manual_seed(0)
    x, gain = 30 * torch.randn(shape), torch.rand(shape[0], shape[1] - 1, 1)
    torch.testing.assert_close(feature_table(x, gain), feature_table_torch(x, gain))


def test_definition_against_a_loop_over_targets():
    table, weights, index, heads = problem([2, 3], horizons=2)
    read, units = weights[2][index.blocks[:, 0]] + weights[3], []
    for _, count, shared, own in index.blocks.tolist():
        weight = weights[0][shared : shared + count] + weights[1][own : own + count]
        units.append(weight.T @ table[index.rows[own : own + count]])
    units = torch.nn.functional.hardswish(torch.stack(units))
    values = torch.einsum("ezhu,ehub->zehb", read.view(5, 3, heads, 2), units.view(5, heads, 2, 7))
    expected = [(v[0].softmax(0) * v[1:]).sum((1, 2)) for v in values.split([2, 3], 1)]
    out, _, _ = edge_attention_torch(table, weights, index, heads)
    torch.testing.assert_close(out, torch.stack(expected))


def test_dropout_follows_the_seed_and_backward_uses_the_same_mask():
    inputs = problem([3, 4, 2], heads=1, horizons=2, batch=600)
    results = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(edge_attention(*inputs, 0.25, explain=True))
    (out, _, message), again, other = results
    assert torch.equal(out, again[0]) and not torch.equal(out, other[0])
    whole = edge_attention(*inputs, explain=True)[2]
    factor = (message / whole)[whole.abs() > 1e-3]
    assert (factor == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(
        factor[factor != 0], torch.full_like(factor[factor != 0], 4 / 3), rtol=1e-3, atol=0
    )
    # The output is linear in the message weights, so they and their gradients give it back.
    reads = inputs[1][2:]
    gradients = torch.autograd.grad(out.sum(), reads)
    total = sum((d * read)[:, 1:].sum() for d, read in zip(gradients, reads, strict=True))
    torch.testing.assert_close(total, out.sum(), rtol=1e-3, atol=1e-2)
