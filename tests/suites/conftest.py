import pytest

from suites.reporting import figures


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder, in which reports are written without their figures."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(figures, "write", lambda *_: figures.Figures({}, []))
    return tmp_path
