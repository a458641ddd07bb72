import json
import os
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from dualflow.api.inputs import read_for
from dualflow.model.subset import select
from dualflow.report.page import write_report
from tests.report.pages import revive

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def page_data():
    """The data that a page hands to its scripts."""

    def read(path):
        found = re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"))
        return json.loads(found[1], object_hook=revive)

    return read


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """Write a run's report on the test rows of `series`, with these verdicts; give its path."""

    def write(run, series, verdicts=None):
        verdicts = verdicts or dict.fromkeys(run.model.task.graph.edges, "supported")
        checked = pd.DataFrame(list(verdicts), columns=["cause", "effect"])
        checked = checked.assign(verdict=list(verdicts.values()), p_value=0.01, lag=1)
        checked.attrs["notes"] = [f"Checked from {checked['cause'][0]}."]
        path = tmp_path_factory.mktemp("report") / "report.html"
        subset = select(run.model, read_for(run.model, series), None, True)
        write_report(run.model, subset, run.history, checked, path)
        return path

    return write


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
def tabs(browser):
    """A laptop's tab and a phone's, far from the data's time zone, and what went wrong."""
    found, problems = {}, []
    for phone, width in {False: 1366, True: 390}.items():
        size = {"width": width, "height": 800}
        page = browser.new_page(
            offline=True, timezone_id="America/Denver", viewport=size, has_touch=phone
        )
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.is_navigation_request() or problems.append(sent.url))
        found[phone] = page
    return found, problems


@pytest.fixture
def visit(tabs):
    """Open a page, or stay on it. A test fails on an error, a request, markup or overflow."""
    (pages, problems), opened = tabs, []
    problems.clear()

    def open_page(path, phone=False):
        opened.append(page := pages[phone])
        if page.url != path.as_uri():
            page.goto(path.as_uri())
        return page

    yield open_page
    for page in opened:
        page.locator("[aria-busy=true]").first.wait_for(state="detached")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("img, svg a").count() == 0
    assert problems == []
