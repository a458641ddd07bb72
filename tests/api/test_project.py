from pathlib import Path

import pytest

import dualflow
from dualflow.config import Config, load_config

ROOT = Path(__file__).parents[2]


def test_init_writes_the_repositorys_configs_and_replaces_nothing(tmp_path):
    written = dualflow.init(tmp_path)
    assert all(path.is_file() for path in written)
    for config in (ROOT / "configs").iterdir():
        assert (tmp_path / "configs" / config.name).read_text() == config.read_text()
    assert load_config(tmp_path / "config.yaml") == load_config(tmp_path / "configs/default.yaml")
    with pytest.raises(dualflow.DualFlowError, match="Already there"):
        dualflow.init(tmp_path)


def test_init_points_at_the_users_files_and_comments_out_the_defaults(project):
    Path("series.csv").rename("my: #1 файл.csv")
    (config,) = dualflow.init("deep/er", "my: #1 файл.csv", "graph.csv")
    before = load_config(config)
    assert before.data.series == (project / "my: #1 файл.csv",) and before.model == Config().model
    config.write_text(config.read_text().replace("\n  # ", "\n  "))
    assert load_config(config) == before


def test_on_the_example_default_beats_both_baselines_and_gat_the_last_value(tmp_path):
    default, gat = (
        dualflow.train(
            ROOT / f"configs/{name}.yaml", out=tmp_path / name, overrides=[epochs]
        ).evaluate()
        for name, epochs in [("default", "train.epochs=8"), ("gat", "train.epochs=1")]
    )
    verdict = default.attrs["verdict"]
    assert verdict["targets"] == 47 and verdict["vs_baseline"] < 0.6 and verdict["vs_linear"] < 0.9
    assert 0.85 < verdict["coverage"] < 0.95
    assert gat.attrs["verdict"]["vs_baseline"] < 0.95
