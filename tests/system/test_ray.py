"""Sweeps on real Ray clusters, all on loopback."""

import json
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

import pytest

from suites import cli
from suites.execute import cluster
from suites.store.results import Results
from tests.suites.sweeping import layer
from tests.system.processes import (
    SWEEP,
    alive,
    assert_near,
    assert_whole,
    can_mount,
    family,
    files,
    kill,
)

pytestmark = pytest.mark.system
EPOCHS = 200
WATCHED = """
import os, time, torch
from unified import Layer
from pace import SECONDS

def note(name, text):
    with open(os.path.join(os.environ["HOME"], name), "a") as file:
        file.write(f"{text}\\n")

class Watched(Layer):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, slices=1)

    def allocation(self, x, graph):
        return graph.dense()[None] / 2

    def forward(self, x, graph):
        if self.training:
            note("steps", os.getpid())
            time.sleep(SECONDS)
        return super().forward(x, graph)
"""
# Ray must be kept on loopback before it is imported.
IMPORT_WORKERS = """
import os
from suites.execute import cluster
os.environ.update(cluster.LOOPBACK)
from suites.execute import workers
"""
# The layer can't ask Ray itself, since it runs in a child of the task's process.
NOTE_RESERVED = (
    IMPORT_WORKERS
    + """
import functools, ray

@functools.cache
def noting(task):
    def noted(*arguments):
        reserved = sorted(ray.get_runtime_context().get_assigned_resources().items())
        with open(os.path.join(os.environ["HOME"], "reserved"), "a") as file:
            print(reserved, file=file)
        return task(*arguments)

    return noted

remote = workers._remote
workers._remote = lambda task, *resources: remote(noting(task), *resources)
"""
)
# This makes each checkpoint take time in the workers, so that a test can stop them midway.
SLOW_WORKERS = (
    IMPORT_WORKERS
    + """
import functools, time
checkpoints.SECONDS = 0.01

@functools.cache
def slowed(task):
    def slow(*arguments):
        from unittest import mock
        from suites.train import checkpoints

        def serialised(state, real=checkpoints.serialised):
            time.sleep(0.05)
            return real(state)

        with mock.patch.object(checkpoints, "serialised", serialised):
            return task(*arguments)

    return slow

remote = workers._remote
workers._remote = lambda task, *resources: remote(slowed(task), *resources)
"""
)
# Each attempt costs the start of a worker.
TWO_ATTEMPTS = IMPORT_WORKERS + "workers.ATTEMPTS = 2"


@pytest.fixture(autouse=True)
def _own_ray(shell):
    # Not under tmp_path: the name of a socket must be short.
    folder = tempfile.mkdtemp(prefix="ray")
    shell.env |= {"RAY_TMPDIR": folder, "RAY_AUTH_MODE": "token"}
    shell.env["RAY_AUTH_TOKEN"] = secrets.token_hex()
    yield
    for process in shell.started:
        process.kill_all()
    shutil.rmtree(folder, ignore_errors=True)


