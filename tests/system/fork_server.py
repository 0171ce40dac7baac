"""A process that has run a command once, and forks a copy of itself for each later command.

A new interpreter spends longer on its imports than a test's sweep does on training. The server
answers each line of JSON on its stdin with one on its stdout:

| Request | Answer |
|---|---|
| `["start", script, words, folder, environment, log]` | the id of a process that runs the script |
| `["poll", id]` | its exit status, or null while it runs |
"""

import contextlib
import gc
import json
import os
import sys
import threading

import sitecustomize
from tqdm import tqdm

from suites import cli
from suites.reporting import figures


def warm_up(words):
    # The children would lose tqdm's thread, and share its lock with one that may be killed.
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())
    figures.write = lambda *_: figures.Figures({}, [])  # they have their own tests
    with contextlib.redirect_stdout(sys.stderr):
        assert cli.main(words) == 0
    gc.freeze()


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
    exec(script, {"__name__": "__main__"})
    sys.exit()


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
