"""An install and a home that can't be written, as on a cluster or in a container."""

import pytest

from tests.system.processes import ROOT, can_mount

pytestmark = pytest.mark.system
READ_ONLY = """
    for folder in "$INSTALL" "$HOME"; do
        mount --bind "$folder" "$folder" && mount -o remount,bind,ro "$folder" || exit 99
    done
    exec "$@"
"""


def test_a_network_with_pooling_trains_and_is_reported(shell, results):
    if not can_mount():
        pytest.skip("needs unshare and user namespaces")
    home = shell.folder / "home"
    home.mkdir()
    redirected = ("MPLCONFIGDIR", "THETASX_CACHE", "NUMBA_CACHE_DIR", "XDG_")
    shell.env = {key: value for key, value in shell.env.items() if not key.startswith(redirected)}
    shell.env |= {"HOME": str(home), "INSTALL": str(ROOT)}
    line = "run --models gcn --set network=GC8-P4 --seeds 1 --epochs 1 --device cpu --out out"
    shell.thetasx(line, within=["unshare", "-rm", "sh", "-c", READ_ONLY, "sh"]).ends()
    (record,) = results.asked()
    assert (record.status, record.environment["backend"]) == ("ok", "numba")
    for name in ("report.html", "mlflow.db"):
        assert (results.folder / name).stat().st_size
