import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.nn import GATConv

from dualflow.errors import DualFlowError
from dualflow.nn.gat_layer import GATLayer
from dualflow.ops.graph import Graph

CLOSE = {"atol": 1e-4, "rtol": 1e-4}
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def random_adjacency(causes=11, effects=11, share=0.2):
    """Signed weights; node 0 is a hub and node 1 has no cause."""
    adjacency = torch.randn(causes, effects) * (torch.rand(causes, effects) < share)
    adjacency[:, 0], adjacency[:, 1] = 1, 0
    return adjacency


def dense(layer, x, adjacency):
    """The equations, on a (cause, effect) matrix for each sample and head."""
    linked = adjacency != 0
    if layer.add_self_loops:
        linked = linked | torch.eye(len(linked), dtype=torch.bool)
    z = layer.lin(x).unflatten(-1, (layer.heads, -1))
    score = (z * layer.att_src).sum(-1)[:, :, None] + (z * layer.att_dst).sum(-1)[:, None]
    weights = F.leaky_relu(score, layer.negative_slope).exp() * linked[..., None]
    alpha = weights / (weights.sum(1, keepdim=True) + ~linked.any(0)[:, None])
    out = torch.einsum("bjih,bjhw->bihw", alpha, z)
    return (out.flatten(2) if layer.concat else out.mean(2)) + layer.bias


def with_gradients(layer, inputs, *outputs):
    loss = sum((out.flatten() * torch.arange(out.numel()).sin()).sum() for out in outputs)
    weights = [weight for _, weight in sorted(layer.named_parameters())]
    return *outputs, *torch.autograd.grad(loss, [*inputs, *weights])


@DTYPES
@pytest.mark.parametrize("features", [1, 3, 9])
@pytest.mark.parametrize("concat", [True, False])
@pytest.mark.parametrize("loops", [True, False])
@pytest.mark.parametrize("bipartite", [False, True])
def test_matches_pyg(dtype, features, concat, loops, bipartite):
    theirs = GATConv(features, 5, 3, concat, 0.1, add_self_loops=loops and not bipartite).to(dtype)
    torch.nn.init.normal_(theirs.bias)
    ours = GATLayer(features, 15 if concat else 5, 3, concat, 0.1, add_self_loops=loops).to(dtype)
    ours.load_state_dict(theirs.state_dict())
    sizes = (7, 11) if bipartite else (11,)
    inputs = tuple(torch.randn(n, features, dtype=dtype, requires_grad=True) for n in sizes)
    edge_index = random_adjacency(sizes[0]).nonzero().T
    results = []
    for layer in (ours, theirs):
        x = inputs if bipartite else inputs[0]
        out, (edges, alpha) = layer(x, edge_index, return_attention_weights=True)
        order = (edges[0] * 11 + edges[1]).argsort()
        results.append((edges[:, order], *with_gradients(layer, inputs, out, alpha[order])))
    assert_close(*results, **CLOSE)


@DTYPES
@pytest.mark.parametrize("features", [2, 9])
@pytest.mark.parametrize("loops", [True, False])
@pytest.mark.parametrize(("nodes", "share", "batch"), [(11, 0.2, 5), (80, 0.9, 2), (80, 0.9, 5)])
def test_a_batch_matches_the_dense_equations(dtype, features, loops, nodes, share, batch):
    layer = GATLayer(features, 12, 3, add_self_loops=loops).to(dtype)
    x = torch.randn(features, nodes, batch, dtype=dtype).permute(2, 1, 0).requires_grad_()
    adjacency = random_adjacency(nodes, nodes, share)
    expected = with_gradients(layer, [x], dense(layer, x, adjacency))
    for graph in (adjacency, adjacency != 0, adjacency.nonzero().T, Graph(adjacency)):
        out = layer(x, graph)
        assert out.is_contiguous()
        assert_close(with_gradients(layer, [x], out), expected, **CLOSE)


@pytest.mark.parametrize("repeats", [0, 500])
def test_a_full_bipartite_graph_counts_repeated_edges_as_pyg_does(repeats):
    ours, theirs = GATLayer(3, 4), GATConv(3, 4, add_self_loops=False)
    ours.load_state_dict(theirs.state_dict())
    x, edges = (torch.randn(90, 3), torch.randn(60, 3)), torch.ones(90, 60).nonzero().T
    edges = torch.cat([edges, edges[:, :repeats]], 1)
    assert_close(ours(x, edges), theirs(x, edges))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_stays_close(dtype):
    layer, x = GATLayer(3, 8, 2, add_self_loops=False), torch.randn(4, 11, 3)
    graph = random_adjacency()
    expected = layer(x, graph)
    with torch.autocast("cpu", dtype):
        assert_close(layer(x, graph).float(), expected, atol=0.05, rtol=0.05)
    assert_close(layer.to(dtype)(x.to(dtype), graph), expected.to(dtype), atol=0.05, rtol=0.05)


@pytest.mark.parametrize("features", [1, 9])
@pytest.mark.parametrize(("batch", "nodes"), [(0, 5), (3, 0), (3, 5)])
def test_no_samples_no_nodes_or_no_edges_give_zeros(features, batch, nodes):
    layer = GATLayer(features, 8, 2, add_self_loops=False)
    out = layer(torch.randn(batch, nodes, features), torch.zeros(nodes, nodes))
    out.sum().backward()
    assert torch.equal(out, torch.zeros(batch, nodes, 8))
    assert not layer.lin.weight.grad.any()


def test_dropout_thins_attention_only_in_training():
    layer, x, graph = GATLayer(3, 4, dropout=0.5), torch.randn(50, 11, 3), random_adjacency()
    dropped, whole = (layer.train(mode)(x, graph, True)[1][1] for mode in (True, False))
    assert (dropped == 0).float().mean() == pytest.approx(0.5, abs=0.05)
    assert_close(dropped, 2 * whole * (dropped != 0))


def test_copies_give_the_same_result():
    layer, x, graph = GATLayer(3, 4), torch.randn(11, 3), Graph(random_adjacency())
    expected = layer(x, graph)
    for twin, same in (copy.deepcopy((layer, graph)), pickle.loads(pickle.dumps((layer, graph)))):
        assert torch.equal(twin(x, same), expected)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.ones(3, 5), r"\(nodes, 2\)"),
        (torch.ones(2), r"got \(2,\)"),
        (torch.ones(3, 2).double(), "float64"),
        ((torch.ones(3, 2), None), "NoneType"),
        ((torch.ones(4, 3, 2), torch.ones(3, 2)), "same batch size"),
    ],
)
def test_bad_features_are_named(x, message):
    with pytest.raises(DualFlowError, match=message):
        GATLayer(2, 2)(x, torch.eye(3))


@pytest.mark.parametrize("bad", [{"heads": 3}, {"heads": 0}, {"dropout": 1.5}])
def test_bad_settings_are_named(bad):
    with pytest.raises(DualFlowError, match=next(iter(bad))):
        GATLayer(2, 4, **bad)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_nan_stays_with_its_effects_on_a_dense_graph(dtype):
    x = torch.randn(2, 100, 1, dtype=dtype)
    x[:, 98] = torch.nan
    out = GATLayer(1, 4).to(dtype)(x, torch.ones(100, 100).triu().bool())
    assert out[0].isnan().any(1).nonzero()[:, 0].tolist() == [98, 99]
