"""The pages in headless Chromium. Every test fails on a console error or a request."""

import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from dualflow.report.answers import write_what_if
from tests.systems import EDGES, edge_list, tank, train

NAMES = {
    "rain": "</script><img src=x onerror=alert(1)>",
    "valve": "<b>%{y}</b> $x^2$ &amp;",
    "river": "__proto__",
    "tank": "温度 <a href='x'>é</a>",
    "outflow": "2024-01-01",
}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        required = os.environ.get("DUALFLOW_REQUIRE_BROWSER") == "1"
        (pytest.fail if required else pytest.skip)("Chromium is not installed.")
    root = os.name == "posix" and os.geteuid() == 0
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=FLAGS, chromium_sandbox=not root)


@pytest.fixture
def visit(browser):
    context = browser.new_context(offline=True, timezone_id="America/Denver")
    page, problems = context.new_page(), []
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))

    def open_page(path, width=1366):
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        return page

    yield open_page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("img, svg a").count() == 0
    context.close()
    assert problems == []


@pytest.fixture(scope="module")
def run(browser, tmp_path_factory):
    edges = [(NAMES[cause], NAMES[effect]) for cause, effect in [*EDGES, ("outflow", "river")]]
    folder = tmp_path_factory.mktemp("browser") / "run"
    return train(tank().rename(columns=NAMES), edge_list(edges), folder, data={"horizon": 2})


@pytest.fixture(scope="module")
def report_page(run, report):
    checked = edge_list([(NAMES["valve"], NAMES["tank"]), ("<i>other</i>", NAMES["tank"])])
    checked = checked.assign(verdict=["unsupported", "missing"], lag=pd.array([None, 2], "Int64"))
    checked.attrs["notes"] = [f"Doubtful: {NAMES['rain']}."]
    return report(run, tank().rename(columns=NAMES), checked)


def test_choosing_sorting_and_names_in_the_report(visit, report_page, run):
    page = visit(report_page)
    names, chosen = page.locator("#targets tbody th"), page.locator("#chosen")
    expect(names).to_have_text(run.targets)
    expect(page.locator("#causes ul")).to_contain_text(NAMES["rain"])

    metrics = run.evaluate().groupby("target")["r2"].mean().sort_values().index.tolist()
    for order in (metrics, metrics[::-1]):
        page.get_by_role("button", name="R²").press("Enter")
        expect(names).to_have_text(order)
    names.first.click()
    page.keyboard.press("ArrowDown")
    expect(chosen).to_have_text(metrics[-2])

    page.locator("#filter").fill("温")
    page.keyboard.press("Enter")
    expect(chosen).to_have_text(NAMES["tank"])
    expect(page.locator("#forecast .annotation", has_text=NAMES["valve"])).to_have_count(1)
    assert page.evaluate("byId('forecast').lastChild.data[1].x.at(-1)").startswith(
        tank().index[-1].isoformat()
    )
    page.locator("#forecast .nsewdrag").first.hover(force=True)
    expect(page.locator("#forecast .hoverlayer")).to_contain_text(NAMES["valve"])
    expect(page.locator("#graph .edge.unsupported")).to_contain_text(NAMES["valve"])
    expect(page.locator("#graph .edge.missing")).to_contain_text("<i>other</i>")

    page.get_by_label("Part of the graph").select_option("The whole graph")
    nodes = page.locator("#graph .node")
    assert set(nodes.all_text_contents()) == {*NAMES.values(), "<i>other</i>"}
    top = {name: nodes.filter(has_text=text).bounding_box()["y"] for name, text in NAMES.items()}
    assert top["rain"] < top["river"] < top["tank"] < top["outflow"]
    nodes.filter(has_text="__proto__").click()
    expect(chosen).to_have_text("__proto__")


def test_the_report_fits_a_phone(visit, report_page):
    page = visit(report_page, 390)
    count = "byId('forecast').lastChild.data[1].x.length"
    assert page.evaluate(count) == 80
    page.get_by_label("period").select_option("Part 3 of 6")
    page.get_by_label("horizon").select_option("1 step ahead")
    assert page.evaluate(count) == 14
    expect(page.locator("#val_error .scatterlayer")).to_be_visible()


def test_the_heat_map_names_its_cells(visit, run):
    page = visit(run.folder / "attention" / "heatmap.html")
    page.get_by_label("Layer and head").select_option("Output layer, head 2")
    expect(page.locator(".xtick")).to_have_count(3)
    assert set(page.locator(".xtick").all_text_contents()) == set(run.targets)
    page.locator(".nsewdrag").hover(position={"x": 5, "y": 5}, force=True)
    hovered = page.locator(".hoverlayer")
    expect(hovered).to_contain_text(f"cause: {NAMES['rain']}effect: __proto__")


def test_the_what_if_page(visit, run, tmp_path):
    write_what_if(run.what_if({NAMES["rain"]: 1}, "2024-03-03", 20), {}, tmp_path / "page.html")
    page = visit(tmp_path / "page.html", 390)
    expect(page.locator("h1")).to_have_text(f"Holding {NAMES['rain']} at 1")
    expect(page.locator(".scatterlayer .trace")).to_have_count(8)


def test_the_root_cause_page(visit, run, tmp_path):
    ranking = run.root_cause(start="2024-03-03", out=tmp_path / "page.html")
    page = visit(tmp_path / "page.html", 390)
    expect(page.locator("tbody th")).to_have_text(ranking["node"].tolist())
    expect(page.locator(".js-plotly-plot")).to_have_count(5)
