import subprocess
import sys
from pathlib import Path

import pytest

import suites

WORKERS = """
import os
from suites.runtime import isolation

def works():
    with isolation.Worker() as worker:
        return worker.call("owner", os.getpid) != os.getpid()

isolation.PRELOADED.clear()
assert works()
if not os.fork():
    os._exit(0 if works() else 1)
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("length", [1, 120])
def test_a_worker_starts_in_a_forked_child_and_under_a_long_tmpdir(length, tmp_path, monkeypatch):
    if length > 1:
        (tmp_path / ("t" * length)).mkdir()
        monkeypatch.setenv("TMPDIR", str(tmp_path / ("t" * length)))
    subprocess.run(
        [sys.executable, "-c", WORKERS], check=True, cwd=Path(suites.__file__).parents[1]
    )
