import html
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from suites.reporting import formats, tables
from tests.suites.reporting.made_up import AWKWARD, awkward, compared, seeds, sweep, trial

PUBLISHED = {"cora/gcn": [[81.5, "Veličković et al."]]}


def test_a_wide_table_gives_up_spare_columns_and_their_notes():
    long = seeds("a_model_with_a_name_this_long", [70, 71, 72])
    table = tables.results(compared(sweep() + long, published=PUBLISHED))
    text = formats.terminal(table, set())
    assert max(map(len, text.splitlines())) <= formats.WIDTH + 10
    assert "81.50 [1]" in text
    assert "skipped: this graph has no grid" in text
    assert "gap" not in text.lower()


def test_the_terminal_says_a_note_once():
    table, said = tables.results(compared(sweep())), set()
    assert "Head: every" in formats.terminal(table, said)
    assert "Head: every" not in formats.terminal(table, said)


def test_a_name_cannot_steer_the_terminal():
    text = formats.terminal(tables.results(compared([trial("a\x1b[2J\nb")])), set())
    assert "a [2J b" in text


def test_markdown_renders_names_as_text():
    source = formats.markdown(tables.results(compared(awkward())), 2)
    rendered = MarkdownIt().enable("table").render(source)
    for name in AWKWARD:
        assert f">{html.escape(name)}</td>" in rendered
    assert rendered.count("<tr>") == len(AWKWARD) + 2
    assert "<img" not in rendered


def test_latex_rows_keep_their_number_of_cells():
    table = tables.results(compared(awkward()))
    source = formats.latex(table)
    body = source.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    assert [row.count(" & ") + 1 for row in body] == [len(table.columns)] * len(table.lines)
    assert body[1].startswith(r"a\_b \& c & ")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    found = [compared(awkward()), compared(sweep(), published=PUBLISHED)]
    every = [table for one in found for table in (tables.results(one), *tables.differences(one))]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    source = "\n".join([start, *map(formats.latex, every), r"\end{document}"])
    (tmp_path / "paper.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
