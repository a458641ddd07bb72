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

IDLE = 0.05  # an attention flow below this share of the error moves the RMSE by about 0.1%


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
        """A matrix like `matrix` for each layer and head, with a name such as "output_head1"."""
        for (layer, head), edges in self.heads.groupby(["layer", "head"]):
            yield f"{layer}_head{head}", self._square(edges)

    def _square(self, edges: pd.DataFrame) -> pd.DataFrame:
        names, values = pd.Index(self.nodes), np.zeros((len(self.nodes),) * 2, np.float32)
        rows, columns = (names.get_indexer(pd.Index(edges[end])) for end in ("cause", "effect"))
        values[rows, columns] = edges["attention"]
        return pd.DataFrame(values, names, names, copy=False)

    def agreement(self) -> float | None:
        """The rank correlation of attention with importance among the causes of the same target."""
        causes = self.edges.query("hops > 0 and attention > 0").dropna(subset="importance")
        ranks = causes.groupby("effect")[["attention", "importance"]].rank(pct=True)
        ranks -= ranks.groupby(causes["effect"]).transform("mean")
        spread = float(np.linalg.norm(ranks, axis=0).prod())
        return float(ranks.prod(axis=1).sum()) / spread if spread else None

    def sentences(self) -> list[str]:
        """How far the attention weights can be trusted."""
        found = []
        if (agreement := self.agreement()) is not None:
            how = "well" if agreement > 0.7 else "loosely" if agreement > 0.3 else "poorly"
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
    """Attention, contribution and importance of every edge over the samples."""
    network, task, series = model.network, model.task, samples.series
    effect = network.linear.effect
    sums: dict[str, Tensor] = {}
    for batch, (forecast, linear, _), parts, _, layers in explained(model, series, samples.origins):
        error = series.errors(series.labels(batch, samples.rows), forecast)
        squared = {
            "error": error,
            "size": parts,
            "flow": (forecast - linear * network.uses_linear).masked_fill_(error.isnan(), 0),
        }
        terms = {name: values.square().nansum(2) for name, values in squared.items()}
        for name, term in (terms | {name: a.weights.sum(2) for name, a in layers.items()}).items():
            sums[name] = sums.get(name, 0) + term.double()

    count = len(samples.origins)
    size = (sums["size"] / count).sqrt().numpy() * model.target_scale[effect.numpy(), None]
    used = sums["flow"].sum(1) > IDLE**2 * sums["error"].sum(1)
    rises = importance(model, samples)
    edges = pd.DataFrame(task.links).assign(
        attention=(sums["output"].mean(1) / count).numpy(),
        contribution=np.sqrt(np.square(size).mean(1)),
        importance=rises[:, 0],
    )
    if task.unused:
        unused = pd.DataFrame(task.unused).assign(attention=0.0, contribution=0.0, importance=0.0)
        edges = pd.concat([edges, unused]).sort_values(["effect", "cause"], ignore_index=True)
    edges["hops"] = edges.pop("hops")
    edges["attention_used"] = edges["effect"].map(
        dict(zip(task.targets, used.tolist(), strict=True))
    )

    names, heads = np.array([channel.column for channel in task.channels], object), []
    for layer, (edge_index, _) in layers.items():
        cause, target = names[edge_index.numpy()]
        for head, total in enumerate(sums[layer].T, 1):
            columns = {"layer": layer, "head": head, "cause": cause, "effect": target}
            heads.append(pd.DataFrame(columns | {"attention": (total / count).numpy()}))
    nodes = tuple(dict.fromkeys((*task.graph.nodes, *task.nodes)))
    every_head, by_horizon = pd.concat(heads, ignore_index=True), ByHorizon(size, rises[:, 1:])
    return AttentionSummary(edges, every_head, nodes, assumes(model), by_horizon)


def per_row(model: Model, table: Table, samples: Samples) -> pd.DataFrame:
    """Attention and signed contribution of each edge, for every sample and horizon.

    An effect's contributions and its `constant` add up to its prediction.
    """
    task, parts, rest, weights = model.task, [], [], []
    for found in explained(model, samples.series, samples.origins):
        parts.append(found.contributions)
        rest.append(found.rest)
        weights.append(found.attention["output"].weights.mean(1, keepdim=True))
    corrections = torch.cat(rest, 2)
    corrected = corrections.flatten(1).any(1).nonzero()[:, 0]  # these get a self-loop's row
    links = [*task.links, *(Link(task.targets[k], task.targets[k], 0) for k in corrected)]
    effect = torch.cat([model.network.linear.effect, corrected]).numpy()
    contributions = torch.cat([torch.cat(parts, 2), corrections[corrected]]).numpy()
    columns = {
        "attention": np.pad(torch.cat(weights, 2).numpy(), [(0, len(corrected)), (0, 0), (0, 0)]),
        "contribution": contributions * model.target_scale[effect, None, None],
        "constant": model.in_units(model.network.constant)[effect],
    }
    names = {"cause": [link.cause for link in links], "effect": [link.effect for link in links]}
    keys = forecast_keys(table, samples.origins, samples.series.steps, names)
    full = zip(columns, np.broadcast_arrays(*columns.values()), strict=True)
    return pd.DataFrame(keys | {name: v.transpose(2, 0, 1).ravel() for name, v in full}, copy=False)
