import pytest
import torch
from torch.testing import assert_close

from dualflow.errors import DualFlowError
from dualflow.ops.attend import attend, attend_plain
from dualflow.ops.graph import Edges


def awkward_edges(nodes=37, effects=29):
    """Node 0 hears everyone, node 1 is heard by almost everyone, and node 2 is isolated."""
    cause, effect = torch.randint(3, nodes, (60,)), torch.randint(3, effects, (60,))
    others = torch.arange(3, nodes)
    cause = torch.cat([cause, others, torch.ones(effects - 3, dtype=torch.int64)])
    effect = torch.cat([effect, torch.zeros_like(others), torch.arange(3, effects)])
    return Edges(cause, effect, nodes, effects)


def with_gradients(op, inputs, *args, used=(0, 1)):
    inputs = [x.clone().requires_grad_() for x in inputs]
    outputs = op(*inputs, *args)
    loss = sum((outputs[k].flatten() * torch.arange(outputs[k].numel()).sin()).sum() for k in used)
    return [x.float() for x in (*outputs, *torch.autograd.grad(loss, inputs))]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(1, 1, 1), (33, 3, 1), (5, 1, 47), (2, 3, 70)])
@pytest.mark.parametrize("used", [(0,), (1,), (0, 1)])
def test_kernel_matches_definition(shape, used):
    inputs = torch.randn(37, *shape), torch.randn(2, *shape[1:]) / shape[2] ** 0.5
    args = awkward_edges(), 0.2, 0.0
    expected = with_gradients(attend_plain, [x.double() for x in inputs], *args, used=used)
    assert_close(with_gradients(attend, inputs, *args, used=used), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("op", [attend, attend_plain])
def test_extreme_scores_pick_one_cause(op):
    values, edges = torch.randn(37, 9, 2, 1), awkward_edges()
    results = with_gradients(op, [values, torch.full((2, 2, 1), -1e20)], edges, 0.2, 0.0)
    assert all(x.isfinite().all() for x in results)
    assert_close(results[0][0], values[3:].amin(0))
    assert not results[0][2].any()


def test_nan_reaches_only_the_nodes_that_listen():
    values, edges = torch.randn(37, 9, 2, 3), awkward_edges()
    values[36] = torch.nan
    out, _ = attend(values, torch.randn(2, 2, 3), edges, 0.2, 0.0)
    spoilt = out.isnan().flatten(1).all(1).nonzero().flatten()
    assert torch.equal(spoilt, edges.effect[edges.cause == 36].unique())


def test_dropout_gradients_use_the_mask_of_the_forward_pass():
    inputs, edges = (torch.randn(37, 20, 3, 5), torch.randn(2, 3, 5) / 3), awkward_edges()
    results = with_gradients(attend, inputs, edges, 0.2, 0.3)
    kept = results[1] != 0
    assert kept.float().mean() == pytest.approx(0.7, abs=0.02)

    def masked(values, att):
        weights = attend_plain(values, att, edges, 0.2, 0.0)[1] * kept / 0.7
        messages = weights[..., None] * values[edges.cause]
        return torch.zeros(29, 20, 3, 5).index_add(0, edges.effect, messages), weights

    assert_close(results, with_gradients(masked, inputs), atol=1e-4, rtol=1e-4)


def test_second_derivative_is_refused_rather_than_wrong():
    values = torch.randn(37, 2, 1, 3, requires_grad=True)
    out, _ = attend(values, torch.randn(2, 1, 3), awkward_edges(), 0.2, 0.0)
    with pytest.raises(DualFlowError, match="double"):
        torch.autograd.grad(out.sum(), values, create_graph=True)
