import shutil

import pytest

from suites.reporting import output
from tests.suites.reporting import made_up

pytestmark = pytest.mark.browser


def written(factory, records):
    """The page alone in a folder, as when it has been mailed."""
    results = made_up.saved(factory.mktemp("results"), records)
    output.write(results)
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
    assert len(widths) == 5  # scores, differences, costs, curves and S
    assert min(widths) > 300


def test_the_finding_and_the_table_are_on_the_first_screen(page, report):
    page.goto(report.as_uri())
    finding, table = page.locator(".finding"), page.locator("#comparison-1 table").first
    assert "gat has the highest test accuracy (81.80%" in finding.inner_text()
    assert "no detectable difference from gcn" in finding.inner_text()
    assert "81.10 ± 0.85" in table.locator("tr", has_text="gcn").first.inner_text()
    assert "skipped: this graph has no grid" in table.inner_text()
    box = table.bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]


def test_each_link_leads_to_its_section(page, report):
    page.goto(report.as_uri())
    links = page.locator("header a").all()
    assert len(links) == 4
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
    assert names == [*made_up.AWKWARD, "broken"]
    assert page.locator("script, b, i, img[src=x]").count() == 0
    assert page.locator(".warning").count() == 0  # every figure could be drawn
