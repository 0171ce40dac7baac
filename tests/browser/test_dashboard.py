import re
import signal

import pytest

from tests.suites.reporting import made_up
from tests.system.processes import Shell, alive, family, free_port

pytestmark = pytest.mark.browser

# More trials than MLflow's page loads at once. No trial has its model's mean.
SEEDS = 36
MEANS = {"gcn": 81.25, "gat": 83.75, "a_b & <b>": 55.5}
SIZES = {"gcn": 1100, "gat": 9000, "a_b & <b>": 4000}


def started(shell, port):
    process = shell.thetasx(f"dashboard --out out --port {port}")
    process.until(lambda: "Ctrl-C stops MLflow" in process.said)
    return process


@pytest.fixture(scope="module")
def links(tmp_path_factory):
    records = [
        record
        for model, mean in MEANS.items()
        for record in made_up.seeds(
            model,
            [mean - 1, mean + 1] * (SEEDS // 2),
            layer="gcn",
            metrics={"parameters": SIZES[model], "step_ms": SIZES[model] / 200},
        )
    ]
    with Shell(tmp_path_factory.mktemp("dashboard")) as shell:
        made_up.saved(shell.folder / "out", records)
        said = started(shell, free_port()).said
        yield dict(re.findall(r"^(?:.*: )?(.+)\n  (http://127\.0\.0\.1:\S+)$", said, re.MULTILINE))


def chart(page, title):
    card = page.get_by_test_id("experiment-view-compare-runs-card").filter(has_text=title)
    card.scroll_into_view_if_needed()
    card.locator(".main-svg .trace").first.wait_for(state="attached")
    return card.locator(".js-plotly-plot")


def test_a_new_user_lands_on_bars_of_each_models_figures(page, links, tmp_path):
    page.goto(links["by model"])
    expected = {
        "test_accuracy_percent_by_model": MEANS,
        "parameters_by_model": SIZES,
        "cpu_step_ms_by_model": {model: size / 200 for model, size in SIZES.items()},
    }
    for title, values in expected.items():
        bars = chart(page, title).evaluate("plot => plot.data.flatMap(trace => trace.x)")
        assert sorted(bars) == pytest.approx(sorted(values.values()))
    page.screenshot(path=tmp_path / "models.png")
    for model in MEANS:
        assert page.get_by_text(model).first.is_visible()


def test_the_curves_have_a_line_for_each_model(page, links, tmp_path):
    page.goto(links["curves"])
    plot = chart(page, "curve/validation_accuracy")
    page.wait_for_function("plot => plot.data.some(t => t.y?.length)", arg=plot.element_handle())
    page.screenshot(path=tmp_path / "curves.png")
    # MLflow draws a group's range too, which for one trial is its line again.
    lines = set(map(tuple, plot.evaluate("plot => plot.data.filter(t => !t.fill).map(t => t.y)")))
    assert [len(line) for line in lines] == [20] * len(MEANS)
    ends = sorted(100 * line[-1] for line in lines)
    assert ends == pytest.approx(sorted(MEANS.values()), abs=3)


def test_trials_have_readable_names_and_their_scores(page, links, tmp_path):
    page.goto(links["every trial"])
    page.get_by_text("a_b & <b> · cora · paper · split 0 · seed 0").wait_for()
    page.get_by_text("0.545", exact=True).first.wait_for()
    page.screenshot(path=tmp_path / "trials.png")
    assert page.get_by_role("columnheader").filter(has_text="test_accuracy").first.is_visible()


def test_the_summary_run_shows_the_report(page, links, tmp_path):
    page.goto(links["the report"])
    finding = page.frame_locator("iframe").locator(".finding")
    assert "gat has the highest test accuracy (83.75%)" in finding.inner_text()
    page.screenshot(path=tmp_path / "summary.png")
    assert page.get_by_text("summary · citation · 3 models · 108 trials").first.is_visible()


def test_the_server_listens_on_loopback_only_and_ends_with_ctrl_c(tmp_path):
    with Shell(tmp_path) as shell:
        made_up.saved(tmp_path / "out", made_up.seeds("gcn", [80]))
        process = started(shell, port := free_port())
        processes = family(process.pid)
        sockets = [one for member in processes for one in member.net_connections()]
        assert {one.laddr for one in sockets if one.status == "LISTEN"} == {("127.0.0.1", port)}
        process.send_signal(signal.SIGINT)
        process.ends()
        assert not any(map(alive, processes))
