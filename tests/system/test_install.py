"""The package as a user gets it: with only the packages that it asks for, far from the checkout."""

import csv
import importlib.metadata
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from suites import VERSION, cli
from suites.data.catalogue import DATASETS
from suites.store.results import Results
from tests.system.processes import ROOT, SITE, Shell, can_mount

pytestmark = pytest.mark.system
READ_ONLY = """
    for folder in "$INSTALL" "$HOME"; do
        mount --bind "$folder" "$folder" && mount -o remount,bind,ro "$folder" || exit 99
    done
    exec "$@"
"""


def call(*words, cwd):
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(environment, *words):
    python = environment / "bin" / "python"
    return call(sys.executable, "-I", "-m", "pip", "--python", python, *words, cwd=environment)


def installed(wanted, environment):
    """Make an environment that has only this package, and return its site-packages."""
    venv.create(environment, symlinks=True)
    pip(environment, "install", "--no-deps", "--no-compile", wanted)
    (packages,) = environment.glob("lib/*/site-packages")
    return packages


def needed_distributions():
    """Return those that installing the package without its extras would bring."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    waiting = [(text, "") for text in project["dependencies"]]
    distributions, visited = {}, set()
    while waiting:
        text, extra_of_parent = waiting.pop()
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": extra_of_parent}):
            continue
        distribution = importlib.metadata.distribution(requirement.name)
        distributions[distribution.name] = distribution
        for extra in ("", *requirement.extras):
            if (distribution.name, extra) not in visited:
                visited.add((distribution.name, extra))
                waiting += [(needed, extra) for needed in distribution.requires or ()]
    return distributions.values()


def link_dependencies(packages):
    """Link to our own copies of the dependencies, since unpacking torch again takes minutes."""
    for distribution in needed_distributions():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / name).is_symlink():
                (packages / name).symlink_to(distribution.locate_file(name))


def shipped(packages):
    """Return the hash of each file that was installed, by its name."""
    (package,) = importlib.metadata.distributions(name="thetasx", path=[str(packages)])
    return {str(file): file.hash and file.hash.value for file in package.files}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Return a repository of the working tree's files, as they are now."""
    folder = tmp_path_factory.mktemp("source")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def packages(repository, tmp_path_factory):
    """Return the site-packages of an install of the wheel, built by way of the source archive."""
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--outdir", folder / "dist", repository, cwd=folder)
    (wheel,) = folder.glob("dist/*.whl")
    packages = installed(wheel, folder / "env")
    link_dependencies(packages)
    pip(folder / "env", "check")
    return packages


@pytest.fixture(scope="module")
def scripts(packages):
    return packages.parents[2] / "bin"


@pytest.fixture(autouse=True)
def _without_the_checkout(shell):
    shell.env["PYTHONPATH"] = str(SITE)


@pytest.fixture(scope="module")
def first_run(packages, scripts, tmp_path_factory):
    """Return the results of the script's run of every model, one of them with pooling.

    The working folder has packages of the user's with the names of ours. Where the system allows
    it, neither the install nor the home can be written, as on a cluster or in a container.
    """
    with Shell(tmp_path_factory.mktemp("first_run")) as shell:
        for name in ("baselines", "suites", "home"):
            (shell.folder / name).mkdir()
        for name in ("baselines", "suites"):
            (shell.folder / name / "__init__.py").write_text("raise SystemExit('the wrong one')")
        caches = ("MPLCONFIGDIR", "THETASX_CACHE", "NUMBA_CACHE_DIR", "XDG_")
        shell.env = {key: value for key, value in shell.env.items() if not key.startswith(caches)}
        places = {"PYTHONPATH": SITE, "HOME": shell.folder / "home", "INSTALL": packages}
        shell.env |= {key: str(path) for key, path in places.items()}
        within = ["unshare", "-rm", "sh", "-c", READ_ONLY, "sh"] if can_mount() else []
        line = "run --models all --set gcn.network=GC8-P4 --epochs 1 --seeds 1 --threads 1"
        shell.start(*within, scripts / "thetasx", *line.split(), "--device=cpu").ends()
    return Results(shell.folder / "runs" / "digits")


def test_every_model_runs_and_is_reported_beside_a_users_own_packages(first_run):
    with (first_run.folder / "results.csv").open() as file:
        statuses = {row["model"]: row["status"] for row in csv.DictReader(file)}
    assert statuses == dict.fromkeys(DATASETS["digits"].protocol.models, "ok")
    for name in ("report.html", "mlflow.db"):
        assert (first_run.folder / name).stat().st_size


def test_the_kernels_compile_where_no_cache_can_be_written(first_run, packages):
    if not can_mount():
        pytest.skip("needs unshare and user namespaces")
    (pooled,) = (record for record in first_run.asked() if record.spec.model == "gcn")
    assert (pooled.settings["network"], pooled.environment["backend"]) == ("GC8-P4", "numba")
    assert not list(packages.glob("unified/**/__pycache__"))


def test_a_missing_extra_names_its_install_command(scripts, shell):
    run = shell.start(scripts / "python", "-m", "suites.run", "--workers", "2")
    assert "pip install 'thetasx[ray]'" in run.ends(cli.BAD_INPUT)


def test_what_is_shipped(packages, scripts, shell):
    names = shipped(packages).keys()
    ours, about = {"unified", "baselines", "suites"}, f"thetasx-{VERSION}.dist-info"
    assert {Path(name).parts[0] for name in names} == {*ours, about, ".."}
    assert {f"{name}/py.typed" for name in ours} | {f"{about}/licenses/LICENSE"} <= names
    assert shell.start(scripts / "thetasx", "--version").ends().strip() == VERSION


def test_an_install_from_git_has_the_files_of_the_wheel(repository, packages, shell):
    from_git = shipped(installed(f"git+{repository.as_uri()}", shell.folder / "env"))
    from_wheel = shipped(packages)
    assert from_git.keys() == from_wheel.keys()
    # Only the script and the note of where it came from name a place.
    differing = {Path(name).name for name in from_git if from_git[name] != from_wheel[name]}
    assert differing == {"thetasx", "direct_url.json"}
    assert shell.start(shell.folder / "env/bin/thetasx", "--version").ends().strip() == VERSION


def test_the_citation_is_of_this_version():
    assert f'\nversion: "{VERSION}"\n' in (ROOT / "CITATION.cff").read_text()
