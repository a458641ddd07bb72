"""The report in headless Chromium. The tests share its tab, so each sets what it relies on."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.report.pages import NAMES, ranges
from tests.systems import EDGES, edge_list, tank, train

SERIES = tank().assign(inlet_turbidity=np.random.default_rng(2).standard_normal(400).cumsum())
SERIES = SERIES.rename(columns=NAMES)
GRAPH = [(NAMES[cause], NAMES[effect]) for cause, effect in [*EDGES, ("outflow", "river")]]
VERDICTS = dict.fromkeys(GRAPH, "supported") | {
    (NAMES["valve"], NAMES["tank"]): "unsupported",
    ("<i>other</i>", NAMES["tank"]): "missing",
}


@pytest.fixture(scope="module")
def run(browser, tmp_path_factory):
    targets = [NAMES["river"], NAMES["tank"], NAMES["outflow"], "inlet_turbidity"]
    folder = tmp_path_factory.mktemp("browser") / "run"
    return train(SERIES, edge_list(GRAPH), folder, data={"horizon": 3, "targets": targets})


@pytest.fixture(scope="module")
def path(run, report):
    return report(run, SERIES, VERDICTS)


@pytest.fixture(scope="module")
def predicted(run):
    rows = run.predict(SERIES)
    return rows[rows["target"] == NAMES["tank"]].set_index(["horizon", "time"])


def at_tank(page):
    """The page at the target "tank", 3 steps ahead, over the whole period."""
    page.locator("#targets tr", has_text=NAMES["tank"]).click()
    page.get_by_label("Horizon", exact=True).select_option("3 steps ahead")
    page.get_by_label("Whole period").click()
    return page


def figures(locator):
    return [float(text.replace("−", "-").split()[0]) for text in locator.all_text_contents()]


def test_it_opens_with_the_worst_target_and_says_why(visit, path, run):
    page = visit(path)
    squares = (
        run.evaluate().set_index("target")[["rmse", "rmse_last"]].pow(2).groupby(level=0).sum()
    )
    worst_first = (squares["rmse"] / squares["rmse_last"]).sort_values(ascending=False).index
    expect(page.locator("#targets tbody bdi")).to_have_text(list(worst_first))
    expect(page.locator("#chosen")).to_have_text("inlet_turbidity")
    expect(page.locator("#targets tbody th").first).to_contain_text("no cause")
    expect(page.locator("#weak")).to_contain_text("inlet_turbidity")
    expect(page.locator("#reads")).to_contain_text("5 edges, as given")
    coverage = run.evaluate().groupby("target")["coverage"].mean()[worst_first]
    shown = page.locator("#targets td.coverage").all_text_contents()
    assert [int(text[:-1]) for text in shown] == pytest.approx(list(100 * coverage), abs=0.51)


def test_sorting_searching_and_choosing_by_keyboard(visit, path, run):
    page = visit(path)
    names, scroller = page.locator("#targets tbody bdi"), page.locator("#targets .scroll")
    order = run.evaluate().groupby("target")["r2"].mean().sort_values().index.tolist()
    for wanted in (order, order[::-1]):
        scroller.evaluate("box => { box.style = 'flex: none; height: 70px'; box.scrollTop = 50 }")
        page.get_by_role("button", name="R²").press("Enter")
        expect(names).to_have_text(wanted)
        expect(scroller).to_have_js_property("scrollTop", 0)
    scroller.evaluate("box => box.style = ''")
    names.first.click()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#chosen")).to_have_text(order[-2])

    search = page.get_by_label("Find a target")
    for words, name in {"Inlet turbidity": "inlet_turbidity", "温 E": NAMES["tank"]}.items():
        search.fill(words)
        expect(names).to_have_text([name])
        search.press("Enter")
        expect(page.locator("#chosen")).to_have_text(name)
    search.fill("")


def test_figures_and_causes_follow_the_horizon_and_the_zoom_survives(visit, path, run):
    page = at_tank(visit(path))
    horizon = page.get_by_label("Horizon", exact=True)
    expect(horizon.locator("option")).to_have_text([re.compile(f"{n} step") for n in (1, 2, 3)])
    page.get_by_label("Zoom in").click()
    zoomed, sizes = ranges(page, "#forecast")[0], []
    for row in run.evaluate().query("target == @NAMES['tank']").itertuples():
        horizon.select_option(index=row.horizon - 1)
        expect(page.locator("#facts")).to_contain_text(f"RMSE {row.rmse:.3g} ")
        expect(page.locator("#by-horizon .legend")).to_contain_text(f"value {row.rmse_last:.3g}")
        expect(page.locator("#inputs-title")).to_contain_text(f"{row.horizon} step")
        sizes.append(tuple(page.locator("#inputs td.number").all_text_contents()))
        assert ranges(page, "#forecast")[0] == zoomed
    assert len(set(sizes)) == 3


def test_dragging_zooms_and_rescales_the_values(visit, path):
    page = at_tank(visit(path))
    page.locator("#forecast .plot").first.hover(position={"x": 300, "y": 50})
    (start, end), (low, high) = ranges(page, "#forecast")
    page.mouse.down()
    page.locator("#forecast .plot").first.hover(position={"x": 340, "y": 50})
    page.mouse.up()
    (first, last), (bottom, top) = ranges(page, "#forecast")
    assert start < first < last < end
    assert top - bottom < high - low
    assert first.startswith(page.get_by_label("From", exact=True).input_value())


def test_the_keyboard_zooms_to_dates_and_reads_values_that_add_up(visit, path, predicted):
    page = at_tank(visit(path))
    page.get_by_label("From", exact=True).fill("2024-03-03T10:00")
    page.get_by_label("To", exact=True).fill("2024-03-03T12:00")
    assert ranges(page, "#forecast")[0] == ["2024-03-03T10:00:00.000", "2024-03-03T12:00:00.000"]
    chart = page.locator("#forecast .chart")
    chart.press("ArrowLeft")
    expect(chart.locator(".moment")).to_have_text("2024-03-03 11:50")
    actual, forecast, lower, _, *parts = figures(chart.locator(".legend b"))
    row = predicted.loc[(3, "2024-03-03 11:50")]
    wanted = row[["actual", "prediction", "lower"]].tolist()
    assert [actual, forecast, lower] == pytest.approx(wanted, abs=0.01)
    constant = re.search(r"constant of (\S+)", chart.locator("h4").text_content())[1]
    assert float(constant.replace("−", "-")) + sum(parts) == pytest.approx(forecast, abs=0.03)
    expect(chart).to_contain_text(NAMES["valve"])

    chart.press("Enter")
    expect(page.locator("#fan-title")).to_have_text("The forecast from 2024-03-03 11:20")
    assert figures(page.locator("#fan .legend b")) == pytest.approx(wanted, abs=0.01)
    page.get_by_label("Origin").press("ArrowRight")
    expect(page.locator("#fan-title")).to_have_text("The forecast from 2024-03-03 11:30")


def test_every_edge_has_its_verdict_in_a_table(visit, path):
    page = visit(path)
    rows = page.locator("#verdicts tbody tr")
    expect(rows).to_have_count(len(VERDICTS))
    expect(page.locator("#edges ul")).to_contain_text(NAMES["rain"])
    page.get_by_label("Find an edge").fill("other")
    expect(rows.locator(".verdict")).to_have_text(["missing"])
    page.get_by_label("Find an edge").fill("")
    page.get_by_label("Verdict").select_option("unsupported (1)")
    expect(rows.locator("th")).to_have_text([NAMES["valve"]])


def test_choosing_a_node_brings_its_chart_into_view(visit, path):
    page = at_tank(visit(path))
    expect(page.locator("#graph .edge.unsupported")).to_contain_text(NAMES["valve"])
    expect(page.locator("#graph .edge.missing")).to_contain_text("<i>other</i>")
    page.get_by_label("Part of the graph").select_option("The whole graph")
    nodes = page.locator("#graph .node")
    assert set(nodes.all_text_contents()) == {*NAMES.values(), "<i>other</i>"}
    nodes.last.hover()
    expect(page.locator("#chosen")).not_to_be_in_viewport()
    nodes.filter(has_text="__proto__").click()
    expect(page.locator("#chosen")).to_have_text("__proto__")
    expect(page.locator("#forecast .plot").first).to_be_in_viewport(ratio=1)


def test_the_heat_map_follows_the_target_and_can_be_searched(visit, path):
    page = at_tank(visit(path))
    expect(page.locator("#heat .effect").first).to_have_text(NAMES["tank"])
    page.locator("#heat .cell").first.hover()
    expect(page.locator("#heat .moment")).to_have_text(re.compile(r"→ 温度.*: [+−]?\d+%"))
    page.get_by_label("What the heat map shows").select_option("Attention")
    page.get_by_label("Find a cause or effect").fill("inlet turbidity")
    expect(page.locator("#heat .cell")).to_have_text(["1.00"])


def test_a_finger_reads_and_zooms_on_a_phone(visit, path, predicted):
    page = at_tank(visit(path, phone=True))
    page.locator("#forecast .plot").first.tap()
    moment = page.locator("#forecast .moment").text_content()
    assert "2024-03-03 10" < moment < "2024-03-03 12"
    actual = figures(page.locator("#forecast .legend b"))[0]
    assert actual == pytest.approx(predicted["actual"][3, moment], abs=0.01)
    for _ in range(3):
        page.get_by_label("Zoom in").tap()
    first, last = ranges(page, "#forecast")[0]
    assert "2024-03-03T09" < first < moment.replace(" ", "T") < last < "2024-03-03T13"

    cell = page.locator("#heat .cell").first
    width = cell.bounding_box()["width"]
    page.get_by_label("Smaller cells").tap()
    assert cell.bounding_box()["width"] < width
    cell.tap()
    expect(page.locator("#heat .moment")).to_contain_text("→ 温度")


def test_the_exported_heat_map_names_its_cells(visit, run):
    page = visit(run.folder / "attention" / "heatmap.html")
    page.get_by_label("What the heat map shows").select_option("Output layer, head 2")
    assert set(page.locator(".effect").all_text_contents()) == set(run.targets)
    expect(page.get_by_label(f"{NAMES['rain']} → __proto__: 0.")).to_have_count(1)


def test_the_validation_curve_is_not_magnified_beyond_a_tie(visit, run, report):
    history = run.history.assign(val_error=1 - 1e-6 * run.history["epoch"])
    page = visit(report(SimpleNamespace(model=run.model, history=history), SERIES))
    page.locator("#val_error .plot").hover()
    low, high = ranges(page, "#val_error")[1]
    assert low < 0.99 < 1 < high
