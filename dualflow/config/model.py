"""The `model` and `train` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from dualflow.config.section import Section, Texts

SHORT_WINDOW = 8


class ModelConfig(Section):
    """The two flows."""

    kind: Literal["edge", "gat"] = Field("edge", description="The attention flow: edge or gat.")
    linear: bool = Field(True, description="Add the linear flow, a ridge regression.")
    hops: int = Field(1, ge=1, le=2, description="How far upstream an edge model reads: 1 or 2.")
    nfeat: Annotated[int, Field(ge=1, le=1024)] | Literal["auto"] = Field(
        "auto", description="Readings per node that the model sees; auto may add older means."
    )
    seasons: Literal["auto"] | Texts = Field(
        "auto", description="Cycles in the data, such as [1d, 7d]; [] for none."
    )
    nhid: int = Field(4, ge=1, le=1024, description="Hidden units per head.")
    nheads: int = Field(8, ge=1, le=64, description="Attention heads.")
    noutput: int | None = Field(None, ge=1, description="If given, the number of targets.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Share of units dropped in training.")
    alpha: float = Field(0.2, ge=0, le=1, description="Negative slope of the LeakyReLU.")

    @property
    def least(self) -> int:
        """The readings per node that a forecast must have."""
        return SHORT_WINDOW if self.nfeat == "auto" else self.nfeat

    @field_validator("nfeat", mode="wrap")
    @classmethod
    def _nfeat(cls, value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(
                f"give auto, or a whole number from 1 to 1024; got {value!r}."
            ) from None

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
