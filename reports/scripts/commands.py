"""Time the commands that a newcomer runs first, each once, on idle cores."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import NamedTuple

from reports.scripts import sections
from suites.benchmark import commands, markdown
from suites.runtime import machine


class Command(NamedTuple):
    """The words after `thetasx`, the target in seconds, and the exit status."""

    words: str
    target: int
    status: int = 0


COMMANDS = {
    "The default run": Command("run --models all", 180),
    "A verdict on a layer": Command("assess pyg:TAGConv", 300),
    "The example study": Command("run --config examples/study.toml", 600),
    "A layer's skills": Command("run --suite skills --models gcn", 60),
    "A mistyped model": Command("run --models gnc", 1, status=2),
}


def main() -> None:
    parser = sections.parser(__doc__, "scale.md")
    parser.add_argument("--keep", type=Path, help="an empty folder for the commands' results")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, command) in enumerate(COMMANDS.items()):
            out = Path(options.keep or scratch, str(number)).resolve()
            words = [*command.words.split(), "--out", str(out)]
            seconds = commands.seconds(words, sections.ROOT, command.status)
            verdict = "met" if seconds < command.target else "MISSED"
            figures = [f"{seconds:.1f}", command.target, verdict]
            rows.append([name, f"`thetasx {command.words}`", *figures])
    text = f"""## Whole commands

`python -m reports.scripts.commands` writes this section. Each time is that of one run by the clock,
from the start of Python to the report and MLflow, with the kernels already compiled. Nothing bounds
the cost of your own layer: one with a slow step takes longer.

{markdown.table(["", "Command", "Seconds", "Target", ""], rows, text_columns=2)}

Machine: {markdown.machine_line(machine.environment("cpu"))}
"""
    sections.write(options.out, text)


if __name__ == "__main__":
    main()
