"""Graphs as users give them, checked and sorted once into the form that the operators read."""

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from dualflow.errors import DualFlowError


class Edges(nn.Module):
    """Edges among `nodes` nodes that all end at one of the first `effects`, sorted by effect.

    Attributes:
        cause, effect: (edges,) where each edge starts and ends.
        into: (effects + 1,) the edges into node i are those from `into[i]` to `into[i + 1]`.
        by_cause, out_of: the edges out of node j are `by_cause[out_of[j] : out_of[j + 1]]`.
        mask: (effects, nodes) 0 on edges and -inf elsewhere, if `add_matrix` made it.
    """

    cause: Tensor
    effect: Tensor
    into: Tensor
    by_cause: Tensor
    out_of: Tensor

    def __init__(self, cause: Tensor, effect: Tensor, nodes: int, effects: int) -> None:
        super().__init__()
        self.nodes, self.effects = nodes, effects
        self.mask: Tensor | None = None
        effect, order = effect.sort(stable=True)
        cause = cause[order]
        sorted_cause, by_cause = cause.sort(stable=True)
        node = torch.arange(nodes + 1, device=cause.device)
        for name, index in {
            "cause": cause,
            "effect": effect,
            "into": torch.searchsorted(effect, node[: effects + 1]),
            "by_cause": by_cause,
            "out_of": torch.searchsorted(sorted_cause, node),
        }.items():
            self.register_buffer(name, index, persistent=False)

    def add_matrix(self) -> None:
        """Set `mask` if the graph is large and full enough for matrix products to pay."""
        if len(self.cause) < max(4096, self.effects * self.nodes / 4):
            return
        absent = self.cause.new_ones(self.effects, self.nodes, dtype=torch.bool)
        absent[self.effect, self.cause] = False
        repeats = absent.numel() - absent.count_nonzero() < len(self.cause)
        if not repeats and not absent.all(1).any():
            self.mask = torch.where(absent, -torch.inf, 0)


class Graph:
    """A directed graph, prepared once for any number of layers and calls.

    Layers also take the raw tensor, but must then read all of it on each call to see whether it
    was edited. A `Graph` is a copy: later edits do not reach it.

    Args:
        graph: a float or bool adjacency matrix in which a non-zero `[i, j]` says that i causes j,
            or an int64 edge index (2, edges) with the causes in its first row.
    """

    def __init__(self, graph: Tensor) -> None:
        if not isinstance(graph, Tensor) or graph.layout != torch.strided or graph.dim() != 2:
            came = f"{graph.layout} {tuple(graph.shape)}" if isinstance(graph, Tensor) else None
            raise DualFlowError(
                "The graph must be a dense tensor with two axes, an adjacency matrix or an edge "
                f"index, that serves the whole batch; got {came or type(graph).__name__}."
            )
        self.shape: tuple[int, ...] | None = None
        self._sorted: dict[tuple, Edges] = {}
        if graph.is_floating_point() or graph.dtype == torch.bool:
            if graph.isnan().any():
                raise DualFlowError("The adjacency matrix holds NaN. Write 0 for no edge.")
            self.shape = tuple(graph.shape)
            self.edge_index = graph.nonzero().T
        elif graph.dtype == torch.int64 and len(graph) == 2:
            self.edge_index = graph.clone()
        else:
            raise DualFlowError(
                f"The graph is {graph.dtype} of shape {tuple(graph.shape)}. Give an adjacency "
                "matrix as float or bool, or an edge index as int64 of shape (2, edges)."
            )

    def edges(
        self, nodes: int, sources: int | None, loops: bool, matrix: bool, device: torch.device
    ) -> Edges:
        """Return the edges into `nodes` nodes, with exactly one self-loop each if `loops`.

        A bipartite graph has `sources` further nodes, numbered after the others, and no loops.
        `matrix` allows for working on a matrix, which gives no weights edge by edge.
        """
        key = (nodes, sources, loops, matrix, device)
        if key not in self._sorted:
            self._check_fits((nodes if sources is None else sources, nodes))
            with torch.inference_mode(False):  # training may use these tensors later
                cause, effect = self.edge_index.to(device)
                if sources is not None:
                    cause = cause + nodes
                elif loops:
                    other = cause != effect
                    node = torch.arange(nodes, device=device)
                    cause, effect = (torch.cat([end[other], node]) for end in (cause, effect))
                self._sorted[key] = Edges(cause, effect, nodes + (sources or 0), nodes)
                if matrix:
                    self._sorted[key].add_matrix()
        return self._sorted[key]

    def _check_fits(self, shape: tuple[int, int]) -> None:
        if self.shape not in (None, shape):
            raise DualFlowError(
                f"The adjacency matrix has shape {self.shape}, but x calls for {shape}: "
                "a row for each cause and a column for each effect."
            )
        for role, end, count in zip(("cause", "effect"), self.edge_index, shape, strict=True):
            outside = end[(end < 0) | (end >= count)]
            if len(outside):
                raise DualFlowError(
                    f"The edge index has node {int(outside[0])} as {role}, but x has {count} "
                    "such nodes, numbered from 0."
                )


_seen = WeakIdKeyDictionary()  # a raw graph -> (what it held when last seen, its Graph)


def prepare(graph: Tensor | Graph) -> Graph:
    """Return the `Graph` of a raw tensor, reused while that tensor holds the same values."""
    if isinstance(graph, Graph):
        return graph
    # Values are compared because torch's version counter misses edits made through numpy.
    seen = _seen.get(graph) if isinstance(graph, Tensor) else None
    if seen is None or not torch.equal(seen[0], graph):
        prepared = Graph(graph)
        seen = _seen[graph] = (graph.detach().clone(), prepared)
    return seen[1]
