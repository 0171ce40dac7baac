"""The package as a user gets it: in a clean environment, far from the checkout."""

import csv
import shutil
import subprocess
import sys
import venv

import pytest

from suites import VERSION, cli
from suites.plan.definitions import SUITES
from tests.system.processes import ROOT, SITE

pytestmark = pytest.mark.system
SHORT = ["--epochs=1", "--seeds=1", "--threads=1"]


def call(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    """A new environment, beside a repository of the working tree's files as they are now."""
    folder = tmp_path_factory.mktemp("install")
    source = folder / "source"
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *words, cwd=source)
    venv.create(folder / "env", with_pip=True)
    yield folder
    shutil.rmtree(folder / "env")


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, workshop):
    """The environment's bin folder. The second install replaces the first but not its needs."""
    source, scripts = workshop / "source", workshop / "env" / "bin"
    if request.param == "wheel":
        # By way of the source archive, as a release would be.
        call(sys.executable, "-m", "build", "--outdir", workshop / "dist", source, cwd=workshop)
        (wanted,) = workshop.glob("dist/*.whl")
    else:
        wanted = f"git+{source.as_uri()}"
    pip = [scripts / "python", "-I", "-m", "pip"]
    call(*pip, "uninstall", "--yes", "thetasx", cwd=workshop)
    call(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", wanted, cwd=workshop)
    return scripts


@pytest.fixture(autouse=True)
def _without_the_checkout(shell):
    shell.env["PYTHONPATH"] = str(SITE)


def statuses(folder):
    with (folder / "runs" / "digits" / "results.csv").open() as file:
        return {row["model"]: row["status"] for row in csv.DictReader(file)}


def test_every_model_runs(scripts, shell):
    shell.start(scripts / "python", "-m", "suites.run", "--models", "all", *SHORT).ends()
    assert statuses(shell.folder) == dict.fromkeys(SUITES["digits"].rows, "ok")
    for name in ("report.html", "mlflow.db"):
        assert (shell.folder / "runs" / "digits" / name).stat().st_size


def test_the_script_runs_beside_a_users_own_packages(scripts, shell):
    for name in ("baselines", "suites"):
        (shell.folder / name).mkdir()
        (shell.folder / name / "__init__.py").write_text("raise SystemExit('the wrong one')")
    shell.start(scripts / "thetasx", "run", "--models", "gcn", "--no-tracking", *SHORT).ends()
    assert statuses(shell.folder) == {"gcn": "ok"}


def test_a_missing_extra_names_its_install_command(scripts, shell):
    said = shell.start(scripts / "thetasx", "run", "--workers", "2").ends(cli.BAD_INPUT)
    assert "pip install 'thetasx[ray]'" in said


def test_what_is_shipped(scripts, shell):
    listing = "from importlib.metadata import files; print(*files('thetasx'))"
    shipped = shell.start(scripts / "python", "-c", listing).ends().split()
    packages, about = {"unified", "baselines", "suites"}, f"thetasx-{VERSION}.dist-info"
    assert {name.split("/")[0] for name in shipped} == {*packages, about, ".."}
    assert {f"{name}/py.typed" for name in packages} | {f"{about}/licenses/LICENSE"} <= {*shipped}
    assert shell.start(scripts / "thetasx", "--version").ends().strip() == VERSION


def test_the_citation_is_of_this_version():
    assert f'\nversion: "{VERSION}"\n' in (ROOT / "CITATION.cff").read_text()
