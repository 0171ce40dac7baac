import pytest

from suites.store.results import Results

pytest.register_assert_rewrite("tests.system.processes")
from tests.system.processes import SWEEP, Shell, assert_whole  # noqa: E402


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as made:
        yield made


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "out")


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """SWEEP, run in one process that nothing disturbs."""
    with Shell(tmp_path_factory.mktemp("reference")) as shell:
        assert "Trials: 10 ok." in shell.thetasx(f"run {SWEEP} --out out").ends()
    results = Results(shell.folder / "out")
    assert_whole(results, results)
    return results
