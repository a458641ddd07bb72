import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "dualflow"
LAYERS = [
    "errors",
    "progress",
    "config",
    "data",
    "io",
    "stats",
    "ops",
    "nn",
    "model",
    "runs",
    "evaluation",
    "causal",
    "report",
    "api",
    "cli",
]


def test_imports_point_down():
    for height, layer in enumerate(LAYERS):
        for file in (SOURCE / layer).rglob("*.py"):
            imported = re.findall(r"(?:from|import) dualflow\.(\w+)", file.read_text("utf-8"))
            assert set(imported) <= set(LAYERS[: height + 1]), file
