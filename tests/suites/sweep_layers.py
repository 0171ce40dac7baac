"""A user's layer file. Most of these layers pass the equivalence check, then fail in training."""

import ctypes
import multiprocessing
import os
import random
import signal
import sys

import numpy as np
import psutil
import torch

from unified import Layer, forms, layers

# As many users' files do. It must not reach the trial that happens to load the file.
torch.manual_seed(0)


class Plain(Layer):
    def __init__(self, in_channels, out_channels, *, bias=True):
        super().__init__(in_channels, out_channels, slices=1, bias=bias)

    def allocation(self, x, graph):
        return torch.eye(graph.num_vertices, dtype=torch.float64)[None]

    def forward(self, x, graph):
        y = super().forward(x, graph)
        return self.in_training(y) if self.training else y

    def in_training(self, y):
        return y


class Noisy(Plain):
    def in_training(self, y):
        return y * (1 + 0.1 * np.random.rand() + 0.1 * random.random())


class Jittery(Plain):
    def in_training(self, y):
        return y + torch.randn_like(y)


class Counting(Plain):
    steps = 0

    def in_training(self, y):
        self.steps += 1
        return y * (self.steps < 5)


class Drawn(Plain):
    """Its gain is too near 1 to show in a comparison of outputs."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.gain = 1 + 1e-6 * random.random()

    def in_training(self, y):
        return y * self.gain


class Hidden(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        gain = random.random()
        self.in_training = lambda y: y * gain


class Annealed(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.register_buffer("time", torch.zeros(()))

    def allocation(self, x, graph):
        return super().allocation(x, graph) + self.time * graph.dense()

    def in_training(self, y):
        self.time.add_(0.1)
        return y


class Averaged(Annealed):
    def in_training(self, y):
        self.time = (self.time + 1) / 2
        return y


class Moody(Plain):
    def allocation(self, x, graph):
        return super().allocation(x, graph) + self.training * graph.dense()


class Clipped(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.weight.register_hook(lambda gradient: gradient.clamp(-100, 100))


class Reversed(Plain):
    def in_training(self, y):
        if y.requires_grad:
            y.register_hook(torch.neg)
        return y


class Doubled(Plain):
    def in_training(self, y):
        return 2 * y - y.detach() if y.requires_grad else y


class Passing(torch.nn.Module):
    """A module with no S, and a dropout of its own."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear, self.dropout = torch.nn.Linear(in_channels, out_channels), torch.nn.Dropout()

    def forward(self, x, edge_index):
        x = self.linear(self.dropout(x))
        return x.index_add(0, edge_index[1], x[edge_index[0]] / 4)


class Watched(Passing):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.linear.register_forward_hook(lambda module, inputs, output: None)


TALLY = [0]


class Tallying(Passing):
    def forward(self, x, edge_index):
        TALLY[0] += 1
        return super().forward(x, edge_index)


class Calibrated(Passing):
    """Its gain depends on the mode of its first call, which a comparison of one pass can't see."""

    gain = None

    def forward(self, x, edge_index):
        self.gain = self.gain or 1 + self.training
        return self.gain * super().forward(x, edge_index)


class Thinned(layers.GCN):
    def forward(self, x, graph):
        return super().forward(x, graph.edge_index[:, ::2] if self.training else graph)


class Centred(layers.GCN):
    def forward(self, x, graph):
        return super().forward(x - x.mean(0) if self.training else x, graph)


class Raises(Plain):
    def in_training(self, y):
        if "MENDED" not in os.environ:
            raise RuntimeError("no luck\nand a second line")
        return y


class Quits(Plain):
    def in_training(self, y):
        sys.exit(0)


class Stillborn(Plain):
    def __init__(self, in_channels, out_channels):
        raise ValueError("no")


class Diverges(Plain):
    def in_training(self, y):
        return y * torch.nan


class Dead(Plain):
    def allocation(self, x, graph):
        return 0 * super().allocation(x, graph)


class Greedy(Plain):
    def in_training(self, y):
        return y + torch.empty(2**50).sum()


class Hoards(Plain):
    """Asks for twice the machine's memory, in pieces that Linux would grant, and touches none."""

    def forward(self, x, graph):
        pieces = 2 * psutil.virtual_memory().total // 2**27
        held = [torch.empty(2**27, dtype=torch.uint8) for _ in range(pieces)]
        return super().forward(x, graph) * bool(held)


class Interrupted(Plain):
    """Ctrl-C, as it comes out of a Numba kernel."""

    def in_training(self, y):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()


class Fatal(Plain):
    def in_training(self, y):
        os.kill(os.getpid(), signal.SIGKILL)


class KillsItsParent(Plain):
    """On Ray, that is the worker."""

    def in_training(self, y):
        os.kill(multiprocessing.parent_process().pid, signal.SIGKILL)
        signal.pause()


class Segfaults(Plain):
    def forward(self, x, graph):
        ctypes.string_at(0)


class Exits(Plain):
    def in_training(self, y):
        os._exit(0)


class ExitsWhenBuilt(Plain):
    def __init__(self, in_channels, out_channels):
        os._exit(3)


class Unchecked(Plain):
    def allocation(self, x, graph):
        raise KeyError("no S")


class Wrong(Plain):
    def form(self, x, graph):
        return forms.Spectral(
            torch.eye(graph.num_vertices).to(x), x.new_full((1, graph.num_vertices), 2)
        )


class Asserts(Plain):
    """Reads past the end of a tensor. On a GPU that is a device-side assert."""

    def in_training(self, y):
        return y[torch.tensor([len(y)], device=y.device)].sum().item() * y


class Poisons(Plain):
    """What a device-side assert does to a process, on a machine that has no GPU."""

    def in_training(self, y):
        from suites.runtime import machine
        from suites.tasks import targets

        def dead(*arguments):
            raise RuntimeError("CUDA error: device-side assert triggered")

        machine.lost, targets.cross_entropy = lambda device: True, dead
        return y
