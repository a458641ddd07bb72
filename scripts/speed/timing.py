"""Time and peak memory of a piece of work."""

import ctypes
import math
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

Work = Callable[[], object]


def seconds(work: Work, device: str = "cpu") -> float:
    """The wall time of one call, including whatever it left queued on a GPU."""
    _wait(device)
    start = time.perf_counter()
    work()
    _wait(device)
    return time.perf_counter() - start


def median_ms(
    works: Mapping[str, Work], budget: float = 0.3, device: str = "cpu"
) -> dict[str, float]:
    """Each work's median time, from about `budget` seconds of calls and at least one.

    Warm the works up first. They take turns, so a slow spell of the machine falls on them all.
    """
    rounds = 5
    times: dict[str, list[float]] = {name: [] for name in works}
    for turn in range(1, rounds + 1):
        for name, work in works.items():
            spent = sum(times[name])
            while spent < budget * turn / rounds:
                times[name].append(seconds(work, device))
                spent += times[name][-1]
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def peak_mb(work: Work, device: str = "cpu") -> float:
    """How far one call raises memory in use, in MB. On a CPU this needs glibc; otherwise NaN."""
    if torch.device(device).type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    if platform.libc_ver()[0] != "glibc":
        work()
        return math.nan
    ctypes.CDLL(None).malloc_trim(0)  # or freed pages would be reused and not be counted
    Path("/proc/self/clear_refs").write_text("5")  # restarts this process's high-water mark
    before = _high_water()
    work()
    return (_high_water() - before) / 1e6


def _high_water() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def _wait(device: str) -> None:
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)
