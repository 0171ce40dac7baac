"""Starting or joining a Ray cluster, and fitting a plan to what the cluster has."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from unittest import mock
from urllib.parse import urlsplit

from suites.config.experiments import Experiment
from suites.core import messages

if TYPE_CHECKING:
    from suites.execute.workers import Workers
    from suites.plan.planner import Plan

DEVICES = ("auto", "cpu", "cuda")
CONNECT_SECONDS = 10
# Ray reads this when imported. Despite its name, it keeps Ray on loopback on every system.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextlib.contextmanager
def planned(
    experiments: Sequence[Experiment], workers: int | None, address: str | None
) -> Iterator[tuple[list[Plan], Workers]]:
    """Yield the plans and their runner, on the cluster at `address` or else on one of our own.

    They all get the first one's device and threads.
    """
    experiment = experiments[0]
    if experiment.device not in DEVICES:
        raise ValueError(
            f"with Ray, the device is {', '.join(DEVICES)}, not {experiment.device!r}: "
            "Ray picks each trial's GPU, among those in CUDA_VISIBLE_DEVICES"
        )
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ.update(LOOPBACK)
    ray = messages.extra("ray", "ray")
    from suites.execute.workers import Workers
    from suites.plan import planner
    from suites.runtime import machine

    # The driver needs no GPU. One thread is the default so that N is no part of a trial's id.
    threads, device = experiment.threads or 1, experiment.device
    try:
        # Ray puts the driver's folder first on each worker's path, where a user's own
        # baselines/ would hide ours.
        with contextlib.chdir(Path(__file__).parents[2]):
            if address is None:
                device = machine.choose_device(device)
                gpu_share = _start(ray, workers or 1, threads)
                runner = Workers(gpu_share=gpu_share, alone=workers == 1)
            else:
                _join(ray, address)
                runner = Workers(limit=workers)
        if device == "auto":
            device = "cuda" if ray.cluster_resources().get("GPU") else "cpu"
        if not runner.room(threads, device):
            needed = f"{threads} CPU(s) and a GPU" if device == "cuda" else f"{threads} CPU(s)"
            raise ValueError(f"a trial needs {needed}, and no node of the cluster has that much")
        asked = (dataclasses.replace(each, threads=threads) for each in experiments)
        yield [planner.plan(each, device=device) for each in asked], runner
    finally:
        ray.shutdown()


def _start(ray: ModuleType, workers: int, threads: int) -> float:
    """Start a cluster with room for that many trials. Return the share of a GPU that each gets."""
    import torch

    gpus = torch.cuda.device_count()
    with without_api_server():
        ray.init(
            "local",
            num_cpus=workers * threads,
            num_gpus=gpus,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )
    # Ray counts in ten-thousandths.
    return 10_000 // math.ceil(workers / max(gpus, 1)) / 10_000


def without_api_server() -> contextlib.AbstractContextManager[object]:
    """Leave the API server, which tasks don't need, out of a head node that starts in the block.

    Even with the dashboard and the usage statistics off, that process asks the metadata
    addresses of three clouds where it is running. Ray has no setting to stop it.
    """
    return mock.patch("ray._private.node.Node.start_api_server", return_value=None)


def _join(ray: ModuleType, address: str) -> None:
    try:
        if address != "auto":
            url = urlsplit(address if "://" in address else f"//{address}")
            if not url.hostname or not url.port:
                raise ValueError("expected HOST:PORT or auto")
            # Ray would try a dead address for minutes.
            socket.create_connection((url.hostname, url.port), CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        cause = messages.first_line(error)
        raise ValueError(f"can't join the Ray cluster at {address!r}: {cause}") from error
