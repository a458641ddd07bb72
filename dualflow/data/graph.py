"""What drives what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class CausalGraph:
    """Nodes in the file's order, and sorted (cause, effect) pairs without self-loops.

    A `discovered` one was read from a list that `discover` wrote.
    """

    nodes: tuple[str, ...]
    edges: tuple[tuple[str, str], ...]
    notes: tuple[str, ...] = ()
    discovered: bool = False

    def renamed(self, names: Sequence[str]) -> "CausalGraph":
        """Return the same graph with its nodes called `names`. Nodes given one name become one."""
        new = dict(zip(self.nodes, names, strict=True))
        edges = sorted({(new[a], new[b]) for a, b in self.edges if new[a] != new[b]})
        return replace(self, nodes=tuple(dict.fromkeys(names)), edges=tuple(edges))
