"""Start MLflow on a folder's results, and print links to the report, the charts and the runs."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from suites import cli, sync
from suites.config import fields
from suites.tracking import app, stores

# MLflow has no log-in, so it listens to this machine only.
HOST, USUAL_PORT = "127.0.0.1", 5000
START_SECONDS, STOP_SECONDS = 180, 10
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    sync.arguments(parser)
    parser.add_argument(
        "--port", type=fields.count, metavar="N", help=f"default: {USUAL_PORT}, or any that is free"
    )


def execute(options: argparse.Namespace) -> int:
    port = _free_port(options.port)
    uri, logged = sync.synced(options)
    runs = {"MLflow's list of the runs, for a wide window": logged.runs}
    if uri.startswith(("http://", "https://")):  # it has a server of its own
        _print_links(stores.shareable(uri).rstrip("/"), logged.attached | runs)
        return 0
    from suites.tracking import summary, views

    paths = {"all pages": "", **logged.pages}
    served = {title: f"/{app.NAME}/{path}" for title, path in paths.items()}
    files = views.site(logged.files, logged.pages, logged.runs)
    with summary.unpacked(files) as pages, _server(uri, port, pages) as server:
        links = served if _pages_are_installed() else logged.attached
        _print_links(f"http://{HOST}:{port}", links | runs)
        print("\nCtrl-C stops MLflow.", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            raise OSError(f"MLflow stopped by itself, with status {server.wait()}")
    return 0


def _print_links(address: str, links: dict[str, str]) -> None:
    from suites.reporting.formats import printable

    print()
    for title, path in links.items():
        print(f"{printable(title)}\n  {address}{path}")


def _free_port(asked: int | None) -> int:
    """Return the port that was asked for, or else the usual one, or else any that is free."""
    if asked and asked > 65535:
        raise ValueError(f"--port must be at most 65535, got {asked}")
    cause = ""
    for port in [asked] if asked else [USUAL_PORT, 0]:
        try:
            with socket.create_server((HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except OSError as error:
            cause = os.strerror(error.errno or 0)
    raise ValueError(f"can't listen on port {asked or USUAL_PORT} ({cause}): try another --port")


def _pages_are_installed() -> bool:
    """Say whether MLflow can find our server in the package's metadata. A bare clone has none."""
    return app.NAME in metadata.entry_points(group="mlflow.app").names


def _command_and_environment(uri: str, port: int, pages: str) -> tuple[list[str], dict[str, str]]:
    """Say how to start the server. The URI may hold a password, so it is not an argument."""
    flags = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    if _pages_are_installed():
        flags += ["--app-name", app.NAME]
    environment = {**os.environ, **QUIET, "MLFLOW_BACKEND_STORE_URI": uri, app.FOLDER: pages}
    return [sys.executable, "-m", "mlflow", "server", *flags], environment


@contextlib.contextmanager
def _server(uri: str, port: int, pages: str) -> Iterator[subprocess.Popen[bytes]]:
    """Start the server, and wait until it answers.

    It and its worker end with the block, also on `kill` or a hang-up.
    """
    command, environment = _command_and_environment(uri, port, pages)
    with contextlib.ExitStack() as stack:
        for name in {"SIGINT", "SIGTERM", "SIGHUP"} & set(dir(signal)):
            number = getattr(signal, name)
            previous = signal.signal(number, signal.default_int_handler)
            stack.callback(signal.signal, number, previous)
        # MLflow leaves folders wherever it is started.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="thetasx-"))
        log = Path(scratch, "log")
        output = stack.enter_context(log.open("wb"))
        server = subprocess.Popen(
            command, cwd=scratch, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
        stack.callback(_stop, server)
        print("Starting MLflow…", file=sys.stderr)
        deadline = time.monotonic() + START_SECONDS
        while not _is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                last = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise OSError(f"MLflow did not start: {stores.shareable(last) or 'it is silent'}")
            time.sleep(0.2)
        yield server


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop(server: subprocess.Popen[bytes]) -> None:
    import psutil

    if server.poll() is not None:
        return
    parent = psutil.Process(server.pid)
    running = [*parent.children(recursive=True), parent]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in running:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)
        _, running = psutil.wait_procs(running, STOP_SECONDS)
    server.wait()


if __name__ == "__main__":
    sys.exit(cli.command("dashboard"))
