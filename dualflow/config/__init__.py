"""The settings of a run: what they may hold, and how they are read and written."""

from dualflow.config.data import DataConfig
from dualflow.config.loading import Config, dump_config, load_config
from dualflow.config.model import ModelConfig, TrainConfig

__all__ = ["Config", "DataConfig", "ModelConfig", "TrainConfig", "dump_config", "load_config"]
