"""The manual's examples run as they are written, and its links lead somewhere.

Each page runs from top to bottom in an empty folder:

- A `python` block is run. If its first line is `# NAME.py`, it is saved as that file too.
- A block fenced with `title="NAME"` is saved as that file.
- In a `bash` block, each line that starts with `python -m suites.` or `thetasx ` is run. The
  README's take minutes and `dashboard` never ends, so only their flags are checked.
"""

import contextlib
import re
import shlex
import sys
import textwrap
import types
from pathlib import Path
from unittest import mock

import pytest
import torch

from docs import make_reference
from suites import cli

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
FENCE = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:python -m suites\.|thetasx )(.*)", re.MULTILINE)

PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [
    ROOT / "CHANGELOG.md",
    ROOT / "examples/README.md",
    *sorted(ROOT.glob("reports/**/*.md")),
]


def run_page(page, namespace):
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        language, options, body = block[2], block[3], textwrap.dedent(block[4])
        if name := re.search(r'title="(.+?)"', options) or re.match(r"# (\w+\.py)\n", body):
            Path(name[1]).write_text(body, encoding="utf-8")
        if language == "python":
            above = "\n" * text.count("\n", 0, block.start(4))  # a traceback names the page's line
            exec(compile(above + body, page, "exec"), namespace)
        elif language == "bash":
            for line in COMMAND.findall(body.replace("\\\n", " ")):
                words = shlex.split(line, comments=True)
                status = run_command(words, really=page != README and words[0] != "dashboard")
                assert status == 0, f"{page.name}: thetasx {line}"


def run_command(words, really):
    with contextlib.ExitStack() as stack:
        if not really and words[0] in cli.COMMANDS:
            stack.enter_context(mock.patch(f"suites.{words[0]}.execute", return_value=0))
        try:
            return cli.main(words)
        except SystemExit as stop:
            return stop.code


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("THETASX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield vars(module)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
@pytest.mark.needs("mlflow", "igraph", "rdkit")
def test_the_examples_run(page, namespace):
    run_page(page, namespace)


@pytest.mark.parametrize(
    ("language", "example", "said"),
    [
        ("python", "assert open('a.csv').read() != 'x,y\\n', 'saved'", "saved"),
        ("bash", "thetasx describe \\\n  --edges lost.csv  # no such file", "lost.csv"),
        ("bash", "python -m suites.dashboard --no-such-flag", "no-such-flag"),
    ],
)
def test_a_broken_example_fails(namespace, language, example, said):
    Path("page.md").write_text(f'```csv title="a.csv"\nx,y\n```\n```{language}\n{example}\n```\n')
    with pytest.raises(AssertionError, match=said):
        run_page(Path("page.md"), namespace)


def test_the_reference_is_what_the_code_gives():
    stale = [p.name for p, text in make_reference.pages().items() if p.read_text("utf-8") != text]
    assert stale == [], "run python -m docs.make_reference"


def test_no_example_stands_on_two_pages():
    blocks = [block[4] for page in PAGES for block in FENCE.finditer(page.read_text("utf-8"))]
    classes = re.findall(r"^class (\w+)", "\n".join(blocks), re.MULTILINE)
    assert len(set(blocks)) == len(blocks)
    assert len(set(classes)) == len(classes)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda p: str(p.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub("`[^`]*`", "", prose(page)))
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    broken = [
        f"{target}#{anchor}"
        for target, anchor in targets
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
