"""Which columns a model predicts, which it reads for each, at which lags and how far ahead."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualflow.config import Config
from dualflow.data.graph import CausalGraph
from dualflow.data.size_limits import within_limit
from dualflow.data.windows.lags import Lags
from dualflow.errors import DualFlowError, listing


class Link(NamedTuple):
    """`effect` reads `cause`, which lies `hops` upstream: 0 for the target's own past."""

    cause: str
    effect: str
    hops: int


class Channel(NamedTuple):
    """A column as the model may read it: up to `delay` rows before the origin."""

    column: str
    delay: int


@dataclass(frozen=True)
class Task:
    """Everything is ordered by name, so that the order of a file changes nothing.

    Attributes:
        graph: the graph as it was given or discovered.
        links: the edges that the model reads, by effect and then by cause.
        horizon: the farthest step ahead; 0 estimates the present.
        layers: how many edges upstream of a target its network reads in turn.
        unused: edges that screening found of no use to a target with very many causes.
        hidden: the columns that are never inputs: a soft sensor's targets.
        known: the columns whose future is read as well.
        delays: the rows after which a late column's reading may be used.
        angles: the columns in degrees.
        held: a gap of up to so many rows repeats its last reading even after it has closed.
        decoded: whether a step decoder stands beside the flows.
    """

    graph: CausalGraph
    targets: tuple[str, ...]
    links: tuple[Link, ...]
    horizon: int
    lags: Lags
    layers: int = 1
    unused: tuple[Link, ...] = ()
    hidden: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    delays: dict[str, int] = field(default_factory=dict)
    angles: tuple[str, ...] = ()
    held: int = 0
    decoded: bool = False

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(sorted({*self.graph.nodes, *self.targets, *self.known}))

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.nodes)}

    @cached_property
    def target_nodes(self) -> np.ndarray:
        return np.array([self.position[name] for name in self.targets])

    @property
    def steps(self) -> range:
        return range(min(1, self.horizon), self.horizon + 1)

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        """Each node; then, where a target would read the value it estimates, its earlier past."""
        channels = [Channel(name, self.delays.get(name, 0)) for name in self.nodes]
        if self.horizon == 0 and not self.hidden:
            channels += [Channel(name, max(1, self.delays.get(name, 0))) for name in self.targets]
        return tuple(channels)

    @cached_property
    def channel_nodes(self) -> np.ndarray:
        return np.array([self.position[channel.column] for channel in self.channels])

    @cached_property
    def own_channels(self) -> np.ndarray:
        """The channel of each target's own past. A hidden one reads as its training mean."""
        extra = np.arange(len(self.nodes), len(self.channels))
        return extra if len(extra) else self.target_nodes

    @cached_property
    def link_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The channel that each link reads, and the place of its effect among the targets."""
        place = {name: at for at, name in enumerate(self.targets)}
        effect = np.array([place[link.effect] for link in self.links])
        cause = np.array([self.position[link.cause] for link in self.links])
        is_self_loop = cause == self.target_nodes[effect]
        return np.where(is_self_loop, self.own_channels[effect], cause), effect

    @property
    def span(self) -> int:
        """The unbroken rows that a forecast needs."""
        return self.lags.least + (len(self.channels) > len(self.nodes))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the model reads, or read before screening."""
        read = {link.cause for link in (*self.links, *self.unused)}
        if self.layers == 2:
            read |= {cause for cause, effect in self.graph.edges if effect in read}
        return tuple(sorted(read.difference(self.hidden)))

    def without(self, unused: Collection[Link]) -> "Task":
        """Return the same task with these links set aside."""
        kept = tuple(link for link in self.links if link not in unused)
        return replace(self, links=kept, unused=tuple(sorted(unused)))


