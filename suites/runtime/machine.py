"""The machine: which device to use, and what to record about it."""

from __future__ import annotations

import functools
import importlib.metadata
import multiprocessing
import os
import platform
import re
import subprocess
import warnings
from pathlib import Path

import psutil
import torch

from suites import VERSION
from suites.core.messages import first_line, unknown

PACKAGES = ("torch", "torch-geometric", "numpy", "scipy", "scikit-learn", "numba", "triton")
# The process that chose the GPU holds it too. This variable tells its workers that it is ours.
CHOOSER = "THETASX_GPU_CHOOSER"


def choose_device(name: str) -> str:
    """Return "cpu" or "cuda". A GPU is chosen only once a kernel has run on it."""
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    choices = ["auto", "cpu", "cuda", *gpus] if gpus else ["auto", "cpu"]
    if name.startswith("cuda") and not gpus:
        raise ValueError(f"device {name!r} is not available: torch sees no GPU; use auto or cpu")
    if name not in choices:
        raise unknown("device", name, choices)
    if name == "cpu" or not gpus:
        return "cpu"
    try:
        if name in gpus:
            torch.cuda.set_device(name)
        _try_kernel(torch.cuda.current_device())
    except Exception as error:  # torch raises several kinds, by how far CUDA gets
        cause = f"torch sees a GPU, but can't run on it ({first_line(error)})"
        if name != "auto":
            raise ValueError(f"device {name!r} is not available: {cause}; use cpu") from error
        warnings.warn(f"{cause}, so the CPU is used", RuntimeWarning, stacklevel=1)
        return "cpu"
    return "cuda"


@functools.cache
def _try_kernel(gpu: int) -> None:
    """Raise if the driver is too old, or if this build of torch has no kernels for the card."""
    torch.ones(1, device=f"cuda:{gpu}").add_(1).item()
    os.environ[CHOOSER] = str(os.getpid())


def gpu_in_use() -> int | None:
    """Return this process's GPU, for `use_gpu` in another process, which would start on GPU 0."""
    return torch.cuda.current_device() if torch.cuda.is_initialized() else None


def use_gpu(number: int | None) -> None:
    if number is not None:
        torch.cuda.set_device(number)


def lost(device: str) -> bool:
    """Say whether an error, such as a failed assert, has made the GPU useless to this process."""
    try:
        if device == "cuda" and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor() or platform.machine()


def _commit() -> str:
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return "none"
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        described = subprocess.run(command, cwd=root, capture_output=True, text=True)
    except OSError:
        return "none"
    return described.stdout.strip() or "none"


def environment(device: str) -> dict[str, str]:
    """Return what a record says of the machine and of the packages' versions."""
    gpu = {"gpu": torch.cuda.get_device_name()} if device == "cuda" else {}
    return _host() | gpu | _packages()


@functools.cache
def _host() -> dict[str, str]:
    cpu = f"{_processor()} ({torch.backends.cpu.get_cpu_capability()}), {os.cpu_count()} cores"
    return {
        "thetasx": VERSION,
        "commit": _commit(),
        "python": platform.python_version(),
        "system": platform.system(),
        "cpu": cpu,
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
    }


@functools.cache
def _packages() -> dict[str, str]:
    versions: dict[str, str] = {}
    for name in PACKAGES:
        for package in importlib.metadata.distributions(name=name):
            versions.setdefault(name, package.version)
    return versions


def _gpu_is_shared() -> bool:
    """Say whether the driver lists another program on our GPU."""
    number = gpu_in_use()
    if number is None:
        return False
    card = f"--id=GPU-{torch.cuda.get_device_properties(number).uuid}"
    command = ["nvidia-smi", card, "--query-compute-apps=pid", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    pids, parent = listed.stdout.split(), multiprocessing.parent_process()
    ours = {str(os.getpid()), os.environ.get(CHOOSER, str(os.getpid()))}
    if parent:
        ours.add(str(parent.pid))
    if str(os.getpid()) in pids:
        return bool(set(pids) - ours)
    # In a container it lists the host's numbers, and ours can only be counted.
    return len(pids) > len(ours)


class OtherLoad:
    """A watch on the other programs of this machine, from the time that it is made.

    A command that this process has run and waited for is its own work.
    """

    def __init__(self, device: str = "cpu") -> None:
        self._on_gpu = device == "cuda"
        self._shared = self._on_gpu and _gpu_is_shared()
        self._before = self._seconds()

    @staticmethod
    def _seconds() -> tuple[float, float]:
        """Return the processor's seconds so far: those that others have used, and all of them."""
        system, process = psutil.cpu_times(), psutil.Process().cpu_times()
        busy = system.user + system.system + getattr(system, "nice", 0.0)
        own = process.user + process.system + process.children_user + process.children_system
        return busy - own, busy + system.idle

    def busy(self) -> bool:
        """Say whether others have used the GPU, or over a fifth of the processor."""
        others, total = (
            now - then for now, then in zip(self._seconds(), self._before, strict=True)
        )
        # The clock ticks every 10 ms, so very short spans prove nothing.
        return others > 0.2 * total + 0.05 or self._shared or (self._on_gpu and _gpu_is_shared())
