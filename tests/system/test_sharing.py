"""Two runs at once, and a tracking server that comes and goes."""

import shutil
import sys
import time
import urllib.request

import pytest

from suites import cli
from suites.store.results import Results
from tests.system.processes import (
    BUILD_THE_STORE,
    SLOW,
    SWEEP,
    WITHOUT_FIGURES,
    assert_logged_once,
    assert_whole,
    files,
    free_port,
    mlflow_runs,
)

pytestmark = pytest.mark.system
# Each process waits for the other just before it opens the store, and says what it trains.
TOGETHER = """
import os, pathlib, time
from suites.tracking import safe_tracker
from suites.train import trial
def together(*arguments, real=safe_tracker.SafeTracker):
    pathlib.Path(f"ready-{os.getpid()}").touch()
    while len(list(pathlib.Path().glob("ready-*"))) < 2:
        time.sleep(0.01)
    return real(*arguments)
def run_trial(spec, *rest, real=trial.run_trial):
    print(f"\\ntrains {spec.trial_id}")
    return real(spec, *rest)
safe_tracker.SafeTracker, trial.run_trial = together, run_trial
"""


def trained(output):
    return [line.split()[1] for line in output.splitlines() if line.startswith("trains ")]


def test_two_runs_on_one_folder_share_the_work(shell, results, reference):
    runs = [shell.forked(f"run {SWEEP} --out out", prelude=SLOW + TOGETHER) for _ in range(2)]
    first, second = (run.ends() for run in runs)
    assert "Trials: 10 ok." in first
    assert "Trials: 10 ok." in second
    assert trained(first)
    assert trained(second)
    assert sorted(trained(first) + trained(second)) == reference.trial_ids()
    assert_whole(results, reference)


def test_two_runs_on_one_new_store(shell):
    """They ask for one trial in common, which the store must hold once."""
    line = f"run {SWEEP} --seeds 1 --tracking-uri sqlite:///shared.db --models"
    asked = {"one": "gcn,gat", "two": "gcn,sgc"}
    runs = [
        shell.forked(line, asked[out], "--out", out, prelude=BUILD_THE_STORE + TOGETHER)
        for out in asked
    ]
    for run in runs:
        assert "can't be used" not in run.ends()
    records = {r.trial_id: r for out in asked for r in Results(shell.folder / out).asked()}
    assert len(records) == 3
    assert_logged_once(records.values(), shell.folder / "shared.db")


def serve(shell, port):
    def answers():
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(f"http://127.0.0.1:{port}/health", timeout=5).status == 200
        except OSError:
            return False

    server = shell.start(
        *(sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"),
        *("--workers=1", "--backend-store-uri=sqlite:///server.db"),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    server.until(answers)
    return server


def test_the_work_goes_on_while_the_server_is_down_and_sync_catches_up(
    shell, results, reference, fork_server
):
    port, store = free_port(), shell.folder / "server.db"
    line = f"run {SWEEP} --out out --tracking-uri http://127.0.0.1:{port}"
    shutil.copy(fork_server().empty_store, store)
    server = serve(shell, port)
    # A new interpreter, since MLflow reads how much to log when it is imported.
    run = shell.thetasx(line, "--models", "gcn", prelude=SLOW + WITHOUT_FIGURES)
    run.until(lambda: len(files(results, "records")) >= 2)
    server.kill_all()
    down = time.monotonic()
    run.until(lambda: "can't be used" in run.said)
    assert time.monotonic() - down < 45
    output = run.ends()
    assert output.count("can't be used") == 1
    assert "MLflow: python -m suites.sync --out out" in output
    assert 0 < len(mlflow_runs(store)) < 5

    # Now it is down from the start.
    assert "Trials: 10 ok." in shell.forked(line).ends()
    assert "can't use the MLflow store" in shell.forked("sync --out out").ends(cli.BAD_INPUT)

    serve(shell, port)
    shell.forked("sync --out out").ends()
    assert_whole(results, reference, store)
    assert "Logged 0 of 10 records" in shell.forked("sync --out out").ends()
    assert_whole(results, reference, store)
