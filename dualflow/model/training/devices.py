"""Where training runs: the device, and the other processes that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from dualflow.config import TrainConfig
from dualflow.errors import DualFlowError


def is_leader() -> bool:
    """Whether this is the one process that writes files and speaks."""
    return int(os.environ.get("RANK", 0)) == 0 or "WORLD_SIZE" not in os.environ


@contextmanager
def plain_torch() -> Iterator[None]:
    """Torch's default modes, whatever the calling program has switched on."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def training_device(config: TrainConfig) -> Iterator[torch.device]:
    """The device that `config` asks for, inside a process group if there are several processes."""
    world = int(os.environ.get("WORLD_SIZE", 1))
    name = config.device
    if name == "auto":
        enough = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        name = "cuda" if torch.cuda.is_available() and enough else "cpu"
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise DualFlowError(
            f"train.device is {config.device}, but torch sees {torch.cuda.device_count()} CUDA "
            "devices. Use train.device: auto."
        )
    if config.batch_size < world:
        raise DualFlowError(f"train.batch_size is shared by {world} processes. Raise it.")
    joined = world > 1 and not distributed.is_initialized()
    with torch.cuda.device(device if device.type == "cuda" else -1):
        if joined:
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield device
        finally:
            if joined:
                distributed.destroy_process_group()
