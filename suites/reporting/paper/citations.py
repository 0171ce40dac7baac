"""Citing the works in references.bib. An entry's `keywords` are the names that it is cited for."""

from __future__ import annotations

import collections
import functools
import re
import unicodedata
from importlib import resources

from suites.data.catalogue import PYG

ENTRY = re.compile(
    r"^(@\w+\{(?P<key>[^,]+),\n)  keywords = \{(?P<names>.*)\},\n((?:  .*\n)+\})", re.M
)


@functools.cache
def _entries() -> dict[str, dict[str, str]]:
    """Return the entries' text without its keywords, by name and then by key."""
    text = resources.files(__package__).joinpath("references.bib").read_text("utf-8")
    by_name: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for entry in ENTRY.finditer(text):
        for name in entry["names"].split(", "):
            by_name[name][entry["key"]] = entry[1] + entry[4]
    return dict(by_name)


class Bibliography:
    """The works that one text has cited so far."""

    def __init__(self) -> None:
        self._cited: dict[str, str] = {}

    def cite(self, *names: str) -> str:
        """Return the command that cites these, such as "layer:gcn", or "" if none has an entry."""
        return self._command(
            {key: text for name in names for key, text in _entries().get(name, {}).items()}
        )

    def cite_data(self, dataset: str) -> str:
        """Cite a public data set.

        One of PyG's, such as pyg:Planetoid:Cora, has only the first work of our set of that name,
        since the later ones may be about our split.
        """
        if not dataset.startswith(PYG):
            return self.cite(f"data:{dataset}")
        known = (_entries().get(f"data:{word}", {}) for word in dataset.lower().split(":"))
        return self._command(dict(next(iter(works.items())) for works in known if works))

    def _command(self, entries: dict[str, str]) -> str:
        self._cited |= entries
        return rf"~\thetasxcite{{{','.join(entries)}}}" if entries else ""

    def cite_sources(self, text: str) -> str:
        """Cite each paper that this text names as in "Luo et al. 2024"."""
        plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        sources = [name for name in _entries() if name.startswith("source:")]
        return self.cite(*(name for name in sources if name.removeprefix("source:") in plain))

    def bibtex(self) -> str:
        return "".join(f"{entry}\n\n" for entry in self._cited.values())
