"""Which causes does each forecast attend to, how much do they move it, and do they help?

These describe the model. They are causal only if the graph is right and there is no hidden
common cause.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dualflow.causal.assumptions import assumes
from dualflow.causal.attribution.importance import importance
from dualflow.data.table import Table
from dualflow.data.task import Link
from dualflow.data.windows.samples import Samples
from dualflow.errors import listing
from dualflow.model.forecast import explained
from dualflow.model.model import Model
from dualflow.model.predict import forecast_keys
from dualflow.nn.flow import Attention

_IDLE = 0.05  # an attention flow below this share of the error moves the RMSE by about 0.1%
_STRONG, _WEAK = 0.7, 0.3  # the usual words for a correlation change at these


class ByHorizon(NamedTuple):
    """Two columns of `AttentionSummary.edges` at each horizon: (the task's links, horizons)."""

    contribution: np.ndarray
    importance: np.ndarray


@dataclass(frozen=True)
class AttentionSummary:
    """Means over a set of samples.

    Attributes:
        edges: `cause`, `effect`, `attention` (sums to 1 per effect), `contribution` (RMS, in the
            effect's units), `importance` (the share by which the effect's RMSE rises when the
            cause is read from another time), `hops` (0 for a self-loop) and
            `attention_used` (whether the effect's attention flow changes its forecast).
        heads: `layer`, `head`, `cause`, `effect` and `attention`.
        nodes: the labels of the matrices, in the graph file's order.
    """

    edges: pd.DataFrame
    heads: pd.DataFrame
    nodes: tuple[str, ...]
    assumes: str
    by_horizon: ByHorizon

    @property
    def matrix(self) -> pd.DataFrame:
        """The output layer's attention, with a row for each cause and a column for each effect."""
        return self._square(self.edges)

    def head_matrices(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield a `matrix` for each layer and head, with a name such as "output_head1"."""
        for (layer, head), edges in self.heads.groupby(["layer", "head"]):
            yield f"{layer}_head{head}", self._square(edges)

    def _square(self, edges: pd.DataFrame) -> pd.DataFrame:
        """Return the `attention` of some edges as a matrix over all nodes, with 0 for no edge."""
        names = pd.Index(self.nodes)
        values = np.zeros((len(names), len(names)), np.float32)
        rows, columns = (names.get_indexer(pd.Index(edges[end])) for end in ("cause", "effect"))
        values[rows, columns] = edges["attention"]
        return pd.DataFrame(values, names, names, copy=False)

    def agreement(self) -> float | None:
        """Return the rank correlation of attention with importance among a target's causes.

        It is pooled over targets, and None if none has two causes to compare.
        """
        causes = self.edges.query("hops > 0 and attention > 0").dropna(subset="importance")
        ranks = causes.groupby("effect")[["attention", "importance"]].rank(pct=True)
        ranks -= ranks.groupby(causes["effect"]).transform("mean")
        spread = float(np.linalg.norm(ranks, axis=0).prod())
        return float(ranks.prod(axis=1).sum()) / spread if spread else None

    def sentences(self) -> list[str]:
        """Return sentences on how far the attention weights can be trusted."""
        found = []
        if (agreement := self.agreement()) is not None:
            how = "well" if agreement > _STRONG else "loosely" if agreement > _WEAK else "poorly"
            found.append(
                f"Attention agrees {how} with importance (rank correlation {agreement:.2f} among "
                "a target's causes). Where they differ, go by importance."
            )
        if idle := self.edges.loc[~self.edges["attention_used"], "effect"].unique().tolist():
            found.append(
                f"Attention has no effect on the prediction of {len(idle)} of "
                f"{self.edges['effect'].nunique()} targets, so ignore it there: {listing(idle, 4)}."
            )
        return [*found, self.assumes]


def summarise_attention(model: Model, samples: Samples) -> AttentionSummary:
    """Return the mean attention, the contribution and the importance of every edge."""
    task, count = model.task, len(samples.origins)
    totals = _Totals.of(model, samples)
    scale = model.target_scale[model.network.linear.effect.numpy(), None]
    contribution = (totals.squared_contributions / count).sqrt().numpy() * scale
    rises = importance(model, samples)

    edges = pd.DataFrame(task.links).assign(
        attention=(totals.attention["output"].weights.mean(1) / count).numpy(),
        contribution=np.sqrt(np.square(contribution).mean(1)),
        importance=rises[:, 0],
    )
    if task.unused:
        unused = pd.DataFrame(task.unused).assign(attention=0.0, contribution=0.0, importance=0.0)
        edges = pd.concat([edges, unused]).sort_values(["effect", "cause"], ignore_index=True)
    edges["hops"] = edges.pop("hops")
    is_used = totals.squared_flow.sum(1) > _IDLE**2 * totals.squared_errors.sum(1)
    used_by_target = dict(zip(task.targets, is_used.tolist(), strict=True))
    edges["attention_used"] = edges["effect"].map(used_by_target)

    names = np.array([channel.column for channel in task.channels], object)
    heads = []
    for layer, (edge_index, weights) in totals.attention.items():
        causes, effects = names[edge_index.numpy()]
        for head, total in enumerate(weights.T, 1):
            keys = {"layer": layer, "head": head, "cause": causes, "effect": effects}
            heads.append(pd.DataFrame(keys | {"attention": (total / count).numpy()}))
    return AttentionSummary(
        edges=edges,
        heads=pd.concat(heads, ignore_index=True),
        nodes=tuple(dict.fromkeys((*task.graph.nodes, *task.nodes))),
        assumes=assumes(model),
        by_horizon=ByHorizon(contribution, rises[:, 1:]),
    )


class _Totals(NamedTuple):
    """Sums over samples, standardised.

    Attributes:
        squared_errors: (targets, horizons).
        squared_flow: likewise, of what a labelled forecast adds to the linear flow's.
        squared_contributions: (links, horizons).
        attention: by layer, with weights of the shape (edges, heads).
    """

    squared_errors: Tensor
    squared_flow: Tensor
    squared_contributions: Tensor
    attention: dict[str, Attention]

    @classmethod
    def of(cls, model: Model, samples: Samples) -> "_Totals":
        """Return the sums over these samples, which are forecast a batch at a time."""
        series = samples.series
        squares = [torch.zeros(())] * 3
        attention: dict[str, Attention] = {}
        for part in explained(model, series, samples.origins):
            forecast = part.forecast
            errors = series.errors(series.labels(part.origins, samples.rows), forecast.model)
            flow = part.uncorrected - forecast.linear * model.network.uses_linear
            flow.masked_fill_(errors.isnan(), 0)
            for at, values in enumerate([errors, flow, part.contributions]):
                squares[at] = squares[at] + values.square().nansum(2).double()
            for layer, (edge_index, weights) in part.attention.items():
                so_far = attention[layer].weights if layer in attention else 0
                attention[layer] = Attention(edge_index, so_far + weights.sum(2).double())
        return cls(squares[0], squares[1], squares[2], attention)


def per_row(model: Model, table: Table, samples: Samples) -> pd.DataFrame:
    """Return the attention and the signed contribution of each edge, by sample and horizon.

    An effect's contributions and its `constant` add up to its prediction. A target that is
    corrected but has no self-loop gets a self-loop's row for its correction.
    """
    task = model.task
    of_links, corrections, weights = [], [], []
    for part in explained(model, samples.series, samples.origins):
        of_links.append(part.contributions)
        corrections.append(part.rest)
        weights.append(part.attention["output"].weights.mean(1, keepdim=True))
    correction = torch.cat(corrections, 2)
    corrected = correction.flatten(1).any(1).nonzero()[:, 0]
    links = [*task.links, *(Link(task.targets[at], task.targets[at], 0) for at in corrected)]
    effect = torch.cat([model.network.linear.effect, corrected]).numpy()

    contribution = torch.cat([torch.cat(of_links, 2), correction[corrected]]).numpy()
    values = {
        "attention": np.pad(torch.cat(weights, 2).numpy(), [(0, len(corrected)), (0, 0), (0, 0)]),
        "contribution": contribution * model.target_scale[effect, None, None],
        "constant": model.in_units(model.network.constant)[effect],
    }
    names = {"cause": [link.cause for link in links], "effect": [link.effect for link in links]}
    columns = forecast_keys(table, samples.origins, samples.series.steps, names)
    for name, array in values.items():
        columns[name] = np.broadcast_to(array, contribution.shape).transpose(2, 0, 1).ravel()
    return pd.DataFrame(columns, copy=False)
