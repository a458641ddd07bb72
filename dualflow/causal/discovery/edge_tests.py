"""Evidence on each edge of a run's graph, and on other pairs of columns that seem to be tied."""

import networkx as nx
import numpy as np

from dualflow.causal.discovery.granger import window_rises
from dualflow.causal.discovery.sample import Pair, Sample
from dualflow.data.task import Task
from dualflow.stats.search.score_tests import DISMISSED, Evidence
from dualflow.stats.search.screening import Search, search_inputs
from dualflow.stats.search.spline_fit import Response


def gather_evidence(task: Task, sample: Sample) -> tuple[dict[Pair, Evidence], int]:
    """Return the evidence by (cause, effect), and how many pairs were searched for missing edges.

    The count is needed to control the share of false discoveries among them.
    """
    searches = _searches(task, sample)
    searched = sum(int(search.offered.sum()) for search in searches)
    search_inputs(sample.columns, searches, present=task.horizon == 0)
    evidence: dict[Pair, Evidence] = {}
    for search in searches:
        newcomers = [cause for cause in search.tests if cause not in search.given]
        # The given causes are scored without the newcomers, so that none of those weakens them.
        for causes in (newcomers, search.given):
            if causes:
                evidence |= _scored(search, causes, sample, task.horizon)
    return evidence, searched


def _scored(
    search: Search, causes: list[int], sample: Sample, horizon: int
) -> dict[Pair, Evidence]:
    """Return the search's evidence on these `causes`, each pooled with a linear Granger test."""
    effect, rows = search.response.column, search.response.rows
    fitted = [*causes, *(cause for cause in search.given if cause not in causes)]
    rises, window = window_rises(sample.columns, effect, fitted, rows, sample.window, horizon)
    evidence = {}
    for cause, rise in zip(causes, rises, strict=False):
        test = search.tests[cause]
        # A seldom-read cause may act between its readings, so finding nothing says nothing.
        if test.p_value <= DISMISSED or not sample.is_seldom_read[cause]:
            evidence[sample.names[cause], sample.names[effect]] = test.pooled(rise, window)
    return evidence


def _searches(task: Task, sample: Sample) -> list[Search]:
    """Return a search for each node that can be tested, with its causes in the graph as given."""
    graph = nx.DiGraph(task.graph.edges)
    read_by_model = nx.DiGraph((link.cause, link.effect) for link in task.links if link.hops == 1)
    graph.add_nodes_from(task.nodes)
    read_by_model.add_nodes_from(task.nodes)
    usable = sample.columns.usable
    may_be_cause = usable & ~np.isin(sample.names, task.hidden)

    searches = []
    for name in task.nodes:
        effect = sample.position.get(name, -1)
        if effect not in sample.rows:
            continue
        given = sample.positions(graph.pred[name], usable)

        # An edge of the graph may act within one row. Any other cause must come before its effect,
        # except at horizon 0 if the graph does not place it downstream.
        present = np.full(len(usable), task.horizon == 0)
        if task.horizon == 0:
            present[sample.positions(nx.descendants(graph, name), usable)] = False
        present[given] = True
        response = Response(effect, sample.rows[effect], np.flatnonzero(present).astype(np.int32))

        # Tried from the start are the sensors that a soft sensor reads without an edge, and the
        # node's own effects, which show whether the graph is the wrong way round.
        offered = may_be_cause & (name not in task.known)
        suspects = {*graph.succ[name], *read_by_model.pred[name]}.difference(graph.pred[name])
        tried = sample.positions(suspects, offered)
        searches.append(Search(response, offered, given, tried, window=sample.window))
    return searches
