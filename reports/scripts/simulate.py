"""How often the verdicts are right, on simulated trials that share their test rows."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from reports.scripts import sections
from suites.benchmark import markdown
from suites.core.influence import of_mean
from suites.reporting import influence, statistics
from suites.reporting.statistics import LEVEL, Design, Sample

# The numbers of splits and of seeds.
Repeats = tuple[int, int]

# Several splits each draw their test rows from one pool.
ROWS, POOL, ACCURACY = 400, 1600, 0.85
REPEATS = {(1, 3): "3 seeds", (1, 10): "10 seeds", (3, 1): "3 splits"}
MODELS = (5, 17, 45)
# The shares of a row's variance that all models have, and that one model's seeds have.
OF_ALL, OF_MODEL = 0.8, 0.12
# By case, each model's sd over seeds in probits, of which 0.1 is about 2.3 points. The first model
# is the best.
SPREADS = {
    "equal": lambda count, random: np.full(count, 0.02),
    "unequal": lambda count, random: 0.01 * 20 ** random.random(count),
    "a noisy best": lambda count, random: np.where(np.arange(count) == 0, 0.2, 0.01),
    "a third are noisy": lambda count, random: np.where(np.arange(count) % 3 == 2, 0.2, 0.01),
    "a quiet best": lambda count, random: np.where(np.arange(count) == 0, 0.0, 0.2),
}
# By the field of `Rates`, the title of its table.
TITLES = {
    "best_kept": "The best set holds the best model",
    "covered": "A gap's interval holds the true gap",
    "told_apart": "`--against` finds a difference where there is none",
}


class Rates(NamedTuple):
    """How often each thing happened, as a share of the experiments.

    `best_kept` is the first model not being ruled out, and `covered` an interval holding the true
    gap. `told_apart` is any model being told apart from the first, as by `--against`.
    """

    best_kept: float
    covered: float
    told_apart: float


def accuracy_shifts(right: np.ndarray) -> np.ndarray:
    """Return how far each row moves an accuracy in percent, given which rows are right."""
    return 100 * of_mean(1.0 * right)


def trials(
    means: np.ndarray, spreads: np.ndarray, repeats: Repeats, random: np.random.Generator
) -> list[Sample]:
    """Draw each model's trials. Over all seeds and all possible rows, its accuracy is its mean."""
    models, (splits, seeds) = len(means), repeats
    pool = ROWS if splits == 1 else POOL
    of_trial = 1 - OF_ALL - OF_MODEL
    hardness = (
        math.sqrt(OF_ALL) * random.standard_normal(pool, np.float32)
        + math.sqrt(OF_MODEL) * random.standard_normal((models, 1, pool), np.float32)
        + math.sqrt(of_trial) * random.standard_normal((models, splits * seeds, pool), np.float32)
    )
    skill = special.ndtri(means) * np.sqrt(1 + spreads**2)
    luck = spreads[:, None] * random.normal(size=(models, splits * seeds))
    if splits == 1:
        test_rows = [np.arange(ROWS)]
    else:
        test_rows = [random.permutation(pool)[:ROWS] for _ in range(splits)]
    is_right = hardness < (skill[:, None] + luck)[..., None]
    return [_sample(of_model, test_rows, seeds) for of_model in is_right]


def _sample(is_right: np.ndarray, test_rows: list[np.ndarray], seeds: int) -> Sample:
    """Score one model's trials on their splits' test rows. `is_right` is [trials, pool]."""
    scores, shifts = {}, []
    for trial, on_pool in enumerate(is_right):
        split, seed = divmod(trial, seeds)
        right = on_pool[test_rows[split]]
        scores[split, seed] = 100 * right.mean()
        shifts.append((split, (test_rows[split], accuracy_shifts(right))))
    return influence.sample(scores, shifts, units={})


def _generator_and_design(models: int, repeats: Repeats) -> tuple[np.random.Generator, Design]:
    splits, seeds = repeats
    design = Design(splits > 1, overlap=ROWS / (POOL - ROWS), step=100 / ROWS, rows=ROWS)
    return np.random.default_rng([models, seeds]), design


def rates(models: int, repeats: Repeats, case: str, experiments: int) -> Rates:
    """Measure the verdicts on equal models, which is the hardest case for keeping the first."""
    random, design = _generator_and_design(models, repeats)
    outcomes = []
    for _ in range(experiments):
        samples = trials(np.full(models, ACCURACY), SPREADS[case](models, random), repeats, random)
        low, high, _ = statistics.against_best(samples, design)
        gaps = statistics.gaps(samples, design, LEVEL / (2 * (models - 1)))
        told_apart = (abs(gaps.mean[0]) > gaps.margin[0]).any()
        outcomes.append([high[0] >= 0, np.mean((low <= 0) & (high >= 0)), told_apart])
    return Rates(*np.mean(outcomes, 0))


def power(models: int, repeats: Repeats, gap: float, experiments: int) -> float:
    """Return how often the last model is ruled out, when it is `gap` points behind all others."""
    random, design = _generator_and_design(models, repeats)
    means = np.append(np.full(models - 1, ACCURACY), ACCURACY - gap / 100)
    spreads = SPREADS["equal"](models, random)
    ruled_out = []
    for _ in range(experiments):
        _, high, _ = statistics.against_best(trials(means, spreads, repeats, random), design)
        ruled_out.append(high[-1] < 0)
    return float(np.mean(ruled_out))


def _table(title: str, headings: list[str], rows: dict[str, list[float]]) -> str:
    """Return a table of shares, in percent, under its title."""
    lines = [[name, *(f"{100 * share:.1f}" for share in shares)] for name, shares in rows.items()]
    return f"### {title}\n\n{markdown.table(['', *headings], lines)}"


def main() -> None:
    parser = sections.parser(__doc__, "statistics.md")
    parser.add_argument("--experiments", type=int, default=1000)
    options = parser.parse_args()
    count, sizes = options.experiments, list(itertools.product(REPEATS, MODELS))
    headings = [f"{REPEATS[repeats]}, {models} models" for repeats, models in sizes]
    measured = {
        case: [rates(models, repeats, case, count) for repeats, models in sizes] for case in SPREADS
    }
    parts = ["## The tables for independent rows", f"In % of {count:,} experiments."]
    for name, title in TITLES.items():
        rows = {case: [getattr(cell, name) for cell in row] for case, row in measured.items()}
        parts.append(_table(title, headings, rows))
    powers = {
        f"by {gap} points": [power(models, repeats, gap, count) for repeats, models in sizes]
        for gap in (2.5, 5, 10)
    }
    parts.append(_table("A model that is behind is ruled out", headings, powers))
    sections.write(options.out, "\n\n".join(parts))


if __name__ == "__main__":
    main()
