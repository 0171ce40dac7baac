import base64
import contextlib
import os
import re
import signal
import socket
import threading
from xml.etree import ElementTree

import pytest

from suites.tracking import app
from tests.suites.reporting import made_up
from tests.system.processes import Shell, alive, family, free_port

pytestmark = pytest.mark.browser

# More trials than MLflow's page loads at once, and more models than it shows.
SEEDS = 8
RUNS = "MLflow's list of the runs, for a wide window"
MEANS = {"gat": 83.75, "a_b & <b>": 55.5, **{f"m{n}": 60 + n for n in range(15)}}


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    """Yield the one dashboard, which is slow to start, and its port.

    At the end, Ctrl-C must stop it and every process that it started.
    """
    records = [
        record
        for model, mean in MEANS.items()
        for record in made_up.seeds(
            model,
            [mean - 1, mean + 1] * (SEEDS // 2),
            layer="gcn",
            metrics={"equivalence_error": 2.8e-7},
        )
    ]
    with Shell(tmp_path_factory.mktemp("dashboard")) as shell:
        made_up.saved(shell.folder / "out", records)
        port = free_port()
        process = shell.thetasx(f"dashboard --out out --port {port}")
        process.until(lambda: "Ctrl-C stops MLflow" in process.said)
        yield process, port
        processes = family(process.pid)
        process.send_signal(signal.SIGINT)
        process.ends()
        assert not any(map(alive, processes))


@pytest.fixture(scope="module")
def links(dashboard):
    """Return the links that the dashboard printed, by title."""
    process, _ = dashboard
    printed = process.said
    titled = re.findall(r"^(?:.*: )?(.+)\n  (http://127\.0\.0\.1:\S+)$", printed, re.MULTILINE)
    assert [link for _, link in titled] == re.findall(r"http://\S+", printed)
    return dict(titled)


def words(page):
    """Return the page's text, and the labels in its charts."""
    images = [image.get_attribute("src") for image in page.locator("img").all()]
    charts = (ElementTree.fromstring(base64.b64decode(src.partition(",")[2])) for src in images)
    return page.inner_text("body"), {text for chart in charts for text in chart.itertext()}


def test_the_first_link_is_an_index_and_each_page_leads_to_the_others(page, links):
    index, *pages, runs = links
    assert (pages, runs) == (["the report", "by model", "curves", "every trial"], RUNS)
    page.goto(links[index].rstrip("/"))
    for title in pages:
        page.get_by_role("link", name=title).click()
        assert page.url == links[title]
        page.get_by_role("link", name="All pages").click()
        assert page.url == links[index]


@pytest.mark.parametrize(
    ("title", "written", "drawn"),
    [
        ("the report", ["gat has the highest test accuracy (83.75%)"], MEANS),
        ("by model", ["by model"], [*MEANS, "83.75", "55.50", "1,100", "2.00"]),
        ("curves", ["curves"], [*MEANS, "validation accuracy (%)"]),
        (
            "every trial",
            [f"{m} · cora · paper · split 0 · seed 7" for m in MEANS] + ["2.8e-07"],
            [],
        ),
    ],
)
def test_a_link_shows_what_it_promises_also_after_a_reload_and_back(
    page, links, tmp_path, title, written, drawn
):
    def back():
        page.goto(links[RUNS])
        page.go_back()

    for move in (lambda: page.goto(links[title]), page.reload, back):
        move()
        for width in (1500, 390):
            page.set_viewport_size({"width": width, "height": 800})
            text, labels = words(page)
            assert [part for part in written if part not in text] == []
            assert set(drawn) <= labels
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("h1").bounding_box()["width"] > 300
            if move is back:
                page.screenshot(path=tmp_path / f"page-{width}.png")


def test_the_reports_files_are_served_beside_it(page, links):
    page.goto(links["the report"])
    files = page.locator(":is(header, main) a:not([href^='#'])").evaluate_all(
        "all => all.map(one => one.href)"
    )
    assert len(files) > 5
    responses = [page.request.get(file) for file in [links["the report"], *files]]
    answers = {(response.status, response.headers["cache-control"]) for response in responses}
    assert answers == {(200, "no-store")}


def test_a_trial_leads_to_its_run(page, links):
    page.goto(links["every trial"])
    name = "gat · cora · paper · split 0 · seed 3"
    page.get_by_text(name).click()
    page.get_by_text("2.8e-07 pass").first.wait_for()
    assert page.get_by_text(name.removeprefix("gat")).first.is_visible()


def test_mlflows_list_has_the_names_after_a_reload_and_back(page, links, tmp_path):
    def back():
        first.click()
        page.get_by_text("2.8e-07 pass").first.wait_for()
        page.go_back()

    first = page.get_by_role("link", name=re.compile(r"a_b & <b> · [\d.]+% accuracy · cora")).first
    for move in (lambda: page.goto(links[RUNS]), page.reload, back):
        move()
        first.wait_for()
        assert "tags.sweep" in page.url
    page.screenshot(path=tmp_path / "runs.png")


def test_inside_mlflow_the_reports_links_scroll_and_none_is_dead(page, links, tmp_path):
    root, _, state = links[RUNS].partition("?")
    page.goto(f"{root}?workflowType=machine_learning&searchFilter=tags.kind%3D'summary'")
    page.get_by_role("link", name="summary · citation · 17 models · 136 trials").click()
    page.wait_for_url(re.compile("/runs/."))
    page.goto(f"{page.url.partition('?')[0]}/artifacts/report.html?{state}")
    report = page.frame_locator("iframe")
    report.get_by_role("link", name="Equivalence").click()
    page.screenshot(path=tmp_path / "attached.png")
    assert abs(report.locator("#equivalence").evaluate("e => e.getBoundingClientRect().top")) < 50
    assert report.locator("a[href]:not([href^='#'])").count() == 0
    assert "in MLflow's list of artifacts" in report.locator("header").inner_text()


@contextlib.contextmanager
def serving(folder, port):
    """Serve the dashboard's pages without MLflow, which takes long to start."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app.pages(folder), lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def test_a_restart_on_other_results_shows_those_in_the_same_browser(browser, tmp_path):
    # The `page` fixture has its requests routed, which turns the browser's cache off.
    caching, port = browser.new_page(), free_port()
    for results in ("first", "second"):
        report = tmp_path / results / "report.html"
        report.parent.mkdir()
        report.write_text(results)
        os.utime(report, (1e9, 1e9))  # unless told otherwise, it is kept for a tenth of its age
        with serving(report.parent, port):
            caching.goto("about:blank")
            caching.goto(f"http://127.0.0.1:{port}/report.html")
            assert caching.inner_text("body") == results
    caching.close()


def test_the_server_listens_on_loopback_only(dashboard):
    process, port = dashboard
    sockets = [end for member in family(process.pid) for end in member.net_connections()]
    assert {end.laddr for end in sockets if end.status == "LISTEN"} == {("127.0.0.1", port)}
