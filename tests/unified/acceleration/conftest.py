import pytest

from unified.acceleration import deferral


@pytest.fixture(autouse=True)
def small_graphs_are_deferred(monkeypatch):
    monkeypatch.setattr(deferral, "FEWEST_ARCS", {"cpu": 2, "cuda": 2})
