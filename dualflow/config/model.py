"""The `model` and `train` sections."""

from typing import Literal, Self

from pydantic import Field, model_validator

from dualflow.config.section import Section


class ModelConfig(Section):
    """The two flows."""

    kind: Literal["edge", "gat"] = Field("edge", description="The attention flow: edge or gat.")
    linear: bool = Field(True, description="Add the linear flow, a ridge regression.")
    hops: int = Field(1, ge=1, le=2, description="How far upstream an edge model reads: 1 or 2.")
    nfeat: int = Field(8, ge=1, le=1024, description="Readings per node that the model sees.")
    nhid: int = Field(4, ge=1, le=1024, description="Hidden units per head.")
    nheads: int = Field(8, ge=1, le=64, description="Attention heads.")
    noutput: int | None = Field(None, ge=1, description="If given, the number of targets.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Share of units dropped in training.")
    alpha: float = Field(0.2, ge=0, le=1, description="Negative slope of the LeakyReLU.")

    @model_validator(mode="after")
    def _hops_fit_kind(self) -> Self:
        if self.kind == "gat" and self.hops != 1:
            raise ValueError(
                "kind gat already reads two hops upstream, one per layer, and hops: 2 would take "
                "it further. Leave hops out, or use kind: edge."
            )
        return self


class TrainConfig(Section):
    """The optimisation."""

    epochs: int | None = Field(
        None, ge=1, description="Passes over the training rows; by default, fewer for more rows."
    )
    batch_size: int = Field(64, ge=1, description="Windows per step.")
    lr: float = Field(0.012, gt=0, description="Learning rate.")
    patience: int | None = Field(
        None, ge=1, description="Epochs without a gain before stopping; by default a third."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of every random choice.")
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N."
    )
