"""What can be shown of a GPU node without one: its compiler, and the packages that it lacks."""

import json
import subprocess
import sys

import pytest

from suites.data import catalogue
from tests.system.processes import PATIENCE, ROOT

pytestmark = pytest.mark.system
ABSENT = (
    "mlflow ray pydantic openpyxl igraph pooch gensim torch_sparse platformdirs pygsp playwright "
    "rdkit pyarrow"
)
BARE = """
import hashlib, pathlib, numpy as np, suites
from suites.data import files
from torch_geometric.datasets import KarateClub

data = KarateClub()[0]
del data.train_mask
quick = {"seeds": 1, "splits": 1, "epochs": 2, "device": "cpu"}
print(*suites.compare(data, "gcn", out="out", **quick).status)

(path := pathlib.Path("data/heterophilous/texas.npz")).parent.mkdir(parents=True)
np.savez(path, edges=data.edge_index.T, node_features=data.x, node_labels=data.y)
files.CHECKSUMS["heterophilous/texas.npz"] = hashlib.sha256(path.read_bytes()).hexdigest()
print(*suites.compare("texas", "gcn", data_dir="data", **quick).status)
"""


@pytest.fixture(autouse=True)
def _bare(shell):
    shell.env |= {"THETASX_TEST_HIDDEN": ABSENT, "CUDA_VISIBLE_DEVICES": ""}


def gpu_check(shell, flags):
    return shell.start(
        "make", "-C", ROOT, "gpu-check", f"PYTHON={sys.executable}", f"FLAGS={flags}"
    )


@pytest.mark.needs("triton")
def test_every_kernel_that_a_suite_launches_compiles_for_sm_90(shell):
    """The interpreter runs Python that the compiler refuses."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.gpu.compile_suites", *catalogue.suites()],
        cwd=ROOT,
        env=shell.env,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    variants = json.loads(done.stdout)
    kernels = {"_product", "_sampled", "_softmax_sums", "_softmax_weights", "_score_gradient"}
    kernels |= {"_rectified", "_slopes", "_gated", "_rectified_sums", "_rectified_gradient"}
    assert variants.keys() == kernels
    assert min(variants.values()) > 1


@pytest.mark.needs("triton")
def test_a_new_scale_or_width_compiles_no_new_kernel(shell):
    output = shell.start(sys.executable, "-m", "tests.gpu.compile_variants").ends()
    before, after = json.loads(output.splitlines()[-1])
    assert len(before) == 10
    assert after == before


def test_without_a_gpu_the_check_says_so_and_writes_nothing(shell):
    assert "sees no GPU" in gpu_check(shell, f"--out {shell.folder / 'page.md'}").ends(2)
    assert not (shell.folder / "page.md").exists()


def test_compare_and_the_heterophilous_suite_need_none_of_those_packages(shell):
    output = shell.start(sys.executable, "-c", BARE).ends()
    assert [line for line in output.splitlines() if line in ("ok", "failed")] == ["ok", "ok"]


def test_a_command_that_needs_one_names_it(shell):
    output = shell.thetasx("run --datasets isomorphism --models gcn --no-tracking --out out").ends(
        2
    )
    assert "this needs igraph, which is not installed" in output
