import base64
import json
import re

import numpy as np
import pytest

from dualflow.api.inputs import read_for
from dualflow.causal.discovery.graph_check import check_graph
from dualflow.model.subset import select
from dualflow.report.page import write_report


def revive(value):
    if "packed" in value:
        return np.frombuffer(base64.b64decode(value["bytes"]), value["packed"])
    return dict(zip(value["fields"], value["columns"], strict=True)) if "fields" in value else value


@pytest.fixture(scope="session")
def page_data():
    """The data that a page hands to its scripts."""

    def read(path):
        found = re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"))
        return json.loads(found[1], object_hook=revive)

    return read


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """Write a run's report on the test rows of `series`, and return its path."""

    def write(run, series, checked=None):
        path = tmp_path_factory.mktemp("report") / "report.html"
        subset = select(run.model, read_for(run.model, series), None, True)
        if checked is None:
            checked = check_graph(run.model, select(run.model, subset.table, "all", True))
        write_report(run.model, subset, run.history, checked, path)
        return path

    return write
