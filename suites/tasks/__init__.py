"""What is predicted. A task says where, and its target says what."""

from suites.tasks.draws import Draws
from suites.tasks.graphs import Graphs
from suites.tasks.links import Links
from suites.tasks.signals import Signals
from suites.tasks.task import Task
from suites.tasks.vertices import Vertices

# By `Dataset.task`.
TASKS: dict[str, type[Task]] = {
    "vertex": Vertices,
    "signal": Signals,
    "graph": Graphs,
    "link": Links,
    "draw": Draws,
}
