import pytest
import torch
from torch.testing import assert_close

from dualflow.ops.activate import activate, activate_plain


def with_gradients(op, inputs, dropout):
    torch.manual_seed(1)
    x, inner, *outer = inputs = [x.clone().requires_grad_() for x in inputs]
    out = op(x, inner, outer[0] if outer else None, dropout)
    upstream = torch.arange(out.numel()).sin().view_as(out).to(out.dtype)
    return [x.float() for x in (out, *torch.autograd.grad(out, inputs, upstream))]


def make(rows, heads, width, features, channels):
    torch.manual_seed(0)
    x = torch.randn(*rows, heads, features)
    x[0, 0] = 0
    inputs = [x, torch.randn(heads, width, features)]
    return [*inputs, torch.randn(channels, heads * width) / width] if channels else inputs


@pytest.mark.parametrize("rows", [(1, 1), (13, 11)])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (4, 64, 1), (3, 17, 5), (40, 1, 1)])
@pytest.mark.parametrize("channels", [0, 1, 47, 100])
def test_kernel_matches_definition(rows, sizes, channels):
    inputs = make(rows, *sizes, channels)
    expected = with_gradients(activate_plain, [x.double() for x in inputs], 0.0)
    assert_close(with_gradients(activate, inputs, 0.0), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("channels", [0, 7])
def test_dropout_gradients_use_the_mask_of_the_forward_pass(channels):
    inputs = make((13, 11), 3, 17, 2, channels)
    kept = with_gradients(activate, [x.abs() + 1 for x in inputs[:2]], 0.3)[0] != 0

    def masked(x, inner, outer, _):
        hidden = activate_plain(x, inner, None, 0.0) * kept / 0.7
        return hidden if outer is None else hidden @ outer.T

    expected = with_gradients(masked, inputs, 0.3)
    assert_close(with_gradients(activate, inputs, 0.3), expected, atol=2e-4, rtol=1e-4)


def test_dropout_masks_are_fair_and_unrelated():
    torch.manual_seed(0)
    x, inner = torch.ones(500, 1, 1, 1), torch.ones(1, 500, 1)
    first, second = (activate(x, inner, None, 0.3)[:, 0] - 1 for _ in range(2))
    assert first.mean().abs() < 0.005
    assert max(first.mean(0).abs().max(), first.mean(1).abs().max()) < 0.15
    for other in (second, first.roll(1, 0), first.roll(1, 1)):
        assert (first * other).mean().abs() < 0.005
    assert not activate(x, inner, None, 1.0).any()


def test_elu_is_accurate_over_the_whole_range():
    extremes = torch.tensor([-1e30, 1e30, -torch.inf, torch.inf, torch.nan])
    x = torch.cat([torch.linspace(-100, 100, 20001), extremes]).view(-1, 1, 1, 1)
    args = x, torch.ones(1, 1, 1), None, 0.0
    assert_close(activate(*args), activate_plain(*args), atol=3e-7, rtol=0, equal_nan=True)
