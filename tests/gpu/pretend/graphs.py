"""CUDA graphs. A capture changes nothing, and a replay runs its operators on the same memory.

As on a GPU, a replay runs no Python, the numbers of the host are those of the capture, and the
graph does not keep alive the tensors that it reads. Where a GPU would read freed memory in silence,
this one raises.
"""

import contextlib
from typing import NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from tests.gpu.pretend import generators, memory
from tests.gpu.pretend.state import state


class Call(NamedTuple):
    operator: object
    args: list
    kwargs: dict
    generator: object
    # For each dense part of the result, where it goes; or None if it is an argument's memory.
    outputs: list


class Graph:
    """It takes the place of `torch.cuda.CUDAGraph`."""

    def __init__(self):
        self.invalidated = False
        self._calls = []
        self._registered = [generators.DEFAULT]
        # Both are by a block's identity: what the graph allocated, and what it only refers to.
        self._pool, self._borrowed = {}, {}
        # What the capture must put back: (memory, its bytes) and {generator: its state}.
        self._saved_memory, self._saved_draws = [], {}

    def register_generator_state(self, generator):
        self._registered.append(generator)

    def before(self, inputs, generator):
        """Note what an operator is about to use. It has to run, for the shapes of its results."""
        if generator is not None and generator not in self._saved_draws:
            if generator not in self._registered:
                raise RuntimeError("Attempt to increase offset for a generator not in capture mode")
            self._saved_draws[generator] = generator.get_state()
        for tensor in inputs:
            if memory.side(tensor) == memory.HOST:
                continue
            for block in map(memory.storage, memory.parts(tensor)):
                if block._cdata not in self._pool and block._cdata not in self._borrowed:
                    self._borrowed[block._cdata] = StorageWeakRef(block), tuple(tensor.shape)
                    self._saved_memory.append((block, block.clone()))

    def record(self, operator, args, kwargs, generator, result):
        if operator.namespace == "profiler" or torch.Tag.inplace_view in operator.tags:
            return
        inputs = _dense_parts((*args, *kwargs.values()))
        input_blocks = {memory.storage(part)._cdata for part in inputs}
        outputs = []
        for part in _dense_parts([result]):
            block = memory.storage(part)
            if block._cdata in input_blocks:
                outputs.append(None)
            else:
                self._pool[block._cdata] = block
                outputs.append(self._frozen(part))
        named = {name: self._frozen(value) for name, value in kwargs.items()}
        self._calls.append(Call(operator, self._frozen(args), named, generator, outputs))

    def _frozen(self, value):
        """Return an argument as a kernel has it: an address and a shape, or a number."""
        if isinstance(value, list | tuple):
            return [self._frozen(item) for item in value]
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            return value
        if memory.side(value) == memory.HOST:
            return value.detach().clone()
        block = memory.storage(value)
        if block._cdata not in self._pool:
            address = block.data_ptr(), block.device, block.nbytes()
            block = torch._C._construct_storage_from_data_pointer(*address)
        view = torch._C._VariableFunctions.empty(0, dtype=value.dtype, device="cpu")
        return view.set_(block, value.storage_offset(), value.shape, value.stride())

    def undo(self):
        """Leave things as if no operator had run. The graph's own memory then holds NaN."""
        with torch._C._DisableTorchDispatch():
            for block, content in self._saved_memory:
                block.copy_(content)
            for block in self._pool.values():
                block.fill_(0xFF)
            for generator, drawn in self._saved_draws.items():
                generator.set_state(drawn)
        self._saved_memory, self._saved_draws = [], {}

    def replay(self):
        state.use_device()
        for reference, shape in self._borrowed.values():
            if reference.expired() and all(shape):
                raise RuntimeError(f"a replay reads a tensor of shape {shape} that has been freed")
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            for call in self._calls:
                result = generators.call(call.operator, call.args, call.kwargs, call.generator)
                for output, part in zip(call.outputs, _dense_parts([result]), strict=True):
                    if output is not None:
                        output.copy_(part)


def _dense_parts(values):
    return [part for tensor in memory.tensors_in(values) for part in memory.parts(tensor)]


@contextlib.contextmanager
def capturing(graph, pool=None, stream=None):
    """It takes the place of `torch.cuda.graph`.

    As in torch 2.11, a capture that CUDA has invalidated can't be ended, and leaves the stream, the
    allocator and the generator inside it.
    """
    usual_stream, state.stream = state.stream, stream
    try:
        with state.changed(capture=graph):
            yield
    finally:
        graph.undo()
        if graph.invalidated:
            state.stuck |= {"allocator", "generator"}
            raise RuntimeError(
                "CUDA error: operation failed due to a previous error during capture"
            )
        state.stream = usual_stream
        state.stuck.discard("generator")
