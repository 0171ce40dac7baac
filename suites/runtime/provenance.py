"""Whose code a module is: ours, an installed library's, or the user's."""

from __future__ import annotations

import site
import sysconfig
from pathlib import Path

OURS = ("unified", "baselines", "suites")
INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# PyG writes a module for each layer's `propagate`, and names it so. Its file has a random ending.
GENERATED = ("_propagate", "_edge_updater")


def is_users(module: str, file: str) -> bool:
    """Say whether this module is neither ours, nor Python's, nor an installed library's."""
    is_library = module.partition(".")[0] in (*OURS, "torch", "torch_geometric")
    is_generated = module.endswith(GENERATED) and not Path(file).stem.endswith(GENERATED)
    return not (is_library or is_generated or file.startswith((*INSTALLED, "<frozen")))
