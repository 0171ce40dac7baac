"""Starting the commands as real processes, and judging what they leave."""

import collections
import contextlib
import functools
import itertools
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import matplotlib
import psutil
import pytest

from suites.store.results import Results
from tests.suites.sweeping import result

ROOT = Path(__file__).parents[2]
SITE = Path(__file__).with_name("site")
# Generous, for a busy machine: no test waits this long when it passes.
PATIENCE = 600
# Ten trials of under a second.
SWEEP = (
    "--datasets digits_500 --models gcn,gat --seeds 5 --splits 1 --epochs 30 --set width=8 "
    "--threads 1 --device cpu --stack 1"
)
# The command itself, but with checkpoints often enough for short trials to have some.
LAUNCH = """
import signal, sys
from suites import cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
if sys.argv[1] == "run":
    from suites.train import checkpoints
    checkpoints.SECONDS = 0.05
{prelude}
sys.exit(cli.main())
"""
# A forked command copies an empty MLflow store. With this prelude it builds one, as a user's does.
BUILD_THE_STORE = """
from suites.tracking import stores
stores._create = stores._create.__wrapped__
"""
WITHOUT_FIGURES = """
from suites.reporting import figures
figures.write = lambda *_: figures.Figures({}, [])
"""
# This prelude makes each checkpoint take time, so that a test can stop a trial in its middle.
SLOW = """
import time
def serialised(state, real=checkpoints.serialised):
    time.sleep(0.05)
    return real(state)
checkpoints.SECONDS, checkpoints.serialised = 0.01, serialised
"""


class Watched:
    """What a test asks of a process. It needs a `log`, and Popen's `pid`, `poll` and `wait`."""

    @property
    def said(self):
        return self.log.read_text()

    def until(self, condition):
        """Wait for something that the process should bring about while it runs."""
        deadline = time.monotonic() + PATIENCE
        while not (outcome := condition()):
            assert self.poll() is None, f"it ended too soon:\n{self.said}"
            assert time.monotonic() < deadline, f"it took too long:\n{self.said}"
            time.sleep(0.02)
        return outcome

    def ends(self, status=0):
        assert self.wait(PATIENCE) == status, self.said
        assert "Traceback" not in self.said, self.said
        return self.said

    def kill_all(self):
        if self.poll() is None:
            kill(family(self.pid))
            self.wait()


