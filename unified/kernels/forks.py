"""Running in a forked process, such as a worker of a `Pool` or of a `DataLoader`.

A fork copies OpenMP's record of its threads, and not the threads. A child that calls on them
hangs in torch, and is ended by Numba. So once a layer has run, its forks keep to one thread.
"""

from __future__ import annotations

import os

import torch

_threads_started = False
threads_lost = False


def expect_threads() -> None:
    """Record that this process is about to do work that may start threads."""
    global _threads_started
    _threads_started = True


def _in_child() -> None:
    global threads_lost
    if _threads_started:
        threads_lost = True
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
