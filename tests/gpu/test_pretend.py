"""The rules that the pretend GPU enforces. On a real GPU, these show that they are CUDA's."""

import pickle
from pathlib import Path

import pytest
import torch

from suites.train.capture import on_capture_stream
from tests.gpu.pretend.runtime import NAME

ROOT = Path(__file__).parents[2]


def test_no_published_page_comes_from_the_pretend_gpu():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    pages += [path for path in (ROOT / "reports").rglob("*") if path.suffix in (".md", ".json")]
    assert len(pages) > 20
    assert [page for page in pages if NAME in page.read_text("utf-8")] == []


@pytest.mark.cuda
def test_the_host_and_the_device_do_not_mix():
    x = torch.ones(3, device="cuda", requires_grad=True)
    (x * torch.tensor(2.0))[torch.tensor([0])].sum().backward()
    assert x.grad.is_cuda
    assert pickle.loads(pickle.dumps(x)).is_cuda
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
    with pytest.raises(TypeError, match="numpy"):
        x.detach().numpy()
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.rand(3, device="cuda", generator=torch.Generator())


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize(
    "waiting",
    [lambda x: x.sum().item(), torch.nonzero, lambda x: x.cpu(), lambda x: x[x > 0]],
    ids=["item", "nonzero", "copy", "mask"],
)
def test_a_wait_is_reported(waiting):
    x = torch.ones(3, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchronizing"):
            waiting(x)
    finally:
        torch.cuda.set_sync_debug_mode(0)


@pytest.mark.cuda
def test_a_draw_on_the_device_leaves_the_hosts_generator_alone():
    before = torch.get_rng_state()
    first, second = torch.rand(3, device="cuda"), torch.rand(3, device="cuda")
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), before)


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with on_capture_stream() as stream, torch.cuda.graph(graph, None, stream):
        result = work()
    return graph, result


@pytest.mark.cuda
def test_a_capture_changes_nothing_and_a_replay_runs_no_python():
    total, terms = torch.zeros(1, device="cuda"), [1, 10]
    graph, doubled = captured(lambda: 2 * total.add_(terms.pop()))
    assert total.item() == 0
    graph.replay()
    graph.replay()
    assert (total.item(), doubled.item(), terms) == (20, 40, [1])


@pytest.mark.cuda
def test_a_graph_does_not_keep_alive_what_it_reads():
    inputs = [torch.ones(3, device="cuda")]
    graph, _ = captured(lambda: inputs[0] + 1)
    block = torch.multiprocessing.reductions.StorageWeakRef(inputs.pop().untyped_storage())
    assert block.expired()
    if hasattr(torch.cuda, "is_pretend"):  # a real GPU reads on in silence
        with pytest.raises(RuntimeError, match="freed"):
            graph.replay()