class Process(Watched, subprocess.Popen):
    def __init__(self, words, log, **options):
        self.log = log
        with log.open("w") as file:
            super().__init__(
                list(map(str, words)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **options,
            )


class Forked(Watched):
    """A child of the fork server, which alone can wait for it."""

    def __init__(self, server, pid, log):
        self._server, self.pid, self.log, self._status = server, pid, log, None

    def poll(self):
        if self._status is None:
            self._status = self._server.ask("poll", self.pid)
        return self._status

    def wait(self, timeout=PATIENCE):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            assert time.monotonic() < deadline, f"it took too long:\n{self.said}"
            time.sleep(0.05)
        return self._status

    def kill(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


def family(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Shell:
    """Processes with a home, a cache and a working folder of their own. None outlives it."""

    def __init__(self, folder, fork_server=None):
        self.folder, self.started, self._numbers = folder, [], itertools.count()
        self._fork_server = fork_server
        self.outside = folder / "outside.txt"
        foreign = ("MLFLOW_", "RAY_", "PYTHON", "TRITON_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(foreign)} | {
            "HOME": str(folder),
            "MPLCONFIGDIR": matplotlib.get_cachedir(),
            "THETASX_CACHE": str(folder / "cache"),
            "THETASX_TEST_OUTSIDE": str(self.outside),
            "PYTHONPATH": os.pathsep.join(map(str, [SITE, ROOT])),
            "PYTHONUNBUFFERED": "1",
            "OMP_NUM_THREADS": "1",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill_all()
        assert not self.outside.exists(), self.outside.read_text()

    def start(self, *words, **env):
        log = self.folder / f"{next(self._numbers)}.log"
        self.started.append(Process(words, log, cwd=self.folder, env=self.env | env))
        return self.started[-1]

    def thetasx(self, line, *words, prelude="", within=()):
        launch = [sys.executable, "-P", "-c", LAUNCH.format(prelude=prelude)]
        return self.start(*within, *launch, *line.split(), *words)

    def forked(self, line, *words, prelude=""):
        """Start a command as `thetasx` does, but from a fork, and without figures or timings."""
        log = self.folder / f"{next(self._numbers)}.log"
        log.touch()
        script, words = LAUNCH.format(prelude=prelude), [*line.split(), *words]
        server = self._fork_server()
        pid = server.ask("start", script, words, str(self.folder), self.env, str(log))
        self.started.append(Forked(server, pid, log))
        return self.started[-1]


class ForkServer:
    """The process of `fork_server.py`, which warms up in the folder of this shell."""

    def __init__(self, shell):
        self._log = shell.folder / "server.log"
        self.empty_store = shell.folder / "empty.db"  # it exists once the server has answered
        script = Path(__file__).with_name("fork_server.py")
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, "run", *SWEEP.split(), "--seeds=1", "--out=out"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=shell.folder,
                env=shell.env | {"CUDA_VISIBLE_DEVICES": ""},  # CUDA doesn't survive a fork
                start_new_session=True,
            )

    def ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, self._log.read_text()
        return json.loads(answer)

    def close(self):
        self._process.communicate(timeout=PATIENCE)


@functools.cache
def can_mount():
    """Say whether a process can have a file system of its own."""
    words = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", SITE]
    try:
        return subprocess.run(words, capture_output=True).returncode == 0
    except OSError:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def files(results, part):
    return set(results.folder.glob(f"{part}/[!.]*"))


def mlflow_runs(store):
    """Return the trial id (None for a summary), status and test losses of each living run."""
    query = """
        SELECT (SELECT value FROM tags t WHERE t.run_uuid = r.run_uuid AND key = 'trial_id'),
            status, run_uuid, lifecycle_stage
        FROM runs r
    """
    scores = "SELECT value FROM metrics WHERE key = 'test_loss' AND run_uuid = ?"
    with contextlib.closing(sqlite3.connect(store, timeout=60)) as database:
        return [
            (trial, status, [value for (value,) in database.execute(scores, [run])])
            for trial, status, run, stage in database.execute(query).fetchall()
            if stage == "active" or status == "RUNNING"
        ]


def assert_logged_once(records, store):
    runs = mlflow_runs(store)
    assert "RUNNING" not in [status for _, status, _ in runs]
    logged = collections.defaultdict(list)
    for trial, _, scores in runs:
        if trial:
            logged[trial].append(scores)
    assert logged == {
        record.trial_id: [[record.metrics["test_loss"]] if record.status == "ok" else []]
        for record in records
    }


def assert_whole(results: Results, reference: Results, store=None):
    """Assert that the folder is as if nothing had happened to it."""
    records = results.asked()
    assert list(map(result, records)) == list(map(result, reference.asked()))
    assert results.trial_ids() == reference.trial_ids()
    assert len((results.folder / "results.csv").read_text().splitlines()) == 1 + len(records)
    assert not files(results, "checkpoints")
    assert not list(results.folder.rglob(".partial-*"))
    assert_logged_once(records, store or results.folder / "mlflow.db")


def assert_near(results: Results, reference: Results):
    """Assert that stacks gave the same trials. Only the curves' start is free of grown rounding."""
    records = results.asked()
    for record, alone in zip(records, reference.asked(), strict=True):
        assert (record.trial_id, record.status) == (alone.trial_id, "ok")
        assert record.curves["train_loss"][:30] == pytest.approx(
            alone.curves["train_loss"][:30], 1e-3
        )
    assert {record.stack for record in records} != {1}
    assert not files(results, "checkpoints")
    assert_logged_once(records, results.folder / "mlflow.db")
