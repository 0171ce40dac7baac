import pytest

from unified.acceleration import context


@pytest.fixture(autouse=True)
def small_graphs_are_deferred(monkeypatch):
    monkeypatch.setitem(context.FEWEST_ARCS, "cpu", 2)
