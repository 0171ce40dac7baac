"""Settings that must be in place before any test imports the library, and the skips."""

import importlib.util
import os

import pytest
import torch

# Triton reads this when a kernel is defined.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    for package in (name for mark in item.iter_markers("needs") for name in mark.args):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
