"""Loaded by every Python process that a system test starts: it keeps them on loopback.

An attempt on any other host is stopped before it is made, and noted in the file that
THETASX_TEST_OUTSIDE names, which fails the test. The packages that THETASX_TEST_HIDDEN lists
can't be imported or found, as if they were not installed. With THETASX_TEST_PRETEND_GPU, a process
that imports torch has the GPU of `tests.gpu.pretend`.
"""

import importlib
import os
import socket
import sys
from importlib.machinery import PathFinder
from pathlib import Path

LOCAL = (None, "", "localhost", "127.0.0.1", "::1", "::ffff:127.0.0.1", socket.gethostname())


def audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in LOCAL:
        with Path(NOTES).open("a") as file:
            file.write(f"{sys.argv[0]}: {event} {host}\n")
        raise OSError(f"a test may not reach {host}")


if NOTES := os.environ.get("THETASX_TEST_OUTSIDE", ""):
    sys.addaudithook(audit)


class Without(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in HIDDEN else super().find_spec(name, *rest)


if HIDDEN := os.environ.get("THETASX_TEST_HIDDEN", "").split():
    sys.meta_path[:] = [Without if finder is PathFinder else finder for finder in sys.meta_path]


class WithPretendGpu:
    """An import hook, so that a process which never imports torch doesn't wait for it."""

    @staticmethod
    def find_spec(name, *rest):
        if name not in ("torch", "unified.kernels.backends"):
            return None
        spec = PathFinder.find_spec(name, *rest)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            if name == "torch":
                importlib.import_module("tests.gpu.pretend").install()
            else:  # Triton's kernels need a real GPU.
                module.FASTEST["cuda"] = "torch"

        spec.loader.exec_module = execute_and_patch
        return spec


if os.environ.get("THETASX_TEST_PRETEND_GPU"):
    sys.meta_path.insert(0, WithPretendGpu)
