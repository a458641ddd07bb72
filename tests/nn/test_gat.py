import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.nn import GATConv

from dualflow.nn.gat import GAT


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("nfeat", "nhid", "output_elu"), [(1, 64, False), (7, 3, True)])
@pytest.mark.parametrize("share", [0.05, 1.0])
def test_matches_two_pyg_layers(dtype, nfeat, nhid, output_elu, share):
    model = GAT(nfeat, nhid, 47, 0.3, 0.1, 4, output_elu).to(dtype).eval()
    hidden = GATConv(nfeat, nhid, 4, negative_slope=0.1, bias=False)
    output = GATConv(4 * nhid, 47, negative_slope=0.1, bias=False)
    peer = torch.nn.ModuleDict({"hidden": hidden, "output": output}).to(dtype)
    peer.load_state_dict(model.state_dict())
    x = torch.randn(3, 67, nfeat, dtype=dtype, requires_grad=True)
    edges = (torch.rand(67, 67) < share).nonzero().T
    expected = torch.stack([output(F.elu(hidden(sample, edges)), edges) for sample in x])
    expected = F.elu(expected) if output_elu else expected
    upstream = torch.randn_like(expected)

    def with_gradients(module, out):
        weights = [weight for _, weight in sorted(module.named_parameters())]
        return out, *torch.autograd.grad(out, [x, *weights], upstream)

    ours, theirs = with_gradients(model, model(x, edges)), with_gradients(peer, expected)
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        assert_close(model(x[0], edges), expected[0])


def test_kernels_drop_out_as_plain_torch_does():
    model, graph = GAT(1, 8, 3, 0.3, 0.2, 2), torch.rand(6, 6) < 0.4
    x = torch.randn(6, 1).expand(40000, -1, -1)
    fused, plain = model(x, graph), copy.deepcopy(model).double()(x.double(), graph).float()
    assert_close(torch.std_mean(fused, 0), torch.std_mean(plain, 0), atol=0.01, rtol=0.03)


def test_an_empty_batch_gives_an_empty_result():
    assert GAT(1, 8, 3, 0.3, 0.2, 2)(torch.ones(0, 6, 1), torch.eye(6)).shape == (0, 6, 3)
