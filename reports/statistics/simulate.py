"""How often the verdicts are right, on simulated trials that share their test rows."""

from __future__ import annotations

import argparse
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from suites.reporting import influence, statistics
from suites.reporting.statistics import LEVEL, Design, Sample

# Splits and seeds.
Repeats = tuple[int, int]

# Several splits each draw their test rows from one pool.
ROWS, POOL, ACCURACY = 400, 1600, 0.85
REPEATS = {(1, 3): "3 seeds", (1, 10): "10 seeds", (3, 1): "3 splits"}
MODELS = (5, 17, 45)
# The shares of a row's variance that all models have, and that one model's seeds have.
COMMON, OWN = 0.8, 0.12
# By case, each model's sd over seeds in probits, of which 0.1 is about 2.3 points. The first model
# is the best.
SPREADS = {
    "equal": lambda count, random: np.full(count, 0.02),
    "unequal": lambda count, random: 0.01 * 20 ** random.random(count),
    "a noisy best": lambda count, random: np.where(np.arange(count) == 0, 0.2, 0.01),
    "a third are noisy": lambda count, random: np.where(np.arange(count) % 3 == 2, 0.2, 0.01),
    "a quiet best": lambda count, random: np.where(np.arange(count) == 0, 0.0, 0.2),
}


class Rates(NamedTuple):
    """Shares of the experiments. `apart` is any model told apart from the first, by `--against`."""

    kept: float
    covered: float
    apart: float


def accuracy_shifts(right: np.ndarray) -> np.ndarray:
    return 100 * influence.SHIFTS["accuracy"]({"predicted": right, "target": True})


def trials(
    means: np.ndarray, spreads: np.ndarray, repeats: Repeats, random: np.random.Generator
) -> list[Sample]:
    """Each model's, whose accuracy over all seeds and all possible rows is exactly its mean."""
    count, (splits, seeds), rest = len(means), repeats, 1 - COMMON - OWN
    pool = ROWS if splits == 1 else POOL
    hardness = (
        math.sqrt(COMMON) * random.standard_normal(pool, np.float32)
        + math.sqrt(OWN) * random.standard_normal((count, 1, pool), np.float32)
        + math.sqrt(rest) * random.standard_normal((count, splits * seeds, pool), np.float32)
    )
    skill = special.ndtri(means) * np.sqrt(1 + spreads**2)
    luck = spreads[:, None] * random.normal(size=(count, splits * seeds))
    tests = [
        random.permutation(pool)[:ROWS] if splits > 1 else np.arange(ROWS) for _ in range(splits)
    ]
    keys, found = list(itertools.product(range(splits), range(seeds))), []
    for model in hardness < (skill[:, None] + luck)[..., None]:
        right = {key: trial[tests[key[0]]] for key, trial in zip(keys, model, strict=True)}
        shifts = [
            (split, (tests[split], accuracy_shifts(one))) for (split, _), one in right.items()
        ]
        scores = {key: 100 * one.mean() for key, one in right.items()}
        found.append(influence.sample(scores, shifts, units={}))
    return found


def _started(models: int, repeats: Repeats) -> tuple[np.random.Generator, Design]:
    design = Design(repeats[0] > 1, ROWS / (POOL - ROWS), 100 / ROWS, ROWS)
    return np.random.default_rng([models, repeats[1]]), design


def rates(models: int, repeats: Repeats, case: str, experiments: int) -> Rates:
    """All the models are equal, which is the hardest case for keeping the first."""
    (random, design), found = _started(models, repeats), []
    for _ in range(experiments):
        samples = trials(np.full(models, ACCURACY), SPREADS[case](models, random), repeats, random)
        low, high, _ = statistics.against_best(samples, design)
        gaps = statistics.gaps(samples, design, LEVEL / (2 * (models - 1)))
        apart = (abs(gaps.mean[0]) > gaps.margin[0]).any()
        found.append([high[0] >= 0, np.mean((low <= 0) & (high >= 0)), apart])
    return Rates(*np.mean(found, 0))


def power(models: int, repeats: Repeats, gap: float, experiments: int) -> float:
    """How often the last model is ruled out, when it is so many points behind all the others."""
    random, design = _started(models, repeats)
    means = np.append(np.full(models - 1, ACCURACY), ACCURACY - gap / 100)
    spreads = SPREADS["equal"](models, random)
    drawn = (trials(means, spreads, repeats, random) for _ in range(experiments))
    return float(np.mean([statistics.against_best(one, design)[1][-1] < 0 for one in drawn]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("tables.md"))
    options = parser.parse_args()
    count, sizes = options.experiments, list(itertools.product(REPEATS, MODELS))
    found = {case: [rates(m, s, case, count) for s, m in sizes] for case in SPREADS}
    tables = {
        title: {case: [getattr(one, name) for one in row] for case, row in found.items()}
        for name, title in (
            ("kept", "The best set holds the best model"),
            ("covered", "A gap's interval holds the true gap"),
            ("apart", "`--against` finds a difference where there is none"),
        )
    }
    tables["A model that is behind is ruled out"] = {
        f"by {gap} points": [power(m, s, gap, count) for s, m in sizes] for gap in (2.5, 5, 10)
    }
    lines = [f"In % of {count:,} experiments."]
    for title, rows in tables.items():
        heads = " | ".join(f"{REPEATS[s]}, {m} models" for s, m in sizes)
        lines += ["", f"## {title}", "", f"| | {heads} |", "|---|" + "--:|" * len(sizes)]
        lines += [
            f"| {name} | {' | '.join(f'{100 * v:.1f}' for v in row)} |"
            for name, row in rows.items()
        ]
    options.out.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