def neighbours(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """Return the second names that each first name is paired with."""
    found: dict[str, set[str]] = defaultdict(set)
    for first, second in pairs:
        found[first].add(second)
    return found


def build_task(
    graph: CausalGraph, empty: Collection[str], config: Config
) -> tuple[Task, list[str]]:
    """Return the task that a config sets, with the shortest lags, and notes on it.

    The config spells names as the graph does. `empty` columns have no training labels.
    """
    data, model = config.data, config.model
    causes = neighbours((effect, cause) for cause, effect in graph.edges)
    targets, notes = _targets(graph, causes, empty, config)
    hidden = targets if data.soft_sensor else ()
    if hidden:
        causes, more_notes = _measured_causes(graph, causes, set(hidden))
        notes += more_notes
    if unplaced := set(data.known) - {cause for cause, _ in graph.edges}:
        notes.append(
            f"Known but without an edge, so read by every target: {listing(sorted(unplaced))}."
        )

    links: list[Link] = []
    for target in targets:
        direct = causes[target] | unplaced
        hops = {}
        if model.hops == 2:
            hops = {cause: 2 for name in direct for cause in causes.get(name, ())}
        hops |= dict.fromkeys(direct, 1)
        # A soft sensor has no past of its own, but every target needs at least one link.
        if not (hidden and model.kind == "edge" and direct):
            hops[target] = 0
        links += [Link(cause, target, hops[cause]) for cause in sorted(hops)]
        source = f"{data.graph or 'The graph'}, as the targets read it,"
        within_limit(len(links) - len(targets), "edges", source)

    task = Task(
        graph=graph,
        targets=targets,
        links=tuple(links),
        horizon=data.horizon,
        lags=Lags(window=model.least, least=model.least),
        layers=2 if model.kind == "gat" else 1,
        hidden=hidden,
        known=tuple(sorted(data.known)),
    )
    return task, notes


def _targets(
    graph: CausalGraph, causes: Collection[str], empty: Collection[str], config: Config
) -> tuple[tuple[str, ...], list[str]]:
    """Return the sorted targets, and notes. By default they are all nodes that have a cause."""
    data = config.data
    listed = data.targets if isinstance(data.targets, tuple) else ()
    if both := [name for name in listed if name in data.known]:
        raise DualFlowError(
            f"data.targets and data.known both name {listing(both)}. A column whose future is "
            "known needs no forecast: take it off one list."
        )
    chosen = listed or [
        name
        for name in graph.nodes
        if (data.targets == "all" or name in causes) and name not in data.known
    ]
    targets = tuple(sorted(name for name in chosen if name not in empty))
    blank = listing(name for name in chosen if name in empty)
    if not chosen:
        source = data.graph or "The graph"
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
    return targets, [f"Not predicted, for want of training readings: {blank}."] if blank else []


def _measured_causes(
    graph: CausalGraph, causes: dict[str, set[str]], hidden: set[str]
) -> tuple[dict[str, set[str]], list[str]]:
    """Return each node's nearest causes that are not `hidden`, and notes on what that changes.

    A hidden target without any edge gets every sensor.
    """
    import networkx as nx  # here, so that a forecast does not wait for it

    into_hidden = nx.DiGraph([(cause, effect) for cause, effect in graph.edges if effect in hidden])
    behind = {name: nx.ancestors(into_hidden, name) for name in hidden if name in into_hidden}
    measured = {
        name: causes[name].union(*(behind.get(cause, ()) for cause in causes[name])) - hidden
        for name in graph.nodes
    }
    unplaced = hidden - {name for edge in graph.edges for name in edge}
    measured |= dict.fromkeys(unplaced, set(graph.nodes) - hidden)

    replaced = {name for name in hidden if causes[name] & hidden}
    constant = {name for name in hidden if not measured[name]}
    names_by_note = {
        "Not in the graph, so given an edge from every sensor": unplaced if graph.edges else (),
        "A cause that is itself a target is replaced by its measured ancestors for": replaced,
        "No sensor lies upstream, so the estimate is a constant for": constant,
    }
    notes = [f"{note}: {listing(sorted(names))}." for note, names in names_by_note.items() if names]
    return measured, notes
