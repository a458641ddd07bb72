"""Where training runs: the device, and the other processes that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from dualflow.config import TrainConfig
from dualflow.errors import DualFlowError


def is_leader() -> bool:
    """Return whether this is the one process that writes files and prints."""
    return int(os.environ.get("RANK", 0)) == 0 or "WORLD_SIZE" not in os.environ


@contextmanager
def plain_torch() -> Iterator[None]:
    """Use torch's default type and modes inside the block, whatever the calling program has set."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def training_device(config: TrainConfig) -> Iterator[torch.device]:
    """Yield the device that `config` asks for, inside a process group if there are several."""
    device = _chosen_device(config.device)
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if config.batch_size < processes:
        raise DualFlowError(f"train.batch_size is shared by {processes} processes. Raise it.")
    needs_group = processes > 1 and not distributed.is_initialized()
    with torch.cuda.device(device if device.type == "cuda" else -1):
        if needs_group:
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield device
        finally:
            if needs_group:
                distributed.destroy_process_group()


def _chosen_device(setting: str) -> torch.device:
    """Return this process's device. `auto` takes CUDA if each local process can have its own."""
    name = setting
    if setting == "auto":
        has_enough = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        name = "cuda" if torch.cuda.is_available() and has_enough else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    device = torch.device(name)
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise DualFlowError(
            f"train.device is {setting}, but torch sees {torch.cuda.device_count()} CUDA "
            "devices. Use train.device: auto."
        )
    return device
