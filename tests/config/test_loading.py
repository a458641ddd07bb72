import subprocess
import sys
from pathlib import Path

import pytest

from dualflow.config import Config, DataConfig, ModelConfig, TrainConfig, dump_config, load_config
from dualflow.errors import DualFlowError


@pytest.fixture
def load(tmp_path):
    def run(text, *overrides):
        (tmp_path / "config.yaml").write_bytes(text.encode())
        return load_config(tmp_path / "config.yaml", overrides)

    return run


def test_names_stay_names_and_numbers_become_numbers(load):
    config = load("data:\n  targets: [NO, on, 010, 1.50, 'null']\ntrain: {lr: 1e-3, epochs: 010}")
    assert config.data.targets == ("NO", "on", "010", "1.50", "null")
    assert (config.train.lr, config.train.epochs) == (0.001, 10)


def test_paths_follow_the_file_and_overrides_the_working_folder(load, tmp_path):
    config = load("data: {series: [a.csv, sub/../b.csv], graph: g.csv}", "data.graph=other.csv")
    assert config.data.series == (tmp_path / "a.csv", tmp_path / "b.csv")
    assert config.data.graph == Path.cwd() / "other.csv"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffmodel:\r\n  kind: gat\r\n",
        "model:\n\tkind:\xa0GAT\n",
        "---\ndata:\nmodel:\n  kind: gat  # note\n  nhid:\n",
    ],
)
def test_files_as_editors_save_them(load, text):
    assert load(text) == Config(model=ModelConfig(kind="gat"))


def test_shorthand(load):
    data = load(
        "data: {targets: a, soft_sensor: yes, missing: -9999, split: [2024-01-01, 2024-02-01],"
        " exclude: [2024-01-05, 2024-01-06 12:00]}"
    ).data
    assert (data.targets, data.horizon, data.missing) == (("a",), 0, ("-9999",))
    assert data.split == ("2024-01-01", "2024-02-01")
    assert data.exclude == (("2024-01-05", "2024-01-06 12:00"),)


def test_round_trips(load, tmp_path):
    config = load(
        "data: {series: é.csv, graph: g.csv, targets: [NO, 010, 'null', all], split: [100, 200],"
        " time_format: '%d.%m.%Y', decimal: ',', exclude: [{from: 1, to: 5}]}\ntrain: {lr: 1e-5}"
    )
    assert Config.model_validate(config.model_dump(mode="json")) == config == load_config(config)
    assert "series: é.csv" in dump_config(config, tmp_path)
    assert load(dump_config(config, tmp_path)) == config == load(dump_config(config))


def test_overrides_leave_their_source_alone():
    source = {"train": {"epochs": 5}}
    config = load_config(source, ["train.epochs=3", "data.targets=[a, NO]", "data.decimal=,"])
    assert (config.train.epochs, config.data.targets, config.data.decimal) == (3, ("a", "NO"), ",")
    assert source == {"train": {"epochs": 5}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "train: unknown key 'epoch'. Did you mean 'epochs'"),
        ("epochs: 3", "belongs under 'train:'"),
        ("train:\n  lr: 1\n  lr: 2", "line 3: 'lr' is given twice"),
        ("train: {lr: fast}", "train.lr: should be a valid number.*'fast'"),
        ("train: {lr: nan}", "train.lr"),
        ("train: 3", "train: expected indented"),
        ("data: [", "line 1"),
        ("", "not a config"),
        ("data: {soft_sensor: true}", "list them in data.targets"),
        ("data: {split: [0.7, 0.2, 0.2]}", "add up to 1"),
        ("data: {split: [0.8, 0.2]}", "three shares"),
        ("data: {exclude: [[1, 2, 3]]}", "pairs"),
        ("data: {targets: []}", "list of column names"),
        ("data: {encoding: klingon}", "not an encoding"),
        ("data: {timezone: Europe/Berln}", "Did you mean 'Europe/Berlin'"),
        ("data: {horizon: 0}\nmodel: {kind: gat}", "value it predicts"),
        ("model: {kind: gat, hops: 2}", "two hops"),
        ("model: {hops: 3}", "model.hops"),
    ],
)
def test_mistakes_are_explained(load, text, message):
    with pytest.raises(DualFlowError, match=message):
        load(text)


def test_a_missing_file_and_a_malformed_override(tmp_path):
    with pytest.raises(DualFlowError, match="Cannot read the config"):
        load_config(tmp_path / "absent.yaml")
    with pytest.raises(DualFlowError, match=r"section\.key=value"):
        load_config({}, ["epochs=3"])


@pytest.mark.parametrize("section", [Config, DataConfig, ModelConfig, TrainConfig])
def test_every_key_is_described(section):
    assert all(field.description for field in section.model_fields.values())


def test_the_import_is_light():
    code = (
        "import sys, dualflow.config; sys.exit('torch' in sys.modules or 'pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)),
        "data: " + "[" * 5000 + "]" * 5000,
        f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]",
    ],
    ids=["wide aliases", "deep aliases", "nesting", "long aliases"],
)
def test_a_config_that_would_blow_up_is_refused(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(DualFlowError, match="too large or too deeply nested"):
        load_config(tmp_path / "config.yaml")


def test_a_small_alias_is_followed():
    config = load_config({}, ["data.exclude=[&day [2024-01-01, 2024-01-02], *day]"])
    assert config.data.exclude == (("2024-01-01", "2024-01-02"),) * 2
