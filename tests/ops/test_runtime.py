import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

from dualflow.nn.gat import GAT
from dualflow.ops.runtime import kernel, use_kernels

PROGRAM = """
import sys, torch
from dualflow.nn.gat import GAT
from dualflow.ops.runtime import kernel
assert "numba" not in sys.modules
torch.set_num_threads(1)

def double(x):
    for i in range(len(x)):
        x[i] *= 2

double.__module__ = kernel.__module__
x = torch.ones(1)
kernel(double)(x)
import numba
print(int(x), torch.get_num_threads(), numba.get_num_threads())
"""


def train_step(threads=2):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    model = GAT(1, 16, 5, 0.3, 0.2, 2)
    out = model(torch.randn(9, 31, 1), torch.randint(31, (2, 90)))
    results = [out, *torch.autograd.grad(out.square().sum(), list(model.parameters()))]
    torch.set_num_threads(before)
    return results


def test_kernels_serve_only_float32_on_the_cpu():
    x = torch.ones(2)
    assert use_kernels(x, x)
    assert not any(use_kernels(x, other) for other in (x.double(), x.to("meta"), x[:0]))


def test_training_repeats_exactly_and_dropout_ignores_the_thread_count():
    assert_close(train_step(), train_step(), atol=0, rtol=0)
    for threads in (1, 3):
        assert_close(train_step(threads), train_step(), atol=1e-4, rtol=1e-4)


def test_first_run_says_why_it_waits_and_the_thread_count_is_kept(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_NUM_THREADS": "2"}
    first, second = (
        subprocess.run([sys.executable, program], env=env, capture_output=True, text=True)
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "2 1 1\n"
    assert first.stderr.count("Compiling") == 1
    assert "Compiling" not in second.stderr


def test_python_threads_may_share_a_model():
    model, graph = GAT(1, 16, 5, 0.0, 0.2, 2), torch.randint(31, (2, 90))
    batches = torch.randn(16, 9, 31, 1)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model(x, graph), batches))
    assert_close(results, [model(x, graph) for x in batches])


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_a_forked_child_can_still_run_a_model():
    model, x, graph = GAT(1, 16, 5, 0.0, 0.2, 2), torch.randn(9, 31, 1), torch.eye(31)
    expected = model(x, graph)

    def child():
        torch.set_num_threads(1)
        assert_close(model(x, graph), expected)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize("cache_home", ["cache", "__pycache__"])
def test_kernels_run_where_they_cannot_be_cached_beside_the_source(tmp_path, cache_home):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()  # a file, so no folder can be made here
    env = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path / cache_home)}
    done = subprocess.run([sys.executable, program], env=env, capture_output=True, text=True)
    assert done.stdout == "2 1 1\n"


def test_function_transforms_work():
    model, x, graph = GAT(1, 16, 5, 0.0, 0.2, 2), torch.randn(9, 31, 1), torch.rand(31, 31) < 0.1
    gradient = torch.func.grad(lambda x: model(x, graph).sum())(x)
    model(x.requires_grad_(), graph).sum().backward()
    assert_close(gradient, x.grad)


def test_a_damaged_or_unwritable_cache_is_only_a_miss(tmp_path, monkeypatch):
    import numba

    def doubled():
        def double(x):
            x *= 2

        x = torch.ones(1)
        kernel(double)(x)
        return x.item()

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert doubled() == 2
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(b"")
        assert doubled() == 2 and file.stat().st_size
    file.unlink()
    file.mkdir()  # not even root can write this
    assert doubled() == 2
