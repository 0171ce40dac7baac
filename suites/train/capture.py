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

# This is how torch's warning begins when the host waits for the GPU.
SYNC_WARNING = "called a synchronizing CUDA operation"
# The modules of these packages keep all their state on themselves.
KNOWN_PACKAGES = ("baselines", "suites", "torch", "torch_geometric", "unified")
# torch 2.11's allocator of pinned memory keeps a pointer to a graph whose capture was cut short.
_abandoned: list[Any] = []


class Uncapturable(Exception):
    """The step can't be recorded. Nothing of it has run, and the device is as it was."""


@functools.cache
def _side_stream(device: int) -> Any:
    """Return the one stream of all captures, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)


@contextlib.contextmanager
def on_capture_stream() -> Iterator[Any]:
    """Run the block on the capture's stream, where the steps before a capture must also run."""
    main, side = torch.cuda.current_stream(), _side_stream(torch.cuda.current_device())
    side.wait_stream(main)
    with torch.cuda.stream(side):
        yield side
    main.wait_stream(side)


@contextlib.contextmanager
def _sync_debug_mode(action: str) -> Iterator[None]:
    """Make torch "warn", or raise an "error", whenever the block waits for the GPU."""
    usual = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch warns that the mode is a prototype
        torch.cuda.set_sync_debug_mode(action)
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(usual)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector, since freeing an earlier graph would invalidate the capture."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextlib.contextmanager
def host_side_effects(network: nn.Module) -> Iterator[list[str]]:
    """Yield a list that, after the block, names what the network's Python changed on the host."""

    def generator_states() -> dict[str, Any]:
        states = randomness.state("cpu")
        return states | {"random": states["random"].tolist()}

    def attributes() -> Settings:
        return Settings(network, every_attribute(network), host=True)

    effects: list[str] = []
    states_before, attributes_before = generator_states(), attributes()
    yield effects
    if generator_states() != states_before:
        effects.append("it draws random numbers on the host")
    if attributes() != attributes_before:
        effects.append("it changes an attribute of a module")


def users_modules(network: nn.Module) -> list[nn.Module]:
    """Return the modules of the network whose classes a user has written."""
    return [
        module
        for module in network.modules()
        if type(module).__module__.partition(".")[0] not in KNOWN_PACKAGES
    ]


def outside_variables(network: nn.Module) -> Callable[[], list[Any]]:
    """Return a function that describes the global, enclosed and class variables of users' code."""
    modules = users_modules(network)
    finder = Finder(map(type, modules))
    variables = [variable for module in modules for variable in finder.behind(module)]
    describe = Settings(network, host=True).describe
    return lambda: [describe(variable.value()) for variable in variables]


@contextlib.contextmanager
def obstacles(network: nn.Module) -> Iterator[list[str]]:
    """Yield a list that, after the block, names what its step did and a replay would not repeat.

    A replay runs no Python. So a draw on the host, or a count of steps, would stand still.
    """
    variables = outside_variables(network)
    before = variables()
    with host_side_effects(network) as reasons:
        with warnings.catch_warnings(record=True) as caught, _sync_debug_mode("warn"):
            warnings.filterwarnings("always", SYNC_WARNING)
            yield reasons
        if any(SYNC_WARNING in str(warning.message) for warning in caught):
            reasons.append("it waits for the GPU")
    if not reasons and variables() != before:
        reasons.append("it changes a variable outside its modules")


class Replay:
    """A CUDA graph of `step(rows)`, which each call replays. Recording it runs no kernel."""

    def __init__(
        self, step: Callable[[Tensor], Tensor], rows: Tensor, generators: Sequence[Any] = ()
    ) -> None:
        self._graph, self._rows = torch.cuda.CUDAGraph(), rows.clone()
        self._generators, self._memory = generators, BorrowedMemory()
        for generator in generators:
            self._graph.register_generator_state(generator)
        pool, faults = torch.cuda.graph_pool_handle(), []
        # This puts the stream back, which `torch.cuda.graph` doesn't if a capture can't be ended.
        with on_capture_stream() as stream, _without_collection():
            try:
                with torch.cuda.graph(self._graph, pool, stream):
                    try:
                        # A wait then raises before CUDA sees it, and the capture ends in order.
                        with _sync_debug_mode("error"), self._memory.recording():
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
        """Take the allocator and the generators out of a capture that CUDA has cut short.

        torch 2.11 leaves them inside it.
        """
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
