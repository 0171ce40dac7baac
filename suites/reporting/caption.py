"""The caption of the table for a paper, which speaks of all the comparisons at once."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from suites.core.messages import counted, listed
from suites.reporting import findings, legend, methods, wording
from suites.reporting.comparison import Comparison
from suites.reporting.statistics import LEVEL

# By the setting `keep`, when a network is scored.
SCORED_WHEN = {
    "loss": "at the epoch of the lowest validation loss",
    "score": "at the epoch of the best validation score",
    "last": "after the last epoch",
}


def sentences(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the caption, with one entry for each topic."""
    topics = [
        _protocol(comparisons),
        _networks(comparisons),
        bold(comparisons),
        *methods.lost_trials([row for comparison in comparisons for row in comparison.ranked]),
        unconverged(comparisons),
        *dict.fromkeys(map(findings.data_warnings, comparisons)),
    ]
    if any(comparison.trivial_scores for comparison in comparisons):
        topics.append(legend.TRIVIAL)
    return list(filter(None, topics))


def _protocol(comparisons: Sequence[Comparison]) -> str:
    """Describe the repeats, the weights that were scored, and the tuning."""
    scored = [comparison for comparison in comparisons if comparison.ranked]
    if not scored:
        return ""
    several_recipes = len({comparison.protocol for comparison in comparisons}) > 1
    by_repeats, by_origins = collections.defaultdict(list), collections.defaultdict(list)
    for comparison in scored:
        name = comparison.dataset
        if several_recipes:
            name += f" ({comparison.protocol})"
        by_repeats[repeats(comparison)].append(name)
        by_origins[origins(comparison)].append(name)

    parts = listed(dict.fromkeys(comparison.part for comparison in comparisons))
    text = f"Mean ± sd on {parts} data, over {_with_datasets(by_repeats)}."
    if when := scored_when(scored):
        text += f" Networks are scored {when}."
        text += f" Settings are from {_with_datasets(by_origins)}."
    return " ".join([text, *tuning(comparisons)])


def scored_when(comparisons: Sequence[Comparison]) -> str:
    """Say which epoch's weights were scored, or return "" if no row is a network."""
    networks = (row for comparison in comparisons for row in comparison.ranked if row.is_network)
    moments = (SCORED_WHEN[row.spec.settings.training.keep] for row in networks)
    return " or ".join(dict.fromkeys(moments))


def _with_datasets(datasets_by_phrase: dict[str, list[str]]) -> str:
    """Join the phrases. If they differ, each is followed by the data sets that it holds for."""
    if len(datasets_by_phrase) == 1:
        return next(iter(datasets_by_phrase))
    return "; ".join(
        f"{phrase} ({', '.join(names)})" for phrase, names in datasets_by_phrase.items() if phrase
    )


def repeats(comparison: Comparison) -> str:
    trials = {trial for row in comparison.ranked for trial in row.scores}
    splits = len({split for split, _ in trials})
    counts = [len({seed for _, seed in row.scores}) for row in comparison.ranked]
    seeds = counted(max(counts), "seed")
    seeded = [row for row in comparison.ranked if row.is_network and not row.lost]
    fewest = min((len({seed for _, seed in row.scores}) for row in seeded), default=max(counts))
    if fewest < max(counts):
        seeds = f"{fewest} to {seeds}"
    return f"{splits} splits with {seeds} each" if splits > 1 else f"{seeds} on one split"


def origins(comparison: Comparison) -> str:
    """Say where the networks' settings came from."""
    by_origin = collections.defaultdict(list)
    for row in comparison.ranked:
        if row.is_network:
            origin = comparison.origin(row).text or f"the {comparison.recipe} recipe"
            by_origin[origin].append(row.model)
    if len(by_origin) == 1:
        return next(iter(by_origin))
    return ", and from ".join(f"{text} for {listed(models)}" for text, models in by_origin.items())


def tuning(comparisons: Sequence[Comparison]) -> list[str]:
    searched = any(
        comparison.origin(row).searched for comparison in comparisons for row in comparison.ranked
    )
    known_to_be_untuned = not searched and all(
        comparison.summary.origins and comparison.recipe != "tuned" for comparison in comparisons
    )
    claims = []
    if any(comparison.chosen for comparison in comparisons):
        claims.append("Of a sweep, each split uses the point with its best validation score.")
    elif known_to_be_untuned:
        claims.append("No settings were tuned in this run.")
    if searched:
        claims.append("Searches and tuning saw validation data only.")
    return claims


def _networks(comparisons: Sequence[Comparison]) -> str:
    """Say which rows are whole networks, and which are layers in a network of ours."""
    rows = [row for comparison in comparisons for row in comparison.ranked]
    whole = dict.fromkeys(row.name for row in rows if row.network.kind == "whole")
    claims = [f"Whole networks, trained as written: {listed(whole)}."] if whole else []
    if whole and any(comparison.summary.qualifier == "links" for comparison in comparisons):
        claims.append("For every network, a pair's score is the inner product of its embeddings.")
    if any(row.network.kind in ("layer", "outside", "module") for row in rows):
        subject = "Each other network" if whole else "Each network"
        claims.append(f"{subject} is the named layer inside a common architecture.")
    if estimators := dict.fromkeys(row.name for row in rows if row.is_estimator):
        claims.append(f"Without a network: {listed(estimators)}.")
    if any(row.network.wrapped for row in rows):
        claims.append("A row marked (as a layer) is not its authors' network.")
    return " ".join(claims)


def bold(comparisons: Sequence[Comparison]) -> str:
    """Say what bold type means, and which columns and rows were not tested."""
    tested = [comparison for comparison in comparisons if comparison.tested]
    if not tested:
        return "No difference was tested."
    text = (
        f"Bold: cannot be ruled out as the best at the {LEVEL:.0%} level (Hsu's comparisons with "
        f"the best, over the training and the sample of scored rows). {methods.FOR_EACH_MODEL}"
    )
    if any(map(methods.out_of_order, tested)):
        text += " A bold score can be worse than a plain one, where its gap is less certain."
    if len(tested) < len(comparisons):
        text += " A column without bold was not tested."
    headings = wording.headings(comparisons)
    untested = [
        f"{comparison.name_across_datasets(row)} on {headings[comparison]}"
        for comparison in tested
        for row in comparison.ranked
        if comparison.among_best(row) is None
    ]
    return f"{text} Not tested: {listed(untested)}." if untested else text


def unconverged(comparisons: Sequence[Comparison]) -> str:
    """Name the networks that were still improving when their epochs ran out."""
    places = []
    for comparison, heading in wording.headings(comparisons).items():
        rows = [row for row in comparison.ranked if not row.converged]
        if rows:
            names = listed(map(comparison.name_across_datasets, rows))
            places.append(f"{names} on {heading}")
    return f"Not converged at the last epoch: {'; '.join(dict.fromkeys(places))}." if places else ""
