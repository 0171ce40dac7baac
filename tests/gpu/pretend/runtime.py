"""The functions of `torch.cuda`, for one pretend GPU."""

import contextlib
import os
import types

import torch

from tests.gpu.pretend import generators, graphs
from tests.gpu.pretend.state import state

NAME = "none (a pretend GPU on the CPU)"
# Whatever is measured takes this long and this much memory.
MILLISECONDS, BYTES = 100.0, 2**20
AUTOCAST_SWITCHES = (
    "is_autocast_enabled",
    "set_autocast_enabled",
    "get_autocast_dtype",
    "set_autocast_dtype",
)


class Event:
    def __init__(self, enable_timing=False):
        pass

    def record(self):
        state.use_device()

    def elapsed_time(self, end):
        return MILLISECONDS


class Stream:
    """Operators run at once and in order, so no stream has anything to wait for."""

    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass


def _device_count():
    return 0 if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else 1


def _current_device():
    state.use_device()
    return 0


def _empty_cache():
    if "allocator" in state.stuck:
        raise RuntimeError("captures_underway.empty() INTERNAL ASSERT FAILED")


def _default_generator():
    return generators.DEFAULT.graphsafe_get_state()


def _as_on_the_cpu(function):
    """The device's tensors meet the CPU's autocast, so its switches serve for both."""
    return lambda device_type="cuda", *args: function(device_type.replace("cuda", "cpu"), *args)


def _after_fork():
    if state.initialised:
        state.fault = "Cannot re-initialize CUDA in forked subprocess"


def install():
    replacements = {
        "is_pretend": True,
        "is_available": lambda: _device_count() > 0,
        "is_initialized": lambda: state.initialised,
        "device_count": _device_count,
        "current_device": _current_device,
        "set_device": lambda device: state.use_device(),
        "device": lambda device: contextlib.nullcontext(),
        "get_device_name": lambda device=None: NAME,
        "get_device_properties": lambda device=None: types.SimpleNamespace(uuid="pretend"),
        "is_bf16_supported": lambda including_emulation=True: True,
        "synchronize": state.synchronize,
        "get_sync_debug_mode": lambda: state.on_wait,
        "set_sync_debug_mode": lambda action: setattr(state, "on_wait", action),
        "Event": Event,
        "Stream": Stream,
        "current_stream": lambda device=None: state.stream,
        "stream": lambda stream: state.changed(stream=stream),
        "CUDAGraph": graphs.Graph,
        "graph": graphs.capturing,
        "graph_pool_handle": object,
        "is_current_stream_capturing": lambda: state.capture is not None,
        "default_generators": (generators.DEFAULT,),
        "get_rng_state": lambda device=None: _default_generator().get_state(),
        "set_rng_state": lambda drawn, device=None: _default_generator().set_state(drawn),
        # A GPU gives other numbers than the CPU for the same seed.
        "manual_seed_all": lambda seed: _default_generator().manual_seed(seed ^ 1 << 31),
        "empty_cache": _empty_cache,
        "reset_peak_memory_stats": lambda: None,
        "memory_allocated": lambda: 0,
        "max_memory_allocated": lambda: BYTES,
        "mem_get_info": lambda: (2**34, 2**34),
    }
    for name, replacement in replacements.items():
        setattr(torch.cuda, name, replacement)
    for name in AUTOCAST_SWITCHES:
        setattr(torch, name, _as_on_the_cpu(getattr(torch, name)))
    torch._C._cuda_endAllocateToPool = lambda device, pool: state.stuck.discard("allocator")
    torch._C._cuda_releasePool = lambda device, pool: None
    torch.Generator = generators.Generator
    state.stream = Stream()
    os.register_at_fork(after_in_child=_after_fork)
