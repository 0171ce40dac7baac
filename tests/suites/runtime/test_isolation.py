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


STEPS = """
import resource

def step():
    return len([bytearray(4 << 20) for _ in range(20)])

step(), step()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
step()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before, flush=True)
"""


@pytest.mark.parametrize(("own_threshold", "reuses"), [(None, True), ("131072", False)])
def test_a_worker_reuses_freed_memory_unless_told_not_to(own_threshold, reuses, monkeypatch):
    if own_threshold:
        monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", own_threshold)
    script = f"""
from suites.runtime import isolation
isolation.PRELOADED.clear()
with isolation.Worker() as worker:
    worker.call("owner", exec, {STEPS!r}, {{}})
"""
    root = Path(suites.__file__).parents[1]
    page_faults = int(subprocess.check_output([sys.executable, "-c", script], cwd=root))
    assert (page_faults < 10) == reuses
