"""Keeping full float32 precision, where torch's settings would round it to TF32 or to half."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def autocasting(device_type: str) -> bool:
    return device_type != "meta" and torch.is_autocast_enabled(device_type)


def without_autocast(device_type: str) -> contextlib.AbstractContextManager[Any]:
    if autocasting(device_type):
        return torch.autocast(device_type, enabled=False)
    return contextlib.nullcontext()


@contextlib.contextmanager
def direct_convolutions() -> Iterator[None]:
    """Make each convolution on a GPU a plain sum of products, within the block.

    cuDNN may choose Winograd's algorithm or an FFT, which round far more in float32 than such a
    sum does. torch has no switch for those alone, so cuDNN is turned off.
    """
    cudnn: Any = torch.backends.cudnn
    was_enabled, cudnn.enabled = cudnn.enabled, False
    try:
        yield
    finally:
        cudnn.enabled = was_enabled


@contextlib.contextmanager
def true_float32() -> Iterator[None]:
    """Keep products from rounding their factors in the block, and then restore the settings.

    torch has an older and a newer set of switches, and refuses to read the older while the two
    disagree. So both are set, and the older is read only once the newer is cleared.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    # Parents first: a switch that is "none" follows its parent.
    switches = [backends, cudnn, backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    switches += [mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    saved_precisions = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "none"
    saved_matmul = torch.get_float32_matmul_precision()
    try:
        saved_allow_tf32 = cudnn.allow_tf32
    except RuntimeError:  # it disagrees with the cleared switches
        saved_allow_tf32 = True
    try:
        torch.set_float32_matmul_precision("highest")
        cudnn.allow_tf32, backends.fp32_precision = False, "ieee"
        with without_autocast("cpu"), without_autocast("cuda"):
            yield
    finally:
        torch.set_float32_matmul_precision(saved_matmul)
        cudnn.allow_tf32 = saved_allow_tf32
        for switch, value in zip(switches, saved_precisions, strict=True):
            switch.fp32_precision = "none"
            if switch.fp32_precision != value:
                switch.fp32_precision = value
