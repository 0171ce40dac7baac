from unittest import mock

import pytest

from suites import cli
from suites.data import skills

pytestmark = pytest.mark.browser


def test_the_four_answers_are_on_the_first_screen_and_lead_to_their_evidence(page, tmp_path):
    flags = "pyg:SGConv --datasets digits_500 --epochs 2 --seeds 2 --tune 1 --no-tracking --out"
    with mock.patch.object(skills, "DRAWS", (2, 1, 1)):
        assert cli.command("assess", [*flags.split(), str(tmp_path)]) == 0
    page.goto((tmp_path / "report.html").as_uri())

    *_, last = answers = page.locator("header .finding").all()
    assert len(answers) == 4
    assert last.bounding_box()["y"] + last.bounding_box()["height"] < page.viewport_size["height"]
    for answer in answers:
        section = page.locator(answer.locator("a").get_attribute("href"))
        assert answer.inner_text().endswith(section.locator(".finding").inner_text())
    widths = page.locator("img").evaluate_all("images => images.map(one => one.naturalWidth)")
    assert len(widths) == 5  # its traced S, the relative's, the map, the response and the gaps
    assert min(widths) > 300

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
