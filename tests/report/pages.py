"""Names that break careless pages, and ways to look into a page."""

import base64

import numpy as np
import pandas as pd

NAMES = {
    "rain": "</script><img src=x onerror=alert(1)>",
    "valve": "<b>%{y}</b> $x^2$ &amp;",
    "river": "__proto__",
    "tank": "温度 <a href='x'>é</a>",
    "outflow": "2024-01-01",
}


def revive(value):
    if "packed" in value:
        stored = np.frombuffer(base64.b64decode(value["bytes"]), value["packed"])
        return value["zero"] + value["scale"] * stored.astype(float).reshape(value["shape"])
    if "codes" in value:
        return [[*value["levels"], None][code] for code in value["codes"]]
    if "fields" in value:
        return pd.DataFrame(dict(zip(value["fields"], value["columns"], strict=True)))
    return value


def ranges(page, within):
    """The ranges of x and y in the first plot, once it has been drawn."""
    page.locator(f"{within} [aria-busy=true]").first.wait_for(state="detached")
    plot = page.locator(f"{within} .plot").first
    return plot.evaluate("({ layout }) => [layout.xaxis.range, layout.yaxis.range]")
