"""The commands on the pretend GPU, which every process that they start has too."""

import pytest

from suites.store.results import Results
from tests.gpu.own_layers import own
from tests.gpu.pretend.runtime import NAME
from tests.system.processes import ROOT
from tests.system.test_gpu_node import ABSENT, gpu_check

pytestmark = pytest.mark.system


@pytest.fixture(autouse=True)
def _with_pretend_gpu(shell):
    shell.env["THETASX_TEST_PRETEND_GPU"] = "1"
    shell.env.pop("CUDA_VISIBLE_DEVICES", None)


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        (
            "training",
            ["layer.py:Mean | ok | torch | captured", "| chebnet | ok | torch | captured"],
        ),
        ("kernels", ["test_capture.py", "test_padding.py", "test_ops.py"]),
        ("speed", ["PyG tuned, dense x", "| cuSPARSE "]),
        ("seeds", ["digits: a further seed", "one at a time", "colourings, batch", "own loop"]),
        ("layers", ["test_contract.py", "test_race.py", "test_stacks.py"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_part_of_the_gpu_check_passes_without_the_optional_packages(shell, part, expected):
    shell.env["THETASX_TEST_HIDDEN"] = ABSENT
    gpu_check(shell, f"--only {part} --out {shell.folder / 'page.md'}").ends()
    page = (shell.folder / "page.md").read_text()
    assert page.count("| rehearsed |") == 1
    for words in ("No figure here is a GPU's", NAME, *expected):
        assert words in page
    assert "Fault" not in page
    assert str(ROOT) not in page


def test_the_pretend_gpus_page_cannot_replace_the_published_one(shell):
    published = ROOT / "reports" / "gpu" / "README.md"
    before = published.read_text()
    assert "never published" in gpu_check(shell, "").ends(2)
    assert published.read_text() == before


def records_on_the_gpu(folder):
    """Return the folder's trials that took steps, once each is seen to have run on the GPU."""
    results = Results(folder)
    records = [record for record in results.asked() if "epochs" in record.metrics]
    assert {record.status for record in results.asked()} <= {"ok", "skipped"}
    assert {(record.spec.device, record.environment["gpu"]) for record in records} == {
        ("cuda", NAME)
    }
    return records


def test_assess_trains_a_users_layer_on_captured_steps(shell):
    line = "assess --seeds 1 --tune 1 --epochs 7 --no-tracking --out out"
    briefly = "from suites.plan import skills; skills.RECIPE['epochs'] = 1"
    shell.thetasx(line, own("Mean"), prelude=briefly).ends()
    records = records_on_the_gpu(shell.folder / "out")
    assert {record.captured for record in records if "Mean" in record.spec.model} == {True}


@pytest.mark.parametrize(
    "workers",
    ["", pytest.param("--workers 1", marks=pytest.mark.needs("ray"))],
    ids=["in one process", "on Ray"],
)
def test_a_search_runs_its_candidates_on_the_gpu(shell, workers):
    line = "run --datasets digits_knn --models gcn --search 3 --seeds 1 --splits 1 --epochs 4"
    shell.thetasx(f"{line} --no-tracking --out out {workers}").ends()
    assert all(record.captured for record in records_on_the_gpu(shell.folder / "out"))
    search = Results(shell.folder / "out" / "search")
    candidates = [search.load(trial_id) for trial_id in search.trial_ids()]
    assert [record.environment["gpu"] for record in candidates] == [NAME] * 3
