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
    "relate": "compare a layer with the built-in ones, and measure what it sees",
    "speed": "time layers and training steps beside every form of PyG",
    "show": "draw S for a model on a graph",
    "describe": "say what was read from a data set",
    "predict": "write a trained trial's predictions as a CSV",
    "report": "rebuild the report from the records",
    "sync": "log the records to MLflow",
    "dashboard": "open MLflow on the results",
}
BAD_INPUT, INTERRUPTED = 2, 130
# How a symbol is spelled on a terminal that lacks it.
_ASCII_SPELLINGS = str.maketrans(
    {"−": "-", "–": "-", "±": "+/-", "×": "x", "·": ".", "…": "...", "†": "+", "‡": "#"}
    | {"Θ": "Theta", "λ": "lambda", "σ": "sigma", "°": " degrees", "π": "pi", "²": "^2"}
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see --help)\n")


def command(name: str, argv: Sequence[str] | None = None) -> int:
    """Run one command. Bad input is one line on stderr and status 2."""
    _spell_out_missing_symbols()
    module = importlib.import_module(f"suites.{name}")
    parser = _Parser(prog=f"thetasx {name}", description=module.__doc__, allow_abbrev=False)
    module.arguments(parser)
    words = list(sys.argv[1:] if argv is None else argv)
    options = parser.parse_args(words, argparse.Namespace(words=words))
    # This puts large tensors on huge pages, for our layers and PyG's. torch reads it on import.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with _resending_lost_interrupts():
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
def _resending_lost_interrupts() -> Iterator[None]:
    """Send a Ctrl-C again if it lands in a finaliser, where Python would drop it."""
    previous_hook, timers = sys.unraisablehook, list[threading.Timer]()

    def resend(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            timers.append(threading.Timer(0.05, _thread.interrupt_main))
            timers[-1].start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = resend
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
        for timer in timers:
            timer.cancel()


def _spell_out_missing_symbols() -> None:
    """Let a terminal that lacks a symbol, such as Θ, get it spelled out and not raise."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="thetasx")


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_ASCII_SPELLINGS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("thetasx", _in_ascii)


def main(argv: Sequence[str] | None = None) -> int:
    _spell_out_missing_symbols()
    parser = _Parser(
        prog="thetasx",
        description="Compare graph neural layers as Θ·S·X.",
        epilog="\n".join(f"  {name:10} {summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=VERSION)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    words = list(sys.argv[1:] if argv is None else argv)
    return command(parser.parse_args(words[:1]).command, words[1:])


def add_experiment(add: Callable[..., object], default: str) -> None:
    """Add the flag `--experiment`."""
    help_text = f"the name of MLflow's experiment (default: {default})"
    add("--experiment", type=str.strip, default="", metavar="NAME", help=help_text)
