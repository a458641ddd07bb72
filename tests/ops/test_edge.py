import pytest
import torch

from dualflow.ops.edge import edge_attention, edge_attention_torch
from dualflow.ops.graph import Edges


def problem(degrees, features=5, heads=3, width=2, horizons=1, batch=7, size=1.0):
    torch.manual_seed(0)
    effect = torch.arange(len(degrees)).repeat_interleave(torch.tensor(degrees))
    edges = Edges(torch.zeros_like(effect), effect, len(degrees), len(degrees))
    shapes = [(features, batch), (features, heads * width), (1 + horizons, heads * width)]
    x, weight, read = (torch.randn(len(effect), *shape) for shape in shapes)
    read[:, 0] *= size
    return [t.requires_grad_() for t in (x, weight, read)], edges, heads


@pytest.mark.parametrize(
    "sizes",
    [
        {"degrees": [1], "features": 1, "heads": 1, "width": 1, "batch": 1},
        {"degrees": [3, 1, 5], "horizons": 3, "batch": 67},
        {"degrees": [1, 300, 2], "heads": 8, "width": 4, "batch": 64},
        {"degrees": [4, 4], "size": 1e4},
    ],
    ids=["smallest", "horizons", "hub", "extreme scores"],
)
def test_kernel_matches_the_definition(sizes):
    inputs, edges, heads = problem(**sizes)
    exact = [t.detach().double().requires_grad_() for t in inputs]
    fused, plain = edge_attention(*inputs, edges, heads), edge_attention_torch(*exact, edges, heads)
    upstream = torch.randn_like(fused[0])
    fused += torch.autograd.grad(fused[0], inputs, upstream)
    plain += torch.autograd.grad(plain[0], exact, upstream.double())
    slack = 1e-4 if "size" not in sizes else 0.1  # rounding is amplified by the size of the scores
    for mine, theirs in zip(fused, plain, strict=True):
        torch.testing.assert_close(mine.double(), theirs, rtol=1e-3, atol=slack)


def test_definition_against_a_loop_over_targets():
    (x, weight, read), edges, heads = problem([2, 3], horizons=2)
    units = torch.nn.functional.hardswish(torch.einsum("efu,efb->eub", weight, x))
    values = torch.einsum("ezhu,ehub->zehb", read.view(5, 3, heads, 2), units.view(5, heads, 2, 7))
    expected = [(v[0].softmax(0) * v[1:]).sum((1, 2)) for v in values.split([2, 3], 1)]
    out, _, _ = edge_attention_torch(x, weight, read, edges, heads)
    torch.testing.assert_close(out, torch.stack(expected))


def test_dropout_follows_the_seed_and_backward_uses_the_same_mask():
    inputs, edges, heads = problem([3, 4, 2], horizons=2, batch=200)
    results = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(edge_attention(*inputs, edges, heads, 0.25))
    (out, _, message), again, other = results
    assert torch.equal(out, again[0]) and not torch.equal(out, other[0])
    whole = edge_attention(*inputs, edges, heads)[2]
    factor = (message / whole)[whole.abs() > 1e-3]
    assert (factor == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(factor[factor != 0], torch.full_like(factor[factor != 0], 4 / 3))
    # The output is linear in the message weights, so they and their gradient give it back.
    (d_read,) = torch.autograd.grad(out.sum(), inputs[2])
    torch.testing.assert_close((d_read * inputs[2])[:, 1:].sum(), out.sum(), rtol=1e-3, atol=1e-2)
