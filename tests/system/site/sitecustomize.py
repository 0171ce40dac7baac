"""Loaded by every Python process that a system test starts: it keeps them on loopback.

An attempt on any other host is stopped before it is made, and noted in the file that
THETASX_TEST_OUTSIDE names, which fails the test. The packages that THETASX_TEST_HIDDEN lists
can't be imported or found, as if they were not installed.
"""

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
