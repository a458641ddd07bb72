"""Whose fault each node's abnormality is.

In each row, a node whose cause was lately disturbed hands its abnormality to that cause, and so on
up the graph. It keeps only as much of its own broken relation as the cause's disturbance cannot
excuse. A cause does not answer for a relation that broke before it stirred, nor, in a loop, for
one that is more broken than its own.
"""

from collections.abc import Callable

import networkx as nx
import numpy as np
import torch

from dualflow.budgets import BUDGETS
from dualflow.causal.incidents.evidence import Sign
from dualflow.data.task import Task
from dualflow.stats.moving import recent_max
from dualflow.stats.runs import run_length

ECHO = 32  # rows for which a disturbed cause answers for its effects
MEMORY = 1024  # rows for which it is remembered which of two broke first
SLACK = 2  # rows by which a cause may be noticed after its effect
EXPLAINED = 0.75  # a node only follows its causes if its relation has this share of its abnormality
STIRRING = 0.75  # and then a cause need only be this unusual, as it is at the end of its range


class Blame:
    """For a task's graph, in which a disturbance passes through the mask of `unseen` nodes."""

    def __init__(self, task: Task, unseen: np.ndarray) -> None:
        graph = nx.DiGraph([(task.position[a], task.position[b]) for a, b in task.graph.edges])
        self.loop = np.arange(len(task.nodes))
        for members in nx.strongly_connected_components(graph):
            self.loop[list(members)] = min(members)
        hidden = nx.DiGraph([edge for edge in graph.edges if unseen[edge[1]]])
        self.causes: dict[int, np.ndarray] = {}
        self.blind = np.isin(range(len(unseen)), [effect for c, effect in graph.edges if unseen[c]])
        for node in graph:
            near = set(graph.predecessors(node))
            beyond = [nx.ancestors(hidden, c) for c in near if unseen[c] and c in hidden]
            if causes := sorted(c for c in near.union(*beyond) - {node} if not unseen[c]):
                self.causes[node] = np.array(causes)

    def __call__(self, signs: Callable[[slice], np.ndarray], rows: range) -> np.ndarray:
        """(2, nodes, rows), given the `signs` (signs, nodes, rows) of any rows; above 1 is unusual.

        First the worst that each node answers for; then its weight, which is the log of that, plus
        the log of the number of disturbed nodes that it accounts for.
        """
        found = np.empty((2, len(self.loop), len(rows)), np.float32)
        size = max(2 * MEMORY, BUDGETS.chunk_cells // len(self.loop))
        for at, start in zip(range(0, len(rows), size), rows[::size], strict=True):
            before = min(start, ECHO + min(at, MEMORY + ECHO))
            read = signs(slice(start - before, min(start + size, rows.stop)))
            found[..., at : at + size] = self._blame(read)[..., before:]
        return found

    def _blame(self, signs: np.ndarray) -> np.ndarray:
        total, nodes = signs[: Sign.READING].max(0), np.arange(signs.shape[1])[:, None]
        recent = recent_max(np.maximum(total, signs[Sign.READING]), ECHO)
        own, answers = self._traced(signs, total, recent)
        blame, followers = np.maximum(own, signs[Sign.READING]), np.zeros_like(own)
        disturbed = np.log(total.clip(1, np.e)) * (answers != nodes)
        place, worst, count = map(torch.from_numpy, (answers, blame, followers))
        worst.scatter_reduce_(0, place, torch.from_numpy(total), "amax")
        count.scatter_add_(0, place, torch.from_numpy(disturbed))

        # Of peers that disagree, the one with the most against it otherwise is held to be wrong.
        odd = signs[Sign.PEERS].max(0)
        involved = signs[Sign.PEERS] >= np.minimum(odd, np.sqrt(odd))
        involved |= signs[Sign.RELATION] >= odd / 2
        wrong = (
            np.where(involved, recent_max(blame, ECHO) + recent, -1).argmax(0),
            np.arange(len(odd)),
        )
        blame[wrong] = np.maximum(blame[wrong], odd)
        return np.stack([blame, np.log(blame.clip(1) * (1 + followers))])

    def _traced(
        self, signs: np.ndarray, total: np.ndarray, recent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(nodes, rows) what each node keeps of its `total`, and the node that answers for it."""
        relation = signs[Sign.RELATION]
        broken = recent_max(np.maximum(relation, signs[Sign.READING]), ECHO)
        stirred, begun = (run_length(part > 1).clip(max=MEMORY) for part in (recent, broken))
        stirred[recent_max(signs[Sign.READING], ECHO) > 1] = MEMORY  # that is only ever seen late
        enough = np.where(relation < np.minimum(1, EXPLAINED * total), STIRRING, 1)
        own, rows = total.copy(), np.arange(total.shape[1])
        answers = np.repeat(np.arange(len(total))[:, None], len(rows), 1)
        for node, causes in self.causes.items():
            behind = (self.loop[causes, None] == self.loop[node]) & (broken[causes] <= broken[node])
            heights = recent[causes] * ~(behind | (stirred[causes] + SLACK < begun[node]))
            height = heights.max(0)
            if (follows := height > enough[node]).any():
                answers[node, follows] = causes[heights.argmax(0)[follows]]
                # A mere follower is no suspect, but is still a better guess than a calm node.
                mine, unexcused = total[node, follows], relation[node, follows] / height[follows]
                own[node, follows] = np.maximum(
                    unexcused / 2 * ~self.blind[node], mine / (1 + mine)
                )
        while not np.array_equal(further := answers[answers, rows], answers):
            answers = further
        return own, answers
