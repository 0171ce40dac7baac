"""The `thetasx` command, and what all commands share.

A command is a module with `arguments(parser)` and `execute(options)`, which returns the exit
status. It imports torch inside `execute`, so that `--help` answers at once.
"""

from __future__ import annotations

import _thread
import argparse
import codecs
import contextlib
import importlib
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from suites import VERSION

COMMANDS = {
    "assess": "say whether a layer is correct, new, able and better, on one page",
    "run": "check equivalence, train, time, log and report",
    "verify": "print the equivalence matrix",
    "relate": "hold a layer against the atlas, and measure what it sees",
    "speed": "time layers and training steps beside every form of PyG",
    "show": "draw S for a model on a graph",
    "describe": "say what was read from a data set",
    "predict": "write a trained trial's predictions as a CSV",
    "report": "rebuild the report from the records",
    "sync": "log the records to MLflow",
    "dashboard": "open MLflow on the results",
}
BAD_INPUT, INTERRUPTED = 2, 130
PLAIN = str.maketrans(
    {"−": "-", "–": "-", "±": "+/-", "×": "x", "·": ".", "…": "...", "†": "+", "‡": "#"}
    | {"Θ": "Theta", "λ": "lambda", "σ": "sigma", "°": " degrees", "π": "pi", "²": "^2"}
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see --help)\n")


def command(name: str, argv: Sequence[str] | None = None) -> int:
    """Run one command. Bad input is one line on stderr and status 2."""
    _lenient_output()
    module = importlib.import_module(f"suites.{name}")
    parser = _Parser(prog=f"thetasx {name}", description=module.__doc__, allow_abbrev=False)
    module.arguments(parser)
    words = list(sys.argv[1:] if argv is None else argv)
    options = parser.parse_args(words, argparse.Namespace(words=words))
    # Large tensors on huge pages, for our layers and PyG's alike. torch reads this when imported.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with _no_interrupt_lost():
            return int(module.execute(options))
    except (ValueError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return BAD_INPUT
    except ModuleNotFoundError as error:
        print(f"{parser.prog}: this needs {error.name}, which is not installed", file=sys.stderr)
        return BAD_INPUT
    except SystemExit as stop:
        if stop.code:
            raise
        from suites.runtime.faults import reason

        print(f"{parser.prog}: a layer ended the program: {reason(stop)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(f"\n{parser.prog}: interrupted", file=sys.stderr)
        return INTERRUPTED


@contextlib.contextmanager
def _no_interrupt_lost() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finaliser, so that one is sent again just after."""
    usual, timers = sys.unraisablehook, list[threading.Timer]()

    def again(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            timers.append(threading.Timer(0.05, _thread.interrupt_main))
            timers[-1].start()
        else:
            usual(lost)

    sys.unraisablehook = again
    try:
        yield
    finally:
        sys.unraisablehook = usual
        for timer in timers:
            timer.cancel()


def _lenient_output() -> None:
    """A terminal that lacks a letter, such as Θ, still gets the rest."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="thetasx")


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(PLAIN)
    return text.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("thetasx", _spelled_out)


def main(argv: Sequence[str] | None = None) -> int:
    _lenient_output()
    parser = _Parser(
        prog="thetasx",
        description="Compare graph neural layers as Θ·S·X.",
        epilog="\n".join(f"  {name:10} {job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=VERSION)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    words = list(sys.argv[1:] if argv is None else argv)
    return command(parser.parse_args(words[:1]).command, words[1:])


def add_experiment(add: Callable[..., object], default: str) -> None:
    words = f"the name of MLflow's experiment (default: {default})"
    add("--experiment", type=str.strip, default="", metavar="NAME", help=words)
