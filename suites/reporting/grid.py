"""A table of plain text cells, which `formats` and the page's templates lay out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

# These follow a number: a gap that is detectable, a time on shared hardware, a captured step.
DETECTED, SHARED, CAPTURED = "*", "†", "‡"


@dataclass(frozen=True)
class Column:
    """A heading in two lines. Where one table would be too wide, those of `cost` stand apart.

    The cells of one that `wraps` are long enough to take several lines.
    """

    top: str
    bottom: str = ""
    text: bool = False
    cost: bool = False
    wraps: bool = False

    @property
    def heading(self) -> str:
        return f"{self.top} {self.bottom}".strip()


MODEL = Column("model", text=True)


@dataclass(frozen=True)
class Line:
    """One line of a table. If it has a `reason`, its only cells are its name and its status.

    `bold` are positions of cells. A `minor` line belongs to the one above it, and a `link` leads
    from its name.
    """

    cells: list[str]
    reason: str = ""
    bold: frozenset[int] = frozenset()
    minor: bool = False
    link: str = ""


@dataclass(frozen=True)
class Table:
    """A table with its notes. If it has a `label`, it is for a paper, and they are its caption."""

    title: str
    columns: list[Column]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    label: str = ""

    def part(self, positions: list[int]) -> Table:
        """Return the first column and these, without the notes and the lines that are now empty."""
        shown = [0, *positions]
        lines = []
        for line in self.lines:
            if line.reason:
                if 1 in positions:  # that is where its status stands
                    lines.append(line)
            elif any(line.cells[n] for n in positions):
                bold = frozenset(new for new, old in enumerate(shown) if old in line.bold)
                lines.append(replace(line, cells=[line.cells[n] for n in shown], bold=bold))
        return Table(self.title, [self.columns[n] for n in shown], lines)

    def halves(self) -> list[Table]:
        """Return the table of the scores, and then that of the costs if there are any."""
        positions = range(1, len(self.columns))
        scores = [n for n in positions if not self.columns[n].cost]
        costs = [n for n in positions if self.columns[n].cost]
        return [self.part(half) for half in (scores, costs) if half] or [self]
