"""Recording a step as a CUDA graph, and telling beforehand whether a replay would be that step."""

from __future__ import annotations

import contextlib
import functools
import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from suites.core.messages import first_line
from suites.train import randomness
from suites.train.replay_memory import BorrowedMemory
from unified.changes.snapshots import Settings, every_attribute
from unified.changes.variables import Finder

# How torch's warning of a wait begins.
WAITED = "called a synchronizing CUDA operation"
# The modules of these packages keep all their state on themselves.
KNOWN_PACKAGES = ("baselines", "suites", "torch", "torch_geometric", "unified")
# torch 2.11's allocator of pinned memory keeps a pointer to a graph whose capture was cut short.
_abandoned: list[Any] = []


class Uncapturable(Exception):
    """The step can't be recorded. Nothing of it has run, and the device is as it was."""


@functools.cache
def _side_stream(device: int) -> Any:
    """One for all steps, because cuBLAS keeps a workspace for each stream that it has met."""
    return torch.cuda.Stream(device)


@contextlib.contextmanager
def aside() -> Iterator[Any]:
    """On the stream of the capture, where the steps before it must have run."""
    main, side = torch.cuda.current_stream(), _side_stream(torch.cuda.current_device())
    side.wait_stream(main)
    with torch.cuda.stream(side):
        yield side
    main.wait_stream(side)


@contextlib.contextmanager
def _on_waits(action: str) -> Iterator[None]:
    usual = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode(action)
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(usual)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing an earlier graph would invalidate the capture."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextlib.contextmanager
def on_host(network: nn.Module) -> Iterator[list[str]]:
    """After the block, the list says what the network's Python did in it that left a trace."""

    def traces() -> tuple[Any, Settings]:
        drawn = randomness.state("cpu")
        settings = Settings(network, every_attribute(network), host=True)
        return drawn | {"random": drawn["random"].tolist()}, settings

    found: list[str] = []
    before = traces()
    yield found
    after = traces()
    if after[0] != before[0]:
        found.append("it draws random numbers on the host")
    if after[1] != before[1]:
        found.append("it changes an attribute of a module")


def users_modules(network: nn.Module) -> list[nn.Module]:
    """Return the modules of the network whose classes a user has written."""
    return [
        module
        for module in network.modules()
        if type(module).__module__.partition(".")[0] not in KNOWN_PACKAGES
    ]


def _outside_variables(network: nn.Module) -> Callable[[], list[Any]]:
    """Return a function that describes the global, enclosed and class variables of users' code."""
    modules = users_modules(network)
    finder = Finder(map(type, modules))
    variables = [variable for module in modules for variable in finder.behind(module)]
    describe = Settings(network, host=True).describe
    return lambda: [describe(variable.value()) for variable in variables]


@contextlib.contextmanager
def obstacles(network: nn.Module) -> Iterator[list[str]]:
    """After the block, the list says what the step in it did that a replay would not do again.

    A replay runs no Python. So a draw on the host, or a count of steps, would stand still.
    """
    variables = _outside_variables(network)
    before = variables()
    with on_host(network) as reasons:
        with warnings.catch_warnings(record=True) as caught, _on_waits("warn"):
            warnings.filterwarnings("always", WAITED)
            yield reasons
        if any(WAITED in str(one.message) for one in caught):
            reasons.append("it waits for the GPU")
    if not reasons and variables() != before:
        reasons.append("it changes a variable outside its modules")


class Replay:
    """`step(rows)`, recorded as a CUDA graph. Recording runs nothing on the device."""

    def __init__(
        self, step: Callable[[Tensor], Tensor], rows: Tensor, generators: Sequence[Any] = ()
    ) -> None:
        self._graph, self._rows = torch.cuda.CUDAGraph(), rows.clone()
        self._generators, self._memory = generators, BorrowedMemory()
        for generator in generators:
            self._graph.register_generator_state(generator)
        pool, faults = torch.cuda.graph_pool_handle(), []
        # `aside` puts the stream back, which `graph` doesn't do when a capture can't be ended.
        with aside() as stream, _without_collection():
            try:
                with torch.cuda.graph(self._graph, pool, stream):
                    try:
                        # A wait then raises before CUDA sees it, and the capture ends in order.
                        with _on_waits("error"), self._memory.noting():
                            self._loss = step(self._rows)
                    except Exception as error:
                        faults.append(f"{type(error).__name__}: {first_line(error)}")
            except RuntimeError as error:
                faults.append(first_line(error))
                self._recover(pool, stream, generators)
        if faults:
            del self._graph
            raise Uncapturable(faults[0])

    def _recover(self, pool: Any, stream: Any, generators: Sequence[Any]) -> None:
        """When CUDA ends a capture, torch 2.11 leaves the allocator and the generator inside it."""
        with contextlib.suppress(RuntimeError):  # a later torch has seen to it
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
            torch._C._cuda_releasePool(torch.cuda.current_device(), pool)
            _abandoned.append(self._graph)
        # Only the end of a capture frees the generator's state, which earlier graphs share.
        empty = torch.cuda.CUDAGraph()
        for generator in generators:
            empty.register_generator_state(generator)
        with torch.cuda.graph(empty, None, stream):
            self._rows.add_(0)

    def save_state(self) -> Callable[[], None]:
        """Copy all that a replay changes, and return a function that puts it back."""
        default = torch.cuda.default_generators[torch.cuda.current_device()]
        draws = [(generator, generator.get_state()) for generator in (default, *self._generators)]
        copies = [(tensor, tensor.clone()) for tensor in self._memory.written]

        def restore() -> None:
            for generator, state in draws:
                generator.set_state(state)
            for tensor, values in copies:
                tensor.copy_(values)

        return restore

    def __call__(self, rows: Tensor) -> Tensor:
        self._rows.copy_(rows)
        self._graph.replay()
        return self._loss.clone()
