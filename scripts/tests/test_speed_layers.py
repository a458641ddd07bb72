import pytest
import torch
from torch.testing import assert_close

from scripts.speed.layers import Cell, contenders, measure


@pytest.mark.parametrize("graph", ["sparse", "full"])
def test_every_peer_computes_the_same_network(graph):
    torch.manual_seed(0)
    models = contenders(Cell(9, graph, 2, "infer", 0.0), "cpu")
    ours, x, prepared = models.pop("dualflow")
    assert len(models) == 3
    for peer, inputs, edges in models.values():
        weights = ours.state_dict()
        peer.load_state_dict({k: weights[k].view_as(v) for k, v in peer.state_dict().items()})
        assert_close(peer(inputs, edges).view(2, 9, -1), ours(x, prepared))


def test_a_row_compares_with_the_fastest_peer():
    row = measure(Cell(9, "sparse", 2, "train", 0.3), "cpu", compiled=False)
    fastest = min(row[f"{name} ms"] for name in ("dense", "DenseGATConv", "GATConv"))
    assert row[f"{row['fastest_peer']} ms"] == fastest
    assert row["speedup"] == fastest / row["dualflow ms"]
