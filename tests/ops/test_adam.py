import pytest
import torch

from dualflow.ops.adam import BETAS, adam_update, adam_update_torch


@pytest.mark.parametrize("update", [adam_update, adam_update_torch])
def test_it_is_torchs_adam_with_weight_decay(update):
    torch.manual_seed(0)
    state = torch.cat([torch.randn(1, 37).expand(2, -1), torch.zeros(2, 37)])
    weights, average = state[0].clone().requires_grad_(), state[0].clone()
    reference = torch.optim.Adam([weights], lr=0.1, betas=BETAS, weight_decay=0.3)
    for step in range(1, 9):
        weights.grad = torch.randn(37)
        rate = 0.1 * (1 - BETAS[1] ** step) ** 0.5 / (1 - BETAS[0] ** step)
        update(
            state,
            weights.grad,
            torch.full((37,), 0.6),
            torch.tensor([rate, 0.25, 0.5, step > 3]),
            5,
        )
        weights.grad[5:] *= step > 3
        reference.step()
        average.lerp_(weights.detach(), 0.25)
    torch.testing.assert_close(state[:2], torch.stack([weights.detach(), average]))
