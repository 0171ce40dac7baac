"""Write the ledger: every published figure that thetasx knows, beside ours.

`--add FOLDER --minutes N` first takes the scores of that folder's last command into ledger.csv.
"""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from reports.scripts import sections
from suites.benchmark import markdown
from suites.config import defaults
from suites.core.metrics import METRICS
from suites.data import catalogue
from suites.reporting.cells import signed
from suites.reporting.report import Report
from suites.store import experiment_files
from suites.store.results import Results

RESULTS = sections.FOLDER / "measured/ledger.csv"
KEY = ["dataset", "task", "model", "recipe"]
# These flags say where files lie, and change no score.
PLACES = ("--out", "--data-dir")

INTRODUCTION = """\
# The ledger

Here is every published figure that thetasx knows, beside what thetasx gets. [Behind the
ledger](recipes.md) has our targets, what is known about each gap, and how our own recipes were
chosen. `python -m reports.scripts.ledger` writes this page from the data sets' entries and from
[our scores](measured/ledger.csv).

Ours is the mean ± sd on the test rows, over the seeds and splits that are named. The gap is ours
less theirs, and an error such as MAE is better when it is lower. Scores other than errors are in
percent. Each [command](#the-commands) makes its rows, and nothing in it was chosen on test rows.
"""


class Figure(NamedTuple):
    """A published score, and the row and recipe of ours that correspond to it."""

    dataset: str
    task: str
    model: str
    recipe: str
    score: float
    source: str


def figures() -> Iterator[Figure]:
    for name, source in catalogue.DATASETS.items():
        for task, suite in (("", source.protocol), ("link", defaults.LINKS)):
            if suite is None:
                continue
            for model, row in suite.models.items():
                for paper, scores in row.published.items():
                    if name in scores:
                        yield Figure(name, task, model, "paper", scores[name], paper)
            for layer, tuned in suite.tuned.get(name, {}).items():
                if tuned.figure:
                    yield Figure(name, task, layer, "tuned", tuned.figure, tuned.source)


def measured(folder: Path, minutes: int, commit: str) -> Iterator[dict[str, Any]]:
    """Yield a line of ledger.csv for each row of a folder that lost no trial."""
    report = Report(Results(folder))
    if report.warning:
        raise SystemExit(f"{folder}: {report.warning}")
    (experiment,) = experiment_files.from_toml(report.manifest.config, folder / "experiment.toml")
    for comparison in report.on_data:
        if comparison.part != "test" or comparison.condition:
            continue
        controls = [row for row in comparison.rows if row.control and comparison.published(row)]
        for row in (*comparison.ranked, *controls):
            if row.estimate and not row.lost:
                yield {
                    "dataset": experiment.like or comparison.dataset,
                    "task": "link" if experiment.task == "link" else "",
                    "model": row.model,
                    "recipe": comparison.recipe,
                    "metric": comparison.metric.name,
                    "mean": round(row.mean, 4),
                    "sd": row.estimate.sd and round(row.estimate.sd, 4),
                    "seeds": len({seed for _, seed in row.scores}),
                    "splits": len({split for split, _ in row.scores}),
                    "copy": comparison.dataset if experiment.like else "",
                    "minutes": minutes,
                    "commit": commit,
                    "command": _portable(report.manifest.command),
                }


def _portable(command: str) -> str:
    """Return the command without the places of this machine."""
    words = shlex.split(command)[3:]
    dropped = {n + step for n, word in enumerate(words) if word in PLACES for step in (0, 1)}
    return shlex.join(["thetasx", "run", *(w for n, w in enumerate(words) if n not in dropped)])


def _names(figure: Figure) -> list[str]:
    data = f"`{figure.dataset}`{', links' if figure.task else ''}"
    model = f"`{figure.model}`{', tuned' if figure.recipe == 'tuned' else ''}"
    return [data, model, figure.source]


def _reproduced(figure: Figure, ours: Any, command: int) -> list[str]:
    metric = replace(METRICS[ours["metric"]], size=1.0)
    score = metric.shown(ours["mean"])
    if ours["sd"] != "":
        score += f" ± {metric.shown(float(ours['sd']))}"
    gap = signed(ours["mean"] - figure.score, metric.digits)
    repeats = str(ours["seeds"])
    if ours["splits"] > 1:
        repeats += f" on {ours['splits']} splits"
    data, *names = _names(figure)
    if ours["copy"]:
        data += f", as [{ours['copy']}](recipes.md#zinc)"
    published = metric.shown(figure.score)
    return [
        data,
        *names,
        metric.title,
        published,
        score,
        gap,
        repeats,
        f"[{command}](#the-commands)",
    ]


def _open(figure: Figure) -> list[str]:
    command = f"thetasx run --datasets {figure.dataset} --models {figure.model}"
    if figure.recipe != "paper":
        command += f" --recipe {figure.recipe}"
    why = "not run" if catalogue.DATASETS[figure.dataset].tried else "no copy of the data"
    return [*_names(figure), f"`{command}`", why, f"{figure.score:g}"]


def page(results: pd.DataFrame) -> str:
    by_key = {tuple(line[KEY]): line for _, line in results.iterrows()}
    commands: dict[str, Any] = {}
    done, waiting = [], []
    for figure in figures():
        ours = by_key.get(figure[:4])
        if ours is None:
            waiting.append(_open(figure))
        else:
            commands.setdefault(ours["command"], ours)
            done.append(_reproduced(figure, ours, list(commands).index(ours["command"]) + 1))
    costs = [
        [str(number), f"`{command}`", str(ours["minutes"] or "not timed"), ours["commit"]]
        for number, (command, ours) in enumerate(commands.items(), 1)
    ]
    names = ["Data", "Model", "Source"]
    scores = ["Score", "Published", "Ours", "Gap", "Seeds", "Command"]
    parts = [
        INTRODUCTION.strip(),
        "## Measured",
        markdown.table([*names, *scores], done, text_columns=4),
        "## The commands",
        "A cost is the whole command's, in minutes of one core of an AMD EPYC. Add `--data-dir` to "
        "read files that you have.",
        markdown.table(["", "Command", "Core-minutes", "At commit"], costs, text_columns=2),
        "## Not yet reproduced",
        "These recipes ship, and we have no score for them. The long ones want a GPU.",
        markdown.table([*names, "Command", "Why", "Published"], waiting, text_columns=5),
    ]
    return "\n\n".join(parts) + "\n"


def read() -> pd.DataFrame:
    return pd.read_csv(RESULTS, keep_default_na=False, dtype={"commit": str, "minutes": str})


def main() -> None:
    parser = sections.parser(__doc__, "ledger.md")
    parser.add_argument("--add", type=Path, metavar="FOLDER")
    parser.add_argument("--minutes", type=int, help="the core-minutes that its command took")
    parser.add_argument("--commit", help="the one that it ran at (default: HEAD)")
    options = parser.parse_args()
    if options.add:
        if not options.minutes:
            parser.error("--add needs --minutes")
        head = ["git", "rev-parse", "--short", "HEAD"]
        commit = options.commit or subprocess.check_output(head, text=True).strip()
        added = pd.DataFrame(measured(options.add, options.minutes, commit))
        pd.concat([read(), added]).drop_duplicates(KEY, keep="last").to_csv(RESULTS, index=False)
    options.out.write_text(page(read()), "utf-8")


if __name__ == "__main__":
    main()
