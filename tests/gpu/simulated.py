"""The parts of torch.cuda that a capture uses, on the CPU.

A graph records the operators and runs none; a replay runs them on the same memory, without the
Python around them. As in torch, a capture that CUDA has invalidated can't be ended, and leaves the
stream, the generator and the allocator behind. It tests our logic, and says nothing of CUDA's.
"""

import contextlib
import warnings
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from unified.kernels import modes


def tensors(values):
    return [one for one in tree_leaves(values) if isinstance(one, torch.Tensor)]


class Waits(TorchDispatchMode):
    def __init__(self, action):
        super().__init__()
        self.action = action

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in operator.tags:
            if self.action == "error":
                raise RuntimeError("called a synchronizing CUDA operation")
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return operator(*args, **(kwargs or {}))


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.generators = [], [], []

    def register_generator_state(self, generator):
        self.generators.append(generator)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        for number, argument in enumerate(operator._schema.arguments):
            if argument.alias_info and argument.alias_info.is_write:
                given = args[number] if number < len(args) else kwargs[argument.name]
                self.overwritten += [(one.data, one.clone()) for one in tensors(given)]
        result = operator(*args, **kwargs)
        looks = operator.is_view or torch.Tag.inplace_view in operator.tags
        if operator.namespace != "profiler" and not looks:
            self.calls.append((operator, args, kwargs, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, result in self.calls:
            for kept, new in zip(tensors(result), tensors(operator(*args, **kwargs)), strict=True):
                kept.data.copy_(new)


class Cuda:
    def __init__(self, monkeypatch):
        self.main = self.current = mock.Mock()
        self._waits = None
        self.stuck, self.capturing, self.invalid = set(), False, False
        replaced = {
            "CUDAGraph": Graph, "Stream": lambda device: mock.Mock(), "current_device": lambda: 0,
            "current_stream": lambda: self.current,
            "get_sync_debug_mode": lambda: 0, "graph": self.graph, "graph_pool_handle": object,
            "is_current_stream_capturing": lambda: self.capturing,
            "set_sync_debug_mode": self.set_sync_debug_mode, "stream": self.stream,
        }  # fmt: skip
        for name, value in replaced.items():
            monkeypatch.setattr(torch.cuda, name, value)
        # A GPU's tensor is never read as a constant.
        monkeypatch.setattr(modes, "readable", lambda tensor: False)
        monkeypatch.setattr(torch._C, "_cuda_endAllocateToPool", self.end_pool, raising=False)
        monkeypatch.setattr(torch._C, "_cuda_releasePool", mock.Mock(), raising=False)

    def end_pool(self, device, pool):
        self.stuck.discard("allocator")

    def set_sync_debug_mode(self, action):
        if self._waits:
            self._waits.__exit__(None, None, None)
        self._waits = Waits(action).__enter__() if action else None

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    @contextlib.contextmanager
    def graph(self, graph, pool, stream):
        before, self.current, self.capturing = self.current, stream, True
        try:
            with graph:
                yield
        finally:
            self.capturing = False
            for tensor, values in reversed(graph.overwritten):
                tensor.copy_(values)
            if self.invalid:
                self.stuck, self.invalid = {"generator", "allocator"}, False
                raise RuntimeError("operation failed due to a previous error during capture")
            self.current = before
            self.stuck.discard("generator")
