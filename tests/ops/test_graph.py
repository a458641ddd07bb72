import numpy as np
import pytest
import torch

from dualflow.errors import DualFlowError
from dualflow.nn.gat_layer import GATLayer
from dualflow.ops.graph import Graph, prepare


def test_a_raw_graph_is_prepared_once_until_it_is_edited():
    array = np.eye(3, dtype=np.float32)
    adjacency = torch.from_numpy(array)
    assert prepare(adjacency) is prepare(adjacency)
    adjacency[0, 1] = -2
    assert prepare(adjacency).edge_index.shape == (2, 4)
    array[0, 2] = 1
    assert prepare(adjacency).edge_index.shape == (2, 5)


def test_a_prepared_graph_is_a_copy():
    edge_index = torch.tensor([[0], [1]])
    graph = Graph(edge_index)
    edge_index[0, 0] = 99
    assert graph.edge_index.tolist() == [[0], [1]]


def test_a_graph_first_seen_in_inference_mode_serves_for_training():
    layer, graph = GATLayer(2, 2).double(), torch.tensor([[0], [1]])
    x = torch.randn(3, 2, dtype=torch.float64)
    with torch.inference_mode():
        layer.add_self_loops = False
        layer(x, graph)
    layer(x, graph).sum().backward()
    assert layer.lin.weight.grad.any()


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (torch.tensor([[0], [3]]), "node 3 as effect"),
        (torch.tensor([[-1], [0]]), "node -1 as cause"),
        (torch.ones(4, 4), r"shape \(4, 4\), but x calls for \(3, 3\)"),
        (torch.ones(3, 3, dtype=torch.int64), "float or bool"),
        (torch.zeros(2, 5, dtype=torch.int32), "int64"),
        (torch.ones(2, 3, 3), "whole batch"),
        (torch.eye(3).to_sparse(), "dense tensor"),
        (torch.full((3, 3), torch.nan), "NaN"),
        (np.eye(3), "ndarray"),
    ],
)
def test_a_bad_graph_is_named(graph, message):
    with pytest.raises(DualFlowError, match=message):
        GATLayer(2, 2)(torch.ones(3, 2), graph)
