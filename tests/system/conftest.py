import contextlib
import functools

import pytest

from suites.store.results import Results

pytest.register_assert_rewrite("tests.system.processes")
from tests.system.processes import SWEEP, ForkServer, Shell, assert_whole  # noqa: E402


@pytest.fixture(scope="session")
def fork_server(tmp_path_factory):
    """Yield a function that returns the session's server, which starts at the first call."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def started():
            shell = stack.enter_context(Shell(tmp_path_factory.mktemp("fork_server")))
            return stack.enter_context(contextlib.closing(ForkServer(shell)))

        yield started


@pytest.fixture
def shell(tmp_path, fork_server):
    with Shell(tmp_path, fork_server) as shell:
        yield shell


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "out")


@pytest.fixture(scope="session")
def reference(tmp_path_factory, fork_server):
    """Return the results of SWEEP, from one process that nothing disturbs."""
    with Shell(tmp_path_factory.mktemp("reference"), fork_server) as shell:
        assert "Trials: 10 ok." in shell.forked(f"run {SWEEP} --out out").ends()
    results = Results(shell.folder / "out")
    assert_whole(results, results)
    return results
