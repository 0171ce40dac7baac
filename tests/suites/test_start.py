"""A bad flag, name or path is refused before any of the slow imports."""

import json
import subprocess
import sys
from pathlib import Path

SLOW = ["torch", "scipy", "pandas", "matplotlib", "mlflow", "ray", "pyarrow"]
REFUSED = {
    "run --modles gcn": "--modles",
    "run --models gnc": "unknown model 'gnc'",
    "run --models mine=gnc --workers 2": "unknown model 'gnc'",
    "run --models absent.py:Mine": "no such layer file",
    "run --models taken.py": "name the class too",
    "run --suite citaton": "did you mean 'citation'",
    "run --datasets coar": "did you mean 'cora'",
    "run --recipe mached": "did you mean 'matched'",
    "run --device gpu": "unknown device",
    "run --set widht=3": "did you mean 'width'",
    "run --config absent.toml": "no such experiment file",
    "run --edges absent.csv": "does not exist",
    "run --edges taken.py --datasets cora": "not both",
    "run --datasets cora --data-dir absent": "not a folder",
    "run --out taken.py": "is a file",
    "verify --models gnc": "unknown model",
    "verify --datasets coar": "unknown data set",
    "verify --edges absent.csv": "does not exist",
    "speed --models gnc": "unknown model",
    "speed --cases seed": "did you mean 'seeds'",
    "show --models gnc": "unknown model",
    "show --datasets coar": "unknown data set",
    "show --results absent": "holds no results",
    "describe --datasets coar": "unknown data set",
    "describe --graphs absent": "does not exist",
    **{
        f"{command} --out absent": "holds no results" for command in ("report", "sync", "dashboard")
    },
    "predict --results absent": "holds no results",
}
EACH = """
import contextlib, io, json, sys
from suites import cli
for line in sys.argv[1:]:
    with contextlib.redirect_stderr(said := io.StringIO()):
        try:
            status = cli.main(line.split())
        except SystemExit as stop:
            status = stop.code
    print(json.dumps([status, said.getvalue(), list(sys.modules)]))
"""


def test_each_refusal_needs_no_slow_import(tmp_path, monkeypatch):
    (tmp_path / "taken.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    words = [sys.executable, "-c", EACH, *REFUSED]
    lines = subprocess.check_output(words, cwd=tmp_path, text=True).splitlines()
    for (line, cause), answer in zip(REFUSED.items(), map(json.loads, lines), strict=True):
        status, said, imported = answer
        assert (status, len(said.splitlines()), {*SLOW} & {*imported}) == (2, 1, set()), line
        assert cause in said
