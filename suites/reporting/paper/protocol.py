"""The paragraphs that say how the experiments were done. All of it is read from the records."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence

from suites import VERSION
from suites.core.messages import listed
from suites.reporting import caption, cells, findings, methods, wording
from suites.reporting.comparison import Comparison
from suites.reporting.latex import escaped
from suites.reporting.paper.citations import Bibliography
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import LEVEL
from suites.store.records import Record

OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD"}
# By the kind of a model, how it takes part.
HOW_USED = {
    **dict.fromkeys(("layer", "outside", "module"), "inside a common architecture"),
    "whole": "as written",
    "estimator": "without a neural network",
}
# By a setting and its value, the words for it and the name of its reference.
METHODS = {
    ("encoding", "rwse"): ("a random-walk encoding", "method:rwse"),
    ("encoding", "laplacian"): ("a Laplacian encoding", "method:laplacian"),
    ("virtual_node", True): ("a virtual node", "method:virtual_node"),
    ("block", "plus"): ("the GNN+ block", "method:plus"),
    ("negatives", "hard"): ("hard negatives", "method:hard"),
}


class Protocol:
    """The text on these comparisons, in LaTeX. `main` are those of the main table."""

    def __init__(
        self, every: Sequence[Comparison], main: Sequence[Comparison], bibliography: Bibliography
    ) -> None:
        self._every, self._main, self._bibliography = every, main, bibliography
        self._cite = bibliography.cite
        self._rows = [row for comparison in main for row in comparison.ranked]
        self._networks = [row for row in self._rows if row.is_network]
        self._records = [record for each in every for record in each.records if record.metrics]

    def data(self) -> str:
        names = {}
        for comparison in self._every:
            is_public = not comparison.summary.statistics.get("is_own")
            cited = self._bibliography.cite_data(comparison.dataset) if is_public else ""
            names[comparison.dataset] = escaped(comparison.dataset) + cited
        return f"We evaluate on {listed(names.values())}."

    def models(self) -> str:
        rows = [row for each in (*self._main, *self._every) for row in each.in_given_order]
        in_main = {row.model for row in self._rows}
        # A variant is named in its own table, and its layer has been cited already.
        layers = {row.spec.layer for row in self._rows}
        named = [row for row in rows if row.model in in_main or row.spec.layer not in layers]
        by_kind: dict[str, list[ResultRow]] = {how: [] for how in HOW_USED.values()}
        for row in named:
            by_kind[HOW_USED[row.network.kind]].append(row)
        clauses = [f"{self.named(rows)} {how}" for how, rows in by_kind.items() if rows]
        return f"We compare {', and '.join(clauses)}." if clauses else ""

    def named(self, rows: Iterable[ResultRow]) -> str:
        """List the models, each with the reference of its layer."""
        by_name = {row.name: row for row in rows}
        return listed(
            escaped(name) + self._cite(f"layer:{row.spec.layer}") for name, row in by_name.items()
        )

    def paragraph(self) -> str:
        """Describe the training, the choice of settings, the statistics and the software."""
        sentences = [*self._training(), *self._tuning(), *self._statistics(), *self._software()]
        return "\n".join(filter(None, sentences))

    def _by_dataset(self, phrases: dict[Comparison, str]) -> str:
        """Join the comparisons' phrases. If they differ, each says where it holds."""
        headings, places = wording.headings(self._main), collections.defaultdict(list)
        for comparison, phrase in phrases.items():
            places[phrase].append(headings[comparison])
        if len(places) == 1:
            return next(iter(places))
        return listed(f"{phrase} on {listed(names)}" for phrase, names in places.items() if phrase)

    def _training(self) -> Iterator[str]:
        if not self._networks:
            return
        trainings = [row.spec.settings.training for row in self._networks]
        optimisers = dict.fromkeys(
            record.settings["optimiser"]
            for row in self._networks
            for record in row.finished
            if "optimiser" in record.settings
        )
        names = [OPTIMISERS.get(name, name) + self._cite(f"method:{name}") for name in optimisers]
        with_optimiser = f" with {listed(names, 'or')}" if names else ""
        epochs = cells.span((training.epochs for training in trainings), " to ")
        when = self._by_dataset({each: caption.scored_when([each]) for each in self._main})
        yield f"Networks are trained{with_optimiser} for at most {epochs} epochs."
        yield escaped(f"They are scored {when}.")
        if any(training.refit for training in trainings):
            yield "Some are fitted on the validation rows too."
        origins = self._by_dataset({each: caption.origins(each) for each in self._main})
        yield (
            escaped(f"Their settings are from {origins}")
            + self._bibliography.cite_sources(origins)
            + "."
        )
        used = [
            words + self._cite(name)
            for (key, value), (words, name) in METHODS.items()
            if any(record.settings.get(key) == value for record in self._records)
        ]
        if used:
            yield f"Where the tables say so, they use {listed(used)}."

    def _tuning(self) -> Iterator[str]:
        yield from map(escaped, caption.tuning(self._main))
        asked = [each.summary.shared_settings or {} for each in self._main if each.summary.ranges]
        counts = [
            count for one in asked for key in ("search", "tune") for count in one.get(key, [])
        ]
        if max(counts, default=0) > 2:  # of two candidates, none is stopped
            halving = self._cite("method:halving")
            yield f"Poor candidates are stopped early by successive halving{halving}."
        budgets = {each: (each.summary.shared_settings or {}).get("budget") for each in self._main}
        if sizes := {each: f"{size[0]:,} parameters" for each, size in budgets.items() if size}:
            text = self._by_dataset(dict.fromkeys(self._main, "") | sizes)
            yield escaped(f"Each network's width is set for about {text}.")

    def _statistics(self) -> Iterator[str]:
        scored = [comparison for comparison in self._main if comparison.ranked]
        if not scored:
            return
        scores = self._by_dataset({each: each.score_name for each in scored})
        repeats = self._by_dataset({each: caption.repeats(each) for each in scored})
        yield escaped(f"We report the {scores}, as the mean and standard deviation over {repeats}.")
        if any(comparison.tested for comparison in scored):
            level = escaped(f"{LEVEL:.0%}")
            yield (
                f"A model is ruled out as the best at the {level} level by Hsu's "
                f"multiple comparisons with the best{self._cite('method:hsu')}, which here allow "
                "for both the training and the sample of scored rows."
            )
        else:
            yield "No difference was tested."
        if any(comparison.tested and comparison.design.across_splits for comparison in scored):
            correction = self._cite("method:nadeau-bengio")
            yield f"Splits overlap, so the variance has the Nadeau--Bengio correction{correction}."
        warnings = [
            *methods.lost_trials(self._rows),
            caption.unconverged(scored),
            *dict.fromkeys(map(findings.data_warnings, scored)),
        ]
        yield from map(escaped, warnings)

    def _software(self) -> Iterator[str]:
        versions = dict.fromkeys(record.spec.version for record in self._records) or [VERSION]
        packages = [
            f"PyTorch {self._versions('torch')}{self._cite('method:pytorch')}",
            f"PyG {self._versions('torch-geometric')}{self._cite('method:pyg')}",
        ]
        if any(row.is_estimator and row.spec.layer != "propagation" for row in self._rows):
            packages.append(f"scikit-learn{self._cite('method:sklearn')}")
        yield f"The experiments ran in thetasx {listed(versions)}, with {listed(packages)}."
        if checked := [record for record in self._records if record.equivalence]:
            yield self._check(checked)

    def _versions(self, package: str) -> str:
        versions = (record.environment.get(package) for record in self._records)
        return escaped(listed(dict.fromkeys(filter(None, versions))))

    def _check(self, checked: list[Record]) -> str:
        names = escaped(listed(dict.fromkeys(record.spec.model for record in checked)))
        largest = max(record.metrics["equivalence_error"] for record in checked)
        return (
            f"Before training, the layers of {names} were checked against their definitions as "
            rf"$g(X) = \Theta S X${self._cite('method:formalism')}, with a relative error of at "
            f"most {largest:.1e}."
        )
