import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from numba.core.errors import TypingError

from tests.unified.cases import KINDS, assert_passes, build
from unified import verify
from unified.kernels import backends, numba_backend
from unified.kernels.dropout import dropout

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
        pytest.param("triton", "cpu", "TRITON_INTERPRET", marks=pytest.mark.needs("triton")),
        ("mkl", "cpu", "auto, torch, numba, triton"),
    ],
)
def test_a_back_end_that_cannot_run_says_why(name, device, reason, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(ValueError, match=reason):
        load(name, device)


@pytest.mark.needs("triton")
def test_auto_passes_over_a_triton_that_cannot_start(monkeypatch):
    driver = mock.Mock()
    driver.active.get_current_device.side_effect = RuntimeError("Failed to find C compiler")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setitem(sys.modules, "triton.runtime", mock.Mock(driver=driver))
    assert load("auto", "cuda").__name__.endswith("torch_backend")
    with pytest.raises(ValueError, match="C compiler"):
        load("triton", "cuda")


@pytest.mark.needs("triton")
def test_triton_gets_another_cache_where_its_own_cannot_be_written(tmp_path):
    from triton import knobs

    from unified.kernels import triton_cache

    (tmp_path / "file").touch()
    with knobs.cache.scope():
        knobs.cache.dir = usable = str(tmp_path / "cache")
        triton_cache.make_writable()
        assert knobs.cache.dir == usable
        knobs.cache.dir = str(tmp_path / "file" / "cache")
        triton_cache.make_writable()
        assert Path(knobs.cache.dir).is_dir()


@pytest.fixture(params=["numba", pytest.param("triton", marks=pytest.mark.needs("triton"))])
def broken(request, monkeypatch):
    """Make a back end the fastest, with a product that won't compile."""
    name, refuse = request.param, mock.Mock(side_effect=TypingError("a = b\n  no such type"))
    if reason := backends.obstacle(name, "cpu"):
        pytest.skip(reason)
    kernel = mock.MagicMock(threaded=refuse, **{"__getitem__.return_value": refuse})
    monkeypatch.setattr(load(name, "cpu"), "_product", kernel)
    monkeypatch.setattr(backends, "_given_up", {})
    monkeypatch.setattr(backends, "_chosen", lambda device_type: (name, ""))
    return name, refuse


def test_a_kernel_that_cannot_compile_runs_on_torch_with_a_note(broken):
    (name, refuse), graph = broken, KINDS["directed"]
    layer, x = build("gat", graph)
    note = f"{name} could not compile the product kernel (TypingError: no such type), so it ran on"
    with pytest.warns(RuntimeWarning, match="could not compile"):
        assert_passes(verify(layer, x, graph))
    with backends.watched() as use:
        layer(x, graph)
    assert (use.names, use.notes) == ({name, "torch"}, {f"{note} torch"})
    assert refuse.call_count == 1


def test_a_back_end_that_was_asked_for_has_no_stand_in(broken):
    layer, x = build("gcn", KINDS["directed"])
    layer.backend = broken[0]
    with pytest.raises(backends.CompileError, match="could not compile the product kernel"):
        layer(x, KINDS["directed"])


def test_where_numba_cannot_start_layers_and_dropout_run_on_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, numba_backend.__name__, None)
    monkeypatch.setattr(backends, "_chosen", backends._automatic)
    layer, x = build("gcn", KINDS["directed"])
    with backends.watched() as use:
        assert_passes(verify(layer, x, KINDS["directed"]))
        dropped = dropout(torch.ones(10_000), 0.2)
    assert use.names == {"torch"}
    (note,) = use.notes
    assert "in place of numba: it can't start" in note
    assert dropped.unique().tolist() == [0, 1.25]
    assert float(dropped.mean()) == pytest.approx(1, abs=0.02)
