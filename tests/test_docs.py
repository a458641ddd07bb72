"""The manual's commands and examples work, and it covers every config key."""

import pkgutil
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dualflow
from dualflow.config import Config, load_config
from tasks import TASKS
from tests.signatures import can_be_called
from tests.systems import edge_list, tank

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, languages):
    found = re.findall(rf"(?ms)^ *```({languages})\n(.*?)^ *```", page.read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(block)) for language, block in found]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A folder after `dualflow init` and a short `dualflow train`."""
    folder = tmp_path_factory.mktemp("example")
    dualflow.init(folder)
    dualflow.train(
        folder / "config.yaml", out=folder / "runs/example", overrides=["train.epochs=2"]
    )
    return folder


def run_commands(text, command):
    for line in text.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "make":  # `make test` is what runs this, so only the recipe is checked
            assert arguments[0] in TASKS and arguments[0] in (ROOT / "Makefile").read_text()
        elif program == "dualflow":
            done = command(*arguments)
            assert done.returncode == 0, (line, done.stderr)
        else:
            assert program == "pip", line


def run_python(code):
    """Every result that an example names must hold something."""
    names = {}
    exec(code, names)
    for name, value in names.items():
        if isinstance(value, pd.DataFrame):
            numbers = value.select_dtypes("number").astype(float)
            assert len(value) and (numbers.empty or np.isfinite(numbers).any(axis=None)), name
        elif isinstance(value, np.ndarray | torch.Tensor):
            assert len(value) and torch.as_tensor(value).isfinite().all(), name
        elif isinstance(value, dualflow.Run):
            assert value.targets and len(value.history), name


@pages_with("sh|python")
def test_examples_run_in_their_order(page, example, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    if "after `dualflow init`" in " ".join(page.read_text("utf-8").split()):
        shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    tank().to_csv("export.csv")
    edge_list().to_csv("edges.csv", index=False)
    for language, text in blocks(page, "sh|python"):
        if language == "sh":
            run_commands(text, command)
        else:
            run_python(text)


def test_the_calls_that_the_manual_lists_fit_the_true_signatures():
    listed = re.findall(r"(?m)^\| `(\w+\(.*?\))` \|", (ROOT / "docs/python.md").read_text("utf-8"))
    assert listed and not [call for call in listed if not can_be_called(call)]


@pages_with("yaml")
def test_config_examples(page, tmp_path):
    for _, text in blocks(page, "yaml"):
        (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
        assert load_config(tmp_path / "config.yaml") != Config()


def test_every_config_key_is_documented():
    text = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("config.md", "data.md"))
    keys = {key for _, section in Config() for key in type(section).model_fields}
    assert not {key for key in keys if f"\n| `{key}` |" not in text}


def test_the_architecture_names_real_modules():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    names = re.findall(r"(?m)^\| `(\w+)`", text) + re.findall(r"`([a-z]+\.[\w.]+)`", text)
    assert all(pkgutil.resolve_name(f"dualflow.{n}") for n in names if not (ROOT / n).exists())


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]+)#?([^):]*)\)", page.read_text("utf-8")):
            assert (page.parent / path).exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path).read_text("utf-8"))
                slugs = {h.lower().replace("`", "").replace(" ", "-") for h in headings}
                assert anchor in slugs, (page, anchor)
    readme = PAGES[0].read_text("utf-8")
    assert all(f"docs/{page.name}" in readme for page in (ROOT / "docs").glob("*.md"))
