import pytest

from suites.reporting import figures
from suites.train import costs, equivalence


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder, in which reports are written without their figures."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(figures, "write", lambda *_: figures.Figures({}, []))
    return tmp_path


@pytest.fixture
def untimed(monkeypatch):
    """Trials in this process skip their timings, which take longer than training a toy does."""
    for name in ("median_ms", "peak_mib", "_twin_ms"):
        monkeypatch.setattr(costs, name, lambda *_: 1.0)


@pytest.fixture
def unchecked(monkeypatch):
    """Layers in this process skip the check of their routes, which is a third of a toy's run."""
    monkeypatch.setattr(equivalence, "check", lambda *_: [])


@pytest.fixture
def no_workers(monkeypatch):
    """A user's model trains in this process. A new worker takes a second to warm up."""
    monkeypatch.setenv("THETASX_WORKER", "0")
