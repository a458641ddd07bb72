"""Which columns a model predicts, and which it reads for each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dualflow.config import Config
from dualflow.data.graph import CausalGraph
from dualflow.data.limits import within_limit
from dualflow.errors import DualFlowError, listing


class Link(NamedTuple):
    """`effect` reads `cause`, which lies `hops` upstream: 0 for the target's own past."""

    cause: str
    effect: str
    hops: int


@dataclass(frozen=True)
class Layout:
    """Everything is ordered by name, so that the order of a file changes nothing.

    Attributes:
        graph: the graph as it was given.
        links: the edges that the model reads, by effect and then by cause.
        unused: edges that screening found of no use to a target with very many causes.
        soft: whether the targets are kept out of the inputs.
    """

    graph: CausalGraph
    targets: tuple[str, ...]
    links: tuple[Link, ...]
    unused: tuple[Link, ...] = ()
    soft: bool = False

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(sorted({*self.graph.nodes, *self.targets}))

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.nodes)}

    @cached_property
    def sensors(self) -> tuple[str, ...]:
        """The nodes that may be inputs."""
        hidden = set(self.targets if self.soft else ())
        return tuple(name for name in self.nodes if name not in hidden)

    def inputs(self, layers: int) -> tuple[str, ...]:
        """The columns that a network of one or two layers reads, or read before screening."""
        read = {link.cause for link in (*self.links, *self.unused)}
        if layers == 2:
            read |= {cause for cause, effect in self.graph.edges if effect in read}
        return tuple(name for name in self.sensors if name in read)

    def without(self, unused: Collection[Link]) -> "Layout":
        """The same layout with these links set aside."""
        kept = tuple(link for link in self.links if link not in unused)
        return replace(self, links=kept, unused=tuple(sorted(unused)))


def neighbours(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """The second names that each first name is paired with."""
    found: dict[str, set[str]] = defaultdict(set)
    for first, second in pairs:
        found[first].add(second)
    return found


def reach(
    start: Iterable[str], steps: Mapping[str, set[str]], through: Collection[str] | None = None
) -> set[str]:
    """Every node one or more `steps` from `start`, passing only `through` these if given."""
    found: set[str] = set()
    front = set(start)
    while front:
        new = {node for name in front for node in steps.get(name, ())} - found
        found |= new
        front = new if through is None else new.intersection(through)
    return found


def lay_out(
    graph: CausalGraph, listed: tuple[str, ...] | None, empty: Collection[str], config: Config
) -> tuple[Layout, list[str]]:
    """The layout for a config, and notes on it. `empty` columns have no training labels."""
    data, source = config.data, config.data.graph or "The graph"
    causes = neighbours((effect, cause) for cause, effect in graph.edges)
    chosen = listed or [n for n in graph.nodes if data.targets == "all" or n in causes]
    targets = tuple(sorted(name for name in chosen if name not in empty))
    blank = listing(name for name in chosen if name in empty)
    if not chosen:
        raise DualFlowError(f"{source} has no edges. Add some, or list data.targets.")
    if blank and (listed or not targets):
        raise DualFlowError(
            f"The training rows hold no readings of {blank}. Change data.targets or data.split."
        )
    if config.model.noutput not in (None, len(targets)):
        raise DualFlowError(
            f"model.noutput is {config.model.noutput}, but there are {len(targets)} targets. "
            "Leave it out, or list data.targets."
        )
    notes = [f"Not predicted, for want of training readings: {blank}."] if blank else []
    hidden = set(targets if data.soft_sensor else ())
    if data.soft_sensor:
        causes = _measured_causes(graph, causes, hidden, notes)

    links: list[Link] = []
    for target in targets:
        near = causes[target]
        far = {c for name in near if config.model.hops == 2 for c in causes[name]}
        hops = dict.fromkeys(far, 2) | dict.fromkeys(near, 1)
        if not (data.soft_sensor and config.model.kind == "edge" and near):
            hops[target] = 0
        links += [Link(cause, target, hops[cause]) for cause in sorted(hops)]
        within_limit(len(links) - len(targets), "edges", f"{source}, as the targets read it,")
    return Layout(graph, targets, tuple(links), soft=data.soft_sensor), notes


def _measured_causes(
    graph: CausalGraph, causes: dict[str, set[str]], hidden: set[str], notes: list[str]
) -> dict[str, set[str]]:
    """Each node's nearest causes among the sensors; all of them for a target without edges."""
    measured = {name: reach([name], causes, hidden) - hidden for name in graph.nodes}
    unplaced = hidden - {name for edge in graph.edges for name in edge}
    measured |= dict.fromkeys(unplaced, set(graph.nodes) - hidden)
    for names, note in [
        (unplaced, "Not in the graph, so given an edge from every sensor"),
        (
            [name for name in hidden if causes[name] & hidden],
            "A cause that is itself a target is replaced by its measured ancestors for",
        ),
        (
            [name for name in hidden if not measured[name]],
            "No sensor lies upstream, so the estimate is a constant for",
        ),
    ]:
        if names:
            notes.append(f"{note}: {listing(sorted(names))}.")
    return measured
