"""What the CPU kernels share: when they apply, and how they are compiled and launched.

Importing this module does not import numba. Modules that define kernels do, so an operator
imports its kernels only once `use_kernels` has said yes.
"""

import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dualflow.errors import DualFlowError

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

_launching = threading.Lock()  # numba's own thread pool aborts if two threads enter it
_pool_owner: int | None = None  # the process that started the pool: a forked child cannot use it


def use_kernels(*tensors: Tensor) -> bool:
    """Return whether the kernels can serve these tensors: float32, on the CPU and not empty.

    Tracers, `torch.func` and forward-mode AD cannot see into a kernel, so they get plain torch.
    """
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and all(t.dtype is torch.float32 and t.is_cpu and t.numel() for t in tensors)
        and _pool_owner in (None, os.getpid())
    )


def dropout_key(rate: float) -> tuple[int, np.float32]:
    """Return the `seed` and `rate` that `simd.keep` takes.

    The seed is drawn from torch's generator.
    """
    return int(torch.randint(2**62, ())) if rate else 0, np.float32(rate)


def refuse_second_derivative() -> None:
    """Call in a kernel's backward pass, which autograd cannot see into."""
    if torch.is_grad_enabled():
        raise DualFlowError(
            "The float32 CPU kernels have no second derivative (create_graph=True). "
            "Convert the model and its input with .double()."
        )


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` on first use, with its `prange` loops run on torch's number of threads.

    Tensor arguments arrive as arrays that share their memory; results are written into them.
    Machine code is cached beside the source or, if that is read-only, in the user's cache folder.
    """
    numba = _start_numba()
    # numba's cache watches only the kernel's own file, so the shared code goes into its name.
    function.__qualname__ += f"_{zlib.crc32(Path(__file__).with_name('simd.py').read_bytes()):x}"
    compiled = numba.njit(function, parallel=True, **OPTIONS)
    try:
        compiled._cache = _forgiving_cache()(function)
    except RuntimeError:
        logging.getLogger("dualflow").info("No folder to cache kernels in: set NUMBA_CACHE_DIR.")

    @wraps(function)
    def launch(*args: Any) -> None:
        arrays = [
            arg.numpy(force=arg.requires_grad) if isinstance(arg, Tensor) else arg for arg in args
        ]
        with _launching:
            numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))
            compiled(*arrays)

    return launch


@cache
def _forgiving_cache() -> Any:
    """Return numba's disk cache, in which a damaged or unwritable file is only a miss."""
    from numba.core.caching import FunctionCache

    class Forgiving(FunctionCache):
        def load_overload(self, *signature: Any) -> Any:
            try:
                return super().load_overload(*signature)
            except Exception:  # unpickling raises whatever the damage leads to
                with suppress(OSError):
                    self.flush()
                return None

        def save_overload(self, *compiled: Any) -> None:
            with suppress(Exception):
                super().save_overload(*compiled)

    return Forgiving


@cache
def _start_numba() -> Any:
    """Import numba and start its threads, leaving torch's thread count as it was."""
    global _pool_owner
    import numba
    from numba.core import event

    class Notice(event.Listener):  # numba sends this event only when its disk cache has missed
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("dualflow."):
                _say_compiling()

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Notice())
    if numba.config.THREADING_LAYER == "default":
        # On Linux numba shares torch's OpenMP threads. Elsewhere it would load a second OpenMP.
        shared = sys.platform == "linux"
        order = ["omp", "tbb", "workqueue"] if shared else ["tbb", "workqueue", "omp"]
        numba.config.THREADING_LAYER_PRIORITY = order
    threads = torch.get_num_threads()
    numba.get_num_threads()
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    _pool_owner = os.getpid()
    # glibc keeps freed blocks up to the largest it has seen. Showing it a large one saves each
    # step from handing its tensors' pages back to the system and faulting them in again.
    np.empty(30 << 20, np.uint8)
    return numba


@cache
def _say_compiling() -> None:
    logging.getLogger("dualflow").warning(
        "Compiling CPU kernels for this machine. It takes some seconds; later runs reuse them."
    )
