import pytest
import torch


@pytest.fixture(autouse=True)
def two_threads():
    """The suite runs on one thread a process, but kernels must share their work out rightly."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
