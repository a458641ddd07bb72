"""The nodes that a change reaches, and the refusals where the data cannot say how."""

from collections.abc import Sequence

import networkx as nx

from dualflow.errors import DualFlowError, listing, option
from dualflow.model.structural.regression import SPARSE_SHARE
from dualflow.model.structural.system import Dynamics

REMEDY = (
    "a period with set-point changes, with the set point in the graph, or with a step test in "
    "manual"
)


def downstream(dynamics: Dynamics, held: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return the nodes that a change reaches, nearest first: the modelled ones, and the rest.

    With nothing held, they are the run's targets. The question is refused if the effect passes
    through a node that cannot be followed, or if a control loop hides it.
    """
    task, graph = dynamics.model.task, dynamics.graph

    def names(nodes: Sequence[int]) -> str:
        return listing(sorted(task.nodes[node] for node in nodes))

    layers = list(nx.bfs_layers(graph, list(held)))[1:] if held else [task.target_nodes.tolist()]
    reached = [node for layer in layers for node in layer]
    moving = [node for node in reached if dynamics.share_read(node)]
    modelled = set(moving)
    passing = [node for node in reached if held and modelled.intersection(graph[node])]
    if empty := [node for node in passing if node not in modelled]:
        raise DualFlowError(
            f"The effect passes through {names(empty)}, of which the training rows hold too few "
            "readings. Hold a tag further downstream, or train on a period with these readings."
        )
    if sparse := [node for node in passing if dynamics.share_read(node) < SPARSE_SHARE]:
        raise DualFlowError(
            f"The effect passes through {names(sparse)}, missing in most training rows, so the "
            "model cannot follow it row by row. Hold a tag further downstream, or train with "
            "data.resample at a step that has a reading in most rows."
        )
    _require_independent_moves(dynamics, held, moving)
    return moving, [node for node in reached if node not in modelled]


def require_path(dynamics: Dynamics, held: Sequence[int], by: str, goal: str) -> None:
    """Refuse to seek a setting of `by` if the other `held` tags block every path to `goal`."""
    source, target = (dynamics.model.task.position[name] for name in (by, goal))
    free_graph = nx.restricted_view(dynamics.graph, set(held) - {source}, [])
    if not nx.has_path(free_graph, source, target) or not dynamics.share_read(target):
        raise DualFlowError(
            f"{by} cannot move {goal}: no path of tags that are free and have readings leads "
            f"there in the graph. Name a tag upstream of {goal} in {option('by')}."
        )


def _require_independent_moves(dynamics: Dynamics, held: Sequence[int], moving: list[int]) -> None:
    """Refuse a tag in a control loop that hides its effect, whether the graph shows it or not."""
    tags, graph = dynamics.model.task.nodes, dynamics.graph

    def cycle(nodes: Sequence[int]) -> str:
        return " → ".join(tags[node] for node in nodes)

    for loop in dynamics.broken_loops(held):
        if not dynamics.excitation(*loop.edge).identified:
            cause, effect = (tags[node] for node in loop.edge)
            raise DualFlowError(
                f"The data cannot tell what {cause} does to {effect}. They lie on the loop "
                f"{cycle(loop.nodes)}, and in the training rows {cause} never moved independently "
                f"of {effect} enough to show it. Train on {REMEDY}."
            )
    for node in held:
        name, below = tags[node], nx.descendants(graph, node)
        for twin in (other for other in dynamics.twins(node) if other not in held):
            raise DualFlowError(
                f"The data cannot tell what {name} does to {tags[twin]}. In the training rows "
                f"{name} never moved independently of it, as on a control loop "
                f"{cycle([node, twin, node])}. Put both edges in the graph and train on "
                f"{REMEDY}. If one is only computed from the other, set both."
            )
        for other in dynamics.unlisted_feedback(node, [n for n in moving if n in below]):
            raise DualFlowError(
                f"The data cannot tell what {name} does to {tags[other]}. In the training rows "
                f"{name} answers to {tags[other]}, as on a control loop "
                f"{cycle([*nx.shortest_path(graph, node, other), node])}, but the graph has no "
                f"edge back. Add {cycle([other, node])} to it, and train on {REMEDY}."
            )
