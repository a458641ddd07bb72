"""The nodes that a change reaches, and the refusals where the data cannot say how."""

from collections.abc import Sequence

import networkx as nx

from dualflow.errors import DualFlowError, listing
from dualflow.model.dynamics.regression import SPARSE
from dualflow.model.dynamics.system import Dynamics


def downstream(dynamics: Dynamics, held: Sequence[int]) -> tuple[list[int], list[int]]:
    """The nodes that can change, nearest first; and those among them that cannot be modelled.

    With nothing held, they are the run's targets.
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
    if sparse := [node for node in passing if dynamics.share_read(node) < SPARSE]:
        raise DualFlowError(
            f"The effect passes through {names(sparse)}, missing in most training rows, so the "
            "model cannot follow it row by row. Hold a tag further downstream, or train with "
            "data.resample at a step that has a reading in most rows."
        )
    for loop in dynamics.broken_loops(held):
        if not dynamics.excitation(*loop.edge).identified:
            cause, effect = (task.nodes[node] for node in loop.edge)
            raise DualFlowError(
                f"The data cannot tell what {cause} does to {effect}. They lie on the loop "
                f"{' → '.join(task.nodes[node] for node in loop.nodes)}, and in the training rows "
                f"{cause} never moved independently of {effect} enough to show it. Train on a "
                "period with set-point changes, with the set point in the graph, or with a step "
                "test in manual."
            )
    return moving, [node for node in reached if node not in modelled]
