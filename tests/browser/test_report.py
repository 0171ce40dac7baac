import base64
import re
import shutil
from unittest import mock

import pytest

from suites.reporting import charts, output
from suites.reporting.report import Report
from tests.suites.reporting import made_up

pytestmark = pytest.mark.browser


def written(factory, records):
    """Return the page, alone in a folder, as when it has been mailed."""
    about = "The task is to tell papers apart."
    results = made_up.saved(factory.mktemp("results"), records, about=about)
    output.write(Report(results))
    return shutil.copy(results.folder / "report.html", factory.mktemp("mailed") / "report.html")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return written(tmp_path_factory, made_up.sweep())


def test_the_report_opens_alone_and_offline_with_every_figure(page, report, tmp_path):
    loaded, complaints = [], []
    page.on("request", lambda request: loaded.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri())
    page.screenshot(path=tmp_path / "report.png", full_page=True)

    assert [url for url in loaded if not url.startswith("data:")] == [report.as_uri()]
    assert not complaints
    widths = page.locator("img").evaluate_all("images => images.map(one => one.naturalWidth)")
    assert len(widths) == 8  # gaps, scores, curves, size, time and three layers' S
    assert min(widths) > 300


def test_the_finding_and_the_table_are_on_the_first_screen(page, report):
    page.goto(report.as_uri())
    finding, table = page.locator(".finding"), page.locator("#comparison-1 table").first
    assert "gat has the highest test accuracy (81.80%" in finding.inner_text()
    assert "no detectable difference from the best: gcn" in finding.inner_text()
    assert "tell papers apart" in finding.inner_text()
    assert "the model without edges, fc" in finding.inner_text()
    assert "81.10 ± 0.85" in table.locator("tr", has_text="gcn").first.inner_text()
    assert "skipped: this graph has no grid" in table.inner_text()
    box = table.bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]


def test_each_link_leads_to_its_section(page, report):
    page.goto(report.as_uri())
    links = page.locator("header a[href^='#']").all()
    assert len(links) == 5
    for link in links:
        link.click()
        top = page.locator(link.get_attribute("href")).bounding_box()["y"]
        assert -1 <= top < page.viewport_size["height"]


def test_on_a_phone_only_the_tables_scroll_sideways(page, report, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report.as_uri())
    page.screenshot(path=tmp_path / "phone.png")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_awkward_names_stay_text(page, tmp_path_factory, tmp_path):
    page.goto(written(tmp_path_factory, made_up.awkward()).as_uri())
    page.screenshot(path=tmp_path / "awkward.png", full_page=True)
    names = page.locator("#comparison-1 table").first.locator("tbody th").all_inner_texts()
    assert names == [*reversed(made_up.AWKWARD), "broken"]
    assert page.locator("main script, header script, b, i, img[src=x]").count() == 0
    assert page.locator(".warning").count() == 0  # every figure could be drawn


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Return a page with forty rows, and eight data sets side by side."""
    records = [
        record
        for dataset, models in {"cora": 40, **{f"a_long_name_{n}": 2 for n in range(7)}}.items()
        for n in range(models)
        for record in made_up.seeds(
            f"model-number-{n}", [50 + n, 51 + n], layer="gcn", dataset=dataset
        )
    ]
    with mock.patch.object(charts, "charts", return_value=[]):
        return written(tmp_path_factory, records)


def test_on_a_phone_a_long_table_keeps_its_names_and_its_heading(page, large, tmp_path):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(large.as_uri())
    box = page.locator("#comparison-1 .wide").first
    box.evaluate("box => { box.scrollIntoView(); box.scrollTo(1e4, 1e4) }")
    page.screenshot(path=tmp_path / "scrolled.png")
    assert box.evaluate("box => box.scrollLeft > 0 && box.scrollTop > 0")
    for cell in (
        "tbody tr:last-child th",
        "thead th:last-child",
        "tbody tr:last-child td:last-child",
    ):
        at = box.locator(cell).bounding_box()
        assert 0 <= at["x"] < at["x"] + at["width"] <= 391
        assert -1 <= at["y"] < 700
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_in_print_no_table_is_cut(page, large, tmp_path):
    page.set_viewport_size({"width": 680, "height": 900})  # A4, less its margins
    page.goto(large.as_uri())
    page.emulate_media(media="print")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    cut = "box => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight"
    assert not page.locator(".wide").evaluate_all(f"boxes => boxes.some({cut})")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680


def test_a_copied_table_has_one_line_for_its_heading(page, report):
    page.goto(report.as_uri())
    select = "one => { getSelection().selectAllChildren(one); return String(getSelection()) }"
    head, first, *_ = (
        page.locator("#comparison-1 table").first.evaluate(select).strip().splitlines()
    )
    assert head.split("\t")[:2] == ["model", "test accuracy %"]
    assert first.split("\t")[:2] == ["gat", "81.80 ± 0.72"]
    assert head.count("\t") == first.count("\t")


def test_on_a_phone_every_figures_text_can_be_read(page, report):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report.as_uri())
    for image in page.locator("img").all():
        svg = base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()
        smallest = min(map(float, re.findall(r"font(?:-size)?: (?:700 )?([\d.]+)px", svg)))
        drawn = float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        assert image.bounding_box()["x"] + image.bounding_box()["width"] <= 390
        assert smallest * image.bounding_box()["width"] / drawn >= 9.5
