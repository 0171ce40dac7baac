"""Whatever stops a run, the same command finishes it as if it had never stopped."""

import os
import random
import re
import shutil
import signal
import time
import zipfile

import pytest

from suites import cli
from suites.store.results import Results
from tests.system.processes import (
    BUILD_THE_STORE,
    SLOW,
    SWEEP,
    assert_near,
    assert_whole,
    can_mount,
    files,
    mlflow_runs,
)

pytestmark = pytest.mark.system
RUN = f"run {SWEEP} --out out"
DIE_BEFORE_THE_RUN_IS_CLOSED = """
import mlflow, os
mlflow.MlflowClient.set_terminated = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
"""
SAY_WHERE_A_STACK_BEGINS = """
from suites.train.stacked.trainer import StackedTrainer
def train_until(self, *arguments, real=StackedTrainer.train_until):
    print(f"begins at {self.state.epoch}")
    real(self, *arguments)
StackedTrainer.train_until = train_until
"""


def test_ctrl_c(shell, results, reference):
    run = shell.forked(RUN, prelude=SLOW)
    run.until(lambda: len(files(results, "records")) >= 2 and files(results, "checkpoints"))
    os.killpg(run.pid, signal.SIGINT)
    assert "the same command resumes" in run.ends(cli.INTERRUPTED)
    finished = results.asked()
    assert {record.status for record in finished} == {"ok"}

    assert f"{len(finished)} of 10 trials are already in out" in shell.forked(RUN).ends()
    assert results.asked()[: len(finished)] == finished
    assert_whole(results, reference)


def test_kill_9_again_and_again(shell, results, reference):
    moments = random.Random(7)
    store = results.folder / "mlflow.db"

    def kill_after(part, seconds, prelude=SLOW):
        before = set(results.folder.glob(part))
        run = shell.forked(RUN, prelude=prelude)
        run.until(lambda: set(results.folder.glob(part)) - before)
        time.sleep(moments.uniform(0, seconds))
        run.kill()
        run.ends(-signal.SIGKILL)

    for _ in range(2):
        kill_after("*mlflow.db-journal", 0.2, BUILD_THE_STORE)
        assert not store.exists(), "the kill was meant for the store's first creation"

    shell.forked(RUN, prelude=DIE_BEFORE_THE_RUN_IS_CLOSED).ends(-signal.SIGKILL)
    assert [status for _, status, _ in mlflow_runs(store)] == ["RUNNING"]

    for part in ("checkpoints/[!.]*", "records/[!.]*", "weights/*", "checkpoints/[!.]*"):
        kill_after(part, 0.15)
    finished = results.asked()
    assert 0 < len(finished) < 10

    shell.forked(RUN).ends()
    assert results.asked()[: len(finished)] == finished
    assert_whole(results, reference)


def test_a_full_disk(shell, reference):
    if not can_mount():
        pytest.skip("needs unshare and user namespaces")
    # The small disk fills after the first trial. The script then copies it to one with room.
    script = """
        mkdir disk && mount -t tmpfs -o size=16m tmpfs disk || exit 99
        (until ls disk/out/records/*.json; do sleep 0.1; done; exec cat /dev/zero >disk/filler) \
            >/dev/null 2>&1 &
        "$@"; status=$?
        kill $! 2>/dev/null; rm -f disk/filler
        cp -a disk rescued && exit $status
    """
    within = ["unshare", "-rm", "sh", "-c", script, "sh"]
    line = f"run {SWEEP} --out disk/out"
    run = shell.thetasx(line, prelude=SLOW, within=within)
    assert "No space left on device: 'disk/out/" in run.ends(cli.BAD_INPUT)

    (shell.folder / "rescued").replace(shell.folder / "disk")
    results = Results(shell.folder / "disk" / "out")
    finished = results.asked()
    assert 0 < len(finished) < 10
    shell.forked(line).ends()
    assert results.asked()[: len(finished)] == finished
    assert_whole(results, reference)


def flip(path):
    content = bytearray(path.read_bytes())
    place = len(content) // 2
    if path.suffix == ".pt":  # its middle may be padding, which nothing reads
        with zipfile.ZipFile(path) as archive:
            place = content.index(max(map(archive.read, archive.namelist()), key=len))
    content[place] ^= 0xFF
    path.write_bytes(content)


def test_damaged_records_and_a_damaged_checkpoint(shell, results, reference):
    shutil.copytree(reference.folder, results.folder)
    first, second, *_, last = reference.manifest().trials
    results.record_path(last).unlink()
    run = shell.forked(RUN, prelude=SLOW)
    run.until(results.checkpoint_path(last).exists)
    run.kill()
    run.ends(-signal.SIGKILL)

    flip(results.checkpoint_path(last))
    flip(results.record_path(first))
    results.record_path(second).write_bytes(b"")
    # Its start stays, since without that it would be taken for a file of the user's.
    os.truncate(results.folder / "manifest.json", 100)
    output = shell.forked(RUN).ends()
    for name in (f"{first}.json", f"{second}.json", f"{last}.pt"):
        assert f"{name} was damaged" in output
    assert_whole(results, reference)


# A data set that is prepared once and cached, as 20 Newsgroups is, but needs no download.
CACHED_DATA = """
import dataclasses
from suites.data import digits, files
def cached(name, folder, load=digits.samples):
    data = load(name, folder)
    make = lambda: print("preparing") or {"x": data.features}
    return dataclasses.replace(data, features=files.prepared(name, make)["x"])
digits.samples = cached
"""


def test_a_damaged_cache_file(shell, results, reference):
    shutil.copytree(reference.folder, results.folder)
    line = f"{RUN} --no-tracking"
    assert "preparing" in shell.forked(line, prelude=CACHED_DATA).ends()
    (path,) = shell.folder.glob("cache/prepared/*.npz")
    flip(path)
    output = shell.forked(line, prelude=CACHED_DATA).ends()
    assert "preparing" in output
    assert "10 of 10 trials are already" in output


def test_a_killed_stack_resumes(shell, results, reference):
    run = shell.forked(f"{RUN} --stack 5", prelude=SLOW)
    run.until(lambda: len(files(results, "checkpoints")) == 5)
    run.kill()
    run.ends(-signal.SIGKILL)
    output = shell.forked(f"{RUN} --stack 5", prelude=SAY_WHERE_A_STACK_BEGINS).ends()
    assert int(re.search(r"begins at (\d+)", output)[1]) > 0
    assert_near(results, reference)
    shell.forked(f"run {SWEEP} --stack 5 --out unbroken --no-tracking").ends()
    assert_whole(results, Results(shell.folder / "unbroken"))
