import html

import pytest
from markdown_it import MarkdownIt

from suites.reporting import formats, latex, output, tables
from suites.reporting.report import Report
from suites.store.manifests import Published
from tests.suites.reporting.made_up import AWKWARD, awkward, compared, saved, seeds, sweep, trial
from tests.suites.reporting.typesetting import needs_latex, typeset

PUBLISHED = {"gcn": [Published(81.5, "Veličković et al.")]}


def test_a_wide_table_is_folded_and_loses_no_cell():
    long = seeds("a_model_with_a_name_this_long", [70, 71, 72])
    table = tables.results(compared(sweep() + long, published=PUBLISHED))
    text = formats.terminal(table, set())
    assert max(map(len, text.splitlines())) <= formats.WIDTH
    assert [cell for line in table.lines for cell in line.cells if cell not in text] == []
    assert text.count("skipped: this graph has no grid") == 1


def test_the_terminal_says_a_note_once():
    table, shown = tables.results(compared(sweep())), set()
    assert "Head: every" in formats.terminal(table, shown)
    assert "Head: every" not in formats.terminal(table, shown)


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
    source = latex.table(table)
    body = source.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    assert [row.count(" & ") + 1 for row in body] == [len(table.columns)] * len(table.lines)
    assert body[4].startswith(r"a\_b \& c & ")


@needs_latex
@pytest.mark.parametrize("name", ["paper.tex", "tables.tex"])
def test_latex_compiles_and_the_papers_table_can_be_cited(tmp_path, scratch, name):
    atlas = [seeds(f"m{n}", [n + 50, n + 51], dataset=d) for n in range(45) for d in ("a", "b")]
    small = awkward() + sweep()
    records = [record for row in atlas for record in row] if name == "paper.tex" else small
    output.write(Report(saved(tmp_path, records, published=PUBLISHED)))
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    source = rf"{start}Table \ref{{tab:thetasx-citation}}.\input{{{name}}}\end{{document}}"
    (tmp_path / "main.tex").write_text(source, "utf-8")
    typeset(tmp_path / "main.tex")
    assert r"\textbf{" in (tmp_path / name).read_text("utf-8")
