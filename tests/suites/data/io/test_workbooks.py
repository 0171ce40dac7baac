"""Excel workbooks."""

import datetime

import pytest

EDGES = [["source", "target", "weight"], ["007", 7, 1.5], [7, "Zoë", 1200]]
NODES = [["id", "label", "age"], ["007", "a", 31], [7, "b", None], ["Zoë", "a", 45.5]]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = pytest.importorskip("openpyxl").Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook


def as_csv(rows):
    return "".join(",".join("" if c is None else str(c) for c in row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "saved",
    [
        lambda rows: rows,
        lambda rows: [["Export", None, datetime.date(2024, 5, 1)], [], *rows, []],
        lambda rows: [[], *([None, *row] for row in rows)],
    ],
    ids=["plain", "title", "margins"],
)
def test_sheets_that_are_named_after_their_tables_read_as_csv_does(load, workbook, saved):
    path = workbook(Nodes=saved(NODES), edges=saved(EDGES))
    data = load(edges=path, nodes=path)
    assert data.fingerprint == load(edges=as_csv(EDGES), nodes=as_csv(NODES)).fingerprint
    assert list(data.ids) == ["007", "7", "Zoë"]


def test_several_sheets_are_asked_about(load, answers, workbook):
    path = workbook(**{"First, try": EDGES[:2], "Final": EDGES})
    assert [data.graph.num_arcs for data in answers(edges=path)] == [2, 4]
    assert load(edges=path, sheet=["final"]).graph.num_arcs == 4
    with pytest.raises(ValueError, match="has no sheet 'Third'; it has 'First, try', 'Final'"):
        load(edges=path, sheet=["Third"])


def test_a_cell_with_an_error_is_no_silent_gap(load, workbook):
    path = workbook(nodes=[*NODES, ["x", "b", "#DIV/0!"]])
    with pytest.raises(ValueError, match="row 5: '#ERROR' in column 'age' is not a number"):
        load(edges=as_csv(EDGES), nodes=path)


def test_a_far_cell_is_refused_before_the_sheet_is_filled(load, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="cells, which is the limit"):
        load(edges=tmp_path / "far.xlsx")


def test_a_number_keeps_its_value_beside_text_with_decimal_commas(load, workbook):
    rows = [["id", "label", "size"], [1, 1.234, "1,5"], [2, 2.345, "2,5"], [3, "ND", 3.125]]
    data = load(edges="from,to\n1,2\n", nodes=workbook(nodes=rows), missing=["text"])
    assert data.labels[:2, 0].tolist() == [1.234, 2.345]
    assert data.scaling.centre == [2.375]
