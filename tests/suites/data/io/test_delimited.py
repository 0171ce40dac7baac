"""A table as people save it reads as the clean one does, or is refused with the cause."""

import gzip
import io
import re
import unicodedata

import numpy as np
import pytest

from suites.data.io import delimited
from suites.data.io.text import of_stream

EDGES = "source,target,weight\nann,bob,1.5\nbob,007,2\n007,7,0.125\n7,NA,1200.5\nNA,Zoë,3\n"
NODES = (
    "id,age,score,label\nann,31,1234.5,red\nbob,45,0.25,blue\n007,22,-3.75,red\n"
    "7,58,12.5,blue\nNA,40,7.5,red\nZoë,36,2500.125,blue\n"
)
WEIGHTS = [1.5, 2, 0.125, 1200.5, 3]


def rows(change):
    return lambda text: "".join(change(row) + "\n" for row in text.splitlines())


def inserted(line):
    return lambda text: "\n".join([*text.split("\n")[:3], line, *text.split("\n")[3:]])


def european(text):
    return text.replace(",", ";").replace(".", ",")


def thousands(text, sign):
    return re.sub(r"\b(\d)(\d{3}[.,]\d)", rf"\1{sign}\2", text)


FORMS = {
    "clean": str,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "no last line end": str.rstrip,
    "blank rows": lambda text: "\n" + inserted("\n \t \n,,")(text) + "\n\n",
    "comments": lambda text: (
        '# a, b; "c\n%\n' + inserted('# one, two, "three, four, five\n#six')(text)
    ),
    "title": lambda text: "Export of May\n\n" + text,
    "padded title": lambda text: "Export,,\n,,\n" + text,
    "details": lambda text: "Made,2024-05-01\nBy,Ann\n" + text,
    "sep line": lambda text: "sep=;\n" + european(text),
    "fence": lambda text: f"```csv\n{text}```\n",
    "commented header": lambda text: "# " + text,
    "upper-case header": lambda text: re.sub(".*", lambda found: found[0].upper(), text, count=1),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "thousands points": lambda text: thousands(european(text), "."),
    "thousands spaces": lambda text: thousands(european(text), "\u00a0"),
    "thousands commas": lambda text: thousands(text.replace(",", "\t"), ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned": rows(lambda row: "  " + row.replace(",", "   ") + " "),
    "spaces and decimal commas": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted": rows(lambda row: '"' + row.replace(",", '", "') + '"'),
    "padded cells": lambda text: text.replace(",", " , "),
    "last separator": rows(lambda row: row + ","),
    "reversed columns": rows(lambda row: ",".join(row.split(",")[::-1])),
    "row numbers": lambda text: "".join(
        f"{i - 1 if i else ''},{row}\n" for i, row in enumerate(text.splitlines())
    ),
    "true minus": lambda text: text.replace("-", "−"),
    "split accents": lambda text: unicodedata.normalize("NFD", text),
}


def check(data, arcs):
    forward = {(i, i + 1): weight for i, weight in enumerate(WEIGHTS)}
    assert arcs(data) == forward
    assert [data.classes[label] for label in data.labels] == ["red", "blue"] * 3
    raw = np.array([[31, 45, 22, 58, 40, 36], [1234.5, 0.25, -3.75, 12.5, 7.5, 2500.125]]).T
    scaled = (raw - raw.mean(0)) / raw.std(0)
    np.testing.assert_allclose(np.sort(data.features), np.sort(scaled), rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("table", ["edges", "nodes"])
def test_a_saved_form_reads_as_the_clean_table(load, arcs, form, table):
    files = {"edges": EDGES, "nodes": NODES}
    files[table] = (f"{table}.txt", FORMS[form](files[table]))
    check(load(**files, label="label", directed=True), arcs)


@pytest.mark.parametrize("form", ["clean", "decimal commas", "aligned", "title", "comments"])
def test_tables_without_headers(load, arcs, form):
    edges, nodes = (FORMS[form](text.partition("\n")[2]) for text in (EDGES, NODES))
    if form == "title":
        edges, nodes = "Edges" + edges[13:], "Nodes" + nodes[13:]
    check(load(edges=edges, nodes=nodes, label="4", directed=True), arcs)


def test_a_cell_may_run_over_lines_and_blocks(load, arcs, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    edges = rows(lambda row: row + ';"two\nlines"')(european(EDGES))
    edges = edges.replace('"two\nlines"', "remark", 1)
    check(load(edges=edges, nodes=thousands(european(NODES), "."), directed=True), arcs)


@pytest.mark.parametrize("length", [7, 8, 9, 100])
def test_long_ids_below_the_first_rows_are_not_cut(load, length):
    stem = "x" * (length - 1)
    assert load(edges="1,2\n" * 1100 + f"{stem}a,{stem}b\n{stem}c,1\n").graph.num_vertices == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_encoding_needs_no_flag(load, arcs, encoding):
    data = load(edges=EDGES.encode(encoding), nodes=NODES.encode(encoding), directed=True)
    check(data, arcs)
    assert data.ids[-1] == "Zoë"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_no_text_is_misread_for_its_letters(load, encoding):
    random = np.random.default_rng(0)
    letters = list("abc019é€ßñ°µ±×ØŒ")
    if encoding != "cp1252":
        letters += "北京Жλ😀Ł"
    for _ in range(100):
        ids = {"x" + "".join(random.choice(letters, random.integers(1, 5))) for _ in range(3)}
        table = "from,to\n" + "".join(f"{name},{name}\n" for name in ids)
        content = table.encode(encoding)
        assert of_stream(io.BytesIO(content), "edges.csv", len(content)).decode() == table
    assert set(load(edges=content).ids) == ids


def test_padding_inside_quotes_is_kept(load):
    assert list(load(edges='from, to\n"a, b", "c,  d"\n').ids) == ["a, b", "c,  d"]


def test_gzip_and_odd_paths(load, arcs):
    edges = ("it's [a] é*/E.CSV.GZ", gzip.compress(EDGES.encode()))
    data = load(edges=edges, nodes=NODES, directed=True)
    check(data, arcs)
    assert data.name == "E"


def test_what_is_skipped_is_reported(load, noted):
    data = load(edges='My graph\n\nsource,target,text\n# one\na,b,"x\ny"\n# two\n')
    assert " 1 row " in noted(data, "title_rows", "edges.csv").text
    assert "'My graph'" in noted(data, "title_rows").text
    assert " 2 " in noted(data, "comment_lines", "edges.csv").text


@pytest.mark.parametrize("sign", [",", " ", "\t"])
def test_ids_may_hold_a_comment_sign(load, arcs, sign):
    edges = "#python,#rust\n#rust,C#\nC#,#python\n".replace(",", sign)
    assert len(arcs(load(edges=edges, directed=True))) == 3


@pytest.mark.parametrize("sign", [",", " "])
@pytest.mark.parametrize("padding", [0, 1500])
@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("a,b,heavy", "'heavy' in column 'weight' is not a number"),
        ("a,b,nan", "'nan' in column 'weight' is not a number"),
        ("a,b,-2", "'-2' in column 'weight' is no weight"),
        ("a,b,1e999", "is no weight"),
        ("a,z,1", "the id 'z' is not in"),
        ("a", "an empty cell in column 'target' is no id"),
        ("a,b,1,5", "cells"),
        ('a,"b,1', "a quote is never closed"),
        ('a,"b,1\na,b",1', "is a quote left open"),
        ("source,target,weight", "repeats the header"),
        ("a,b\0c,1", "a NUL character"),
    ],
)
def test_a_bad_row_is_named_by_its_line(load, monkeypatch, sign, padding, row, fault):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    text = "Title\n\nsource,target,weight\n\n# c\n" + "a,b,1\n" * padding + f"\nb,a,1\n{row}\n"
    with pytest.raises(ValueError, match=rf"edges\.csv, row {8 + padding}: .*{fault}"):
        load(edges=text.replace(",", sign), nodes="id,label\na,x\nb,y\n")


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_an_ambiguous_number_asks_for_the_mark(load, cell):
    edges = f"source;target;weight\na;b;{cell}\n"
    with pytest.raises(ValueError, match=rf"row 2: '{cell}' .* --decimal"):
        load(edges=edges)
    small, large = ("comma", "point") if "," in cell else ("point", "comma")
    assert load(edges=edges, decimal=small).graph.weight[0] == 1.234
    assert load(edges=edges, decimal=large).graph.weight[0] == 1234


def test_a_decimal_comma_below_the_first_rows(load):
    edges = "source;target;weight\n" + "a;b;1\n" * 1500 + "b;c;2,5\n"
    assert load(edges=edges, directed=True).graph.weight.tolist() == [1500, 2.5]
    with pytest.raises(ValueError, match=r"row 1502: '2,500' .* --decimal"):
        load(edges=edges.replace("2,5", "2,500"))


def test_an_unclear_first_row_asks_for_the_flag(load):
    edges = "person,friend\nann,bob\nbob,eve\n"
    with pytest.raises(ValueError, match=r"row 1: .* is a header: pass --header"):
        load(edges=edges)
    with pytest.raises(ValueError, match="pass --header edges,nodes if it is"):
        load(edges=edges, nodes="person,team\nann,a\nbob,b\neve,c\n")
    assert load(edges=edges, header=["edges"]).graph.num_vertices == 3
    assert load(edges=edges, header=["none"]).graph.num_vertices == 5
    assert load(edges=edges, edge_columns=["person", "friend"]).graph.num_vertices == 3


def test_a_first_row_whose_id_comes_again_is_an_edge(load):
    edges = "ann,bob\n" + "eve,joe\n" * 1500 + "eve,ann\n"
    assert load(edges=edges).graph.num_arcs == 6


@pytest.mark.parametrize(
    ("contents", "fault"),
    [
        (b"", "is empty"),
        (b"# nothing\n\n", "is empty"),
        (b"source,target\n", "no rows below its header"),
        (b"source,target", "no rows below its header"),
        (b"a,\x81\n", "not text in UTF-8, UTF-16 or Windows-1252"),
        (b"1\n2\n", "has one column"),
        (b'"from" "to"\n"1" 5 6\n"2" 6 7\n', "row 2: more cells than the 2 columns"),
        (("e.csv.gz", gzip.compress(b"1,2\n" * 99)[:-9]), "not a whole gzip file"),
        (("e.xlsx", b"PK"), "can't be read as an Excel workbook"),
        (("e.xls", b"PK"), "save it as CSV"),
    ],
)
def test_what_is_no_table(load, contents, fault):
    with pytest.raises(ValueError, match=fault):
        load(edges=contents)


def test_a_short_row_of_vertices_is_refused(load):
    with pytest.raises(ValueError, match="row 3: 2 cells, where the table has 3 columns"):
        load(edges="1,2\n", nodes="id label age\n1 a 30\n2 40\n")
