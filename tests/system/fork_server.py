"""A process that has run a command once, and forks a copy of itself for each later command.

A new interpreter spends longer on its imports than a test's sweep does on training. The server
answers each line of JSON on its stdin with one on its stdout:

| Request | Answer |
|---|---|
| `["start", script, words, folder, environment, log]` | the id of a process that runs the script |
| `["poll", id]` | its exit status, or null while it runs |
"""

import atexit
import contextlib
import functools
import gc
import json
import os
import shutil
import sys
import threading
import traceback
from pathlib import Path

import sitecustomize
from tqdm import tqdm

from suites import cli
from suites.reporting import figures
from suites.tracking import stores
from suites.train import costs


def made_once(create):
    """Return what copies an empty MLflow store, since building one takes seconds."""
    template = Path("empty.db").absolute()

    @functools.wraps(create)
    def copy(store):
        if not template.exists():
            create(template)
        shutil.copy(template, store)

    return copy


def warm_up(words):
    # The children would lose tqdm's thread, and share its lock with one that may be killed.
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())
    figures.write = lambda *_: figures.Figures({}, [])  # they have their own tests
    costs.median_ms = lambda *_: 1.0
    stores._create = made_once(stores._create)
    with contextlib.redirect_stdout(sys.stderr):
        assert cli.main(words) == 0
    gc.freeze()  # or each child's collector would copy all of this memory


def become(script, words, folder, environment, log):
    """Run the script as a new process would, in a session of its own."""
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sitecustomize.NOTES = environment["THETASX_TEST_OUTSIDE"]
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), output, output]):
        os.dup2(file, number)
    sys.argv[1:] = words
    status = 0
    try:
        exec(script, {"__name__": "__main__"})
    except SystemExit as stop:
        status = stop.code
    except BaseException:
        status = 1
        traceback.print_exc()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    # A library's destructor would wait for ever for a thread that the fork left behind.
    os._exit(status)


def serve():
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        if request == "start":
            answer = os.fork() or become(*arguments)
        else:
            ended, status = os.waitpid(*arguments, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    warm_up(sys.argv[1:])
    serve()
