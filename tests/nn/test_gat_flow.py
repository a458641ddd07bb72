from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

from dualflow.data.windows.inputs import Inputs
from dualflow.errors import DualFlowError
from dualflow.nn.flow import Sizes, Wiring
from dualflow.nn.gat_flow import GatFlow

NODES, TARGETS, HORIZONS = 20, torch.tensor([11, 2, 7]), 2


def given(flow, windows):
    return flow.features(Inputs(windows, None, None, None))


@pytest.fixture(params=[1, 6])
def case(request):
    torch.manual_seed(0)
    linked = (torch.rand(NODES, NODES) < 0.1).fill_diagonal_(True)
    effect, cause = linked[:, TARGETS].T.nonzero().T
    edge_index = linked.clone().fill_diagonal_(False).nonzero().T
    config = SimpleNamespace(nhid=4, nheads=2, dropout=0.3, alpha=0.2)
    wiring = Wiring(NODES, TARGETS, cause, effect)
    flow = GatFlow(wiring, edge_index, Sizes(request.param, HORIZONS), config).eval()
    return flow, wiring, linked, torch.randn(NODES, request.param, 5)


def test_a_target_is_its_own_channels_at_its_own_node(case):
    flow, _, linked, x = case
    whole = flow.network(x.permute(2, 0, 1), linked).unflatten(2, (-1, HORIZONS))
    expected = whole[:, TARGETS, torch.arange(3)].permute(1, 2, 0)
    ours, theirs = (
        (out, *torch.autograd.grad(out.square().sum(), list(flow.parameters())))
        for out in (flow(given(flow, x)), expected)
    )
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_messages_sum_to_the_output_and_attention_lies_on_the_graph(case):
    flow, wiring, linked, x = case
    messages, attention = flow.explain(given(flow, x))
    assert_close(
        torch.zeros(3, HORIZONS, 5).index_add(0, wiring.effect, messages), flow(given(flow, x))
    )
    edges, weights = attention["output"]
    assert torch.equal(edges, torch.stack([wiring.cause, TARGETS[wiring.effect]]))
    assert_close(torch.zeros(3, 1, 5).index_add(0, wiring.effect, weights), torch.ones(3, 1, 5))
    edges, weights = attention["hidden"]
    _, (expected_edges, alpha) = flow.network.hidden(x.permute(2, 0, 1), linked, True)
    ours, theirs = ((index[0] * NODES + index[1]).argsort() for index in (edges, expected_edges))
    assert torch.equal(edges[:, ours], expected_edges[:, theirs])
    assert_close(weights[ours], alpha.permute(1, 2, 0)[theirs])


def test_nodes_beyond_two_hops_change_nothing(case):
    flow, _, linked, x = case
    for k, target in enumerate(TARGETS):
        far = (linked.float() @ linked.float())[:, target] == 0
        assert far.any()
        for value in (1e6, torch.nan):
            assert torch.equal(
                flow(given(flow, x.masked_fill(far[:, None, None], value)))[k],
                flow(given(flow, x))[k],
            )


def test_runs_without_reading_any_value_and_saves_only_weights(case):
    flow, _, _, x = case
    assert set(flow.state_dict()) == {name for name, _ in flow.named_parameters()}
    assert flow.to("meta").train()(given(flow, x.to("meta"))).shape == (3, HORIZONS, 5)


def test_a_window_of_the_wrong_length_is_refused(case):
    with pytest.raises(DualFlowError, match="must have shape"):
        given(case[0], torch.ones(NODES, 3, 5))
