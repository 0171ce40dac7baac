"""The machine: which device to use, and what to record about it."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import platform
import re
import subprocess
from pathlib import Path

import psutil
import torch

from suites import VERSION
from suites.messages import unknown

PACKAGES = ("torch", "torch-geometric", "numpy", "scipy", "scikit-learn", "numba", "triton")


def choose_device(name: str) -> str:
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    choices = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name.startswith("cuda") and not gpus:
        raise ValueError(f"device {name!r} is not available: torch sees no GPU; use auto or cpu")
    if name not in choices:
        raise unknown("device", name, choices)
    if name in gpus:
        torch.cuda.set_device(name)
    return "cpu" if name == "cpu" or not gpus else "cuda"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _commit() -> str:
    root = Path(__file__).parents[1]
    if not (root / ".git").exists():
        return "none"
    ask = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return (
            subprocess.run(ask, cwd=root, capture_output=True, text=True).stdout.strip() or "none"
        )
    except OSError:
        return "none"


@functools.cache
def environment(device: str) -> dict[str, str]:
    cpu = f"{_processor()} ({torch.backends.cpu.get_cpu_capability()}), {os.cpu_count()} cores"
    found = {
        "thetasx": VERSION,
        "commit": _commit(),
        "python": platform.python_version(),
        "system": platform.system(),
        "cpu": cpu,
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
    }
    if device == "cuda":
        found["gpu"] = torch.cuda.get_device_name()
    for name in PACKAGES:
        for package in importlib.metadata.distributions(name=name):
            found.setdefault(name, package.version)
    return found


class Neighbours:
    """Whether other processes have used over a fifth of the machine since this was made."""

    def __init__(self) -> None:
        self._before = self._seconds()

    @staticmethod
    def _seconds() -> tuple[float, float]:
        every, own = psutil.cpu_times(), psutil.Process().cpu_times()
        busy = every.user + every.system + getattr(every, "nice", 0.0)
        return busy - own.user - own.system, busy + every.idle

    def busy(self) -> bool:
        others, total = (
            now - then for now, then in zip(self._seconds(), self._before, strict=True)
        )
        # The clock ticks every 10 ms, so very short spans prove nothing.
        return others > 0.2 * total + 0.05