def own_run(folder):
    """Return the flags that train a user's layer on a user's ring of 30 vertices."""
    folder.mkdir()
    (folder / "mine.py").write_text(WATCHED)
    (folder / "pace.py").write_text("SECONDS = 0.02")
    (folder / "edges.csv").write_text(
        "source,target\n" + "".join(f"{i},{(i + 1) % 30}\n" for i in range(30))
    )
    (folder / "nodes.csv").write_text(
        "id,x,kind\n" + "".join(f"{i},{i / 7},{'ab'[i > 14]}\n" for i in range(30))
    )
    return (
        f"run --edges {folder.name}/edges.csv --nodes {folder.name}/nodes.csv --label kind "
        f"--models {folder.name}/mine.py:Watched,pyg:GraphConv --seeds 2 --epochs {EPOCHS} "
        "--set depth=1 --threads 1 --device cpu"
    )


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def test_two_nodes_of_which_one_is_killed(shell):
    line = own_run(shell.folder / "driver")
    steps, reserved = shell.folder / "steps", shell.folder / "reserved"
    shell.forked(f"{line} --no-tracking --out driver/serial").ends()
    needed = len(lines(steps))
    steps.unlink()

    # The nodes see an empty folder in place of the driver's, where the system allows it.
    hidden = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o ro tmpfs driver && exec "$@"', "sh"]
    script = Path(__file__).with_name("nodes.py")
    nodes = shell.start(*(hidden if can_mount() else []), sys.executable, "-P", script)
    nodes.until((shell.folder / "cluster.json").exists)
    started = json.loads((shell.folder / "cluster.json").read_text())
    shell.env |= cluster.LOOPBACK
    line += f" --ray {started['address']}"

    def steps_on_second():
        pids = {str(process.pid) for process in family(started["second"])}
        return sum(pid in pids for pid in lines(steps))

    # The driver needs no GPU. The node's is only claimed, so how the trial ends is not asked.
    on_gpu = f"{line} --device cuda --models gcn --seeds 1 --no-tracking"
    shell.forked(f"{on_gpu} --epochs 1 --out driver/gpu", prelude=NOTE_RESERVED).wait()
    assert set(lines(reserved)) == {"[('CPU', 1.0), ('GPU', 1.0)]"}
    assert [r.spec.device for r in Results(shell.folder / "driver/gpu").asked()] == ["cuda"]
    reserved.unlink(), steps.unlink(missing_ok=True)

    run = shell.forked(f"{line} --out driver/ray", prelude=NOTE_RESERVED)
    run.until(lambda: time.sleep(0.2) or steps_on_second() > 2 * EPOCHS // 3)
    kill(family(started["second"]))
    assert "its worker was lost, so it runs again" in run.ends()
    results = Results(shell.folder / "driver/ray")
    assert_whole(results, Results(shell.folder / "driver/serial"))
    assert needed <= len(lines(steps)) < needed + EPOCHS // 2, "it went on from a checkpoint"
    assert all(record.shared_hardware for record in results.asked())
    assert set(lines(reserved)) == {"[('CPU', 1.0)]"}

    nodes.until((shell.folder / "lost").exists)  # Ray takes some seconds to give a node up
    output = shell.forked(f"{on_gpu} --out driver/gpu").ends(cli.BAD_INPUT)
    assert "needs 1 CPU(s) and a GPU" in output


def test_graphs_and_links_on_workers_give_the_serial_results(shell):
    line = "run --datasets compounds,friends --models gcn,gine --seeds 1 --epochs 3 --threads 1"
    shell.forked(f"{line} --device cpu --no-tracking --out serial").ends()
    shell.forked(f"{line} --device cpu --workers 1 --out ray").ends()
    assert_whole(Results(shell.folder / "ray"), Results(shell.folder / "serial"))


def assert_all_end(processes):
    # After kill -9, Ray's two agents spend 60 s trying to report it to the dead head.
    deadline = time.monotonic() + 120
    while (left := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.2)
    kill(left)
    assert not left


def test_workers_are_stopped_and_resumed_beside_a_users_own_baselines(shell, results, reference):
    (shell.folder / "baselines").mkdir()
    (shell.folder / "baselines" / "__init__.py").write_text("raise SystemExit('the wrong one')")
    line = f"run {SWEEP} --out out"
    stops = (2, signal.SIGINT, cli.INTERRUPTED), (1, signal.SIGKILL, -signal.SIGKILL)
    for workers, stop, status in stops:
        before = len(files(results, "records"))
        run = shell.forked(f"{line} --workers {workers}", prelude=SLOW_WORKERS)
        run.until(lambda: len(files(results, "records")) > before)  # noqa: B023
        processes = family(run.pid)
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)
        try:
            run.ends(status)
        finally:
            assert_all_end(processes)
    assert "trials are already in out" in shell.forked(line).ends()
    assert_whole(results, reference)


def test_a_trial_that_kills_its_worker_every_time_is_recorded(shell, results):
    line = own_run(shell.folder / "own") + " --seeds 1 --epochs 3 --no-tracking --out out"
    models = ",".join([layer("Segfaults"), layer("Raises"), layer("KillsItsParent"), "gcn"])
    output = shell.forked(line, "--workers", "1", "--models", models, prelude=TWO_ATTEMPTS).ends(1)
    assert "Trials: 3 failed, 1 ok." in output
    assert [record.reason.partition(", line")[0] for record in results.asked()] == [
        "its process crashed (Segmentation fault)",
        "RuntimeError: no luck (sweep_layers.py",
        "WorkerCrashedError: its worker was lost 2 times",
        "",
    ]

    shell.env["THETASX_WORKER"] = "0"  # this layer ends no process
    output = shell.forked(line, "--workers", "1", "--models", layer("Wrong")).ends(1)
    assert "Nothing was trained, because routes disagree" in output


def test_a_dead_address_is_refused(shell):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        output = shell.forked(f"run {SWEEP} --ray {address}").ends(cli.BAD_INPUT)
    assert f"can't join the Ray cluster at '{address}'" in output


def is_training(process):
    """Say whether Ray has named the process after a task of SLOW_WORKERS."""
    return alive(process) and " ".join(process.cmdline()).startswith("ray::slow")


def test_stacks_on_two_workers_of_which_one_is_killed(shell, results, reference):
    run = shell.forked(f"run {SWEEP} --out out --workers 2 --stack 5", prelude=SLOW_WORKERS)
    run.until(lambda: len(files(results, "checkpoints")) >= 5)
    training = [process for process in family(run.pid) if is_training(process)]
    kill(training[:1])
    assert "stack of 5: its worker was lost" in run.ends()
    assert_near(results, reference)
