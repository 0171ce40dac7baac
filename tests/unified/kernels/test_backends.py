import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.unified.cases import needs
from unified.kernels import backends

# Uncached, so that each test sees the environment that it has set up.
load = backends.load.__wrapped__


def test_auto_takes_numba_on_the_cpu_and_torch_where_nothing_else_runs(monkeypatch):
    assert load("auto", "cpu").__name__.endswith("numba_backend")
    assert load("auto", "mps").__name__.endswith("torch_backend")
    monkeypatch.setitem(sys.modules, "triton", None)
    assert load("auto", "cuda").__name__.endswith("torch_backend")


@pytest.mark.parametrize(
    ("name", "device", "reason"),
    [
        ("numba", "cuda", "CPU only"),
        pytest.param("triton", "cpu", "TRITON_INTERPRET", marks=needs("triton", "Linux only")),
        ("mkl", "cpu", "auto, torch, numba, triton"),
    ],
)
def test_a_back_end_that_cannot_run_says_why(name, device, reason, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(ValueError, match=reason):
        load(name, device)


@needs("triton", "Linux only")
def test_auto_passes_over_a_triton_that_cannot_start(monkeypatch):
    driver = mock.Mock()
    driver.active.get_current_device.side_effect = RuntimeError("Failed to find C compiler")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setitem(sys.modules, "triton.runtime", mock.Mock(driver=driver))
    assert load("auto", "cuda").__name__.endswith("torch_backend")
    with pytest.raises(ValueError, match="C compiler"):
        load("triton", "cuda")


@needs("triton", "Linux only")
def test_the_triton_kernels_compile_for_an_h100(tmp_path):
    """The interpreter runs Python that the compiler refuses. Compiling needs no GPU."""
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-m", "tests.unified.kernels.compile_triton"],
        cwd=Path(__file__).parents[3],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    kernels = {"_product", "_sampled", "_softmax_sums", "_softmax_weights", "_score_gradient"}
    assert set(done.stdout.split()) == kernels
