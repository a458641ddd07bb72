"""Evidence on each edge of a run's graph, and on other pairs of columns that seem to be tied."""

import networkx as nx
import numpy as np

from dualflow.causal.discovery.granger import window_rises
from dualflow.causal.discovery.sample import Pair, Sample
from dualflow.model.model import Model
from dualflow.stats.search.score_tests import DISMISSED, Evidence
from dualflow.stats.search.screening import Search, search_inputs
from dualflow.stats.search.spline_fit import Response


def gather_evidence(model: Model, sample: Sample) -> tuple[dict[Pair, Evidence], int]:
    """Evidence by (cause, effect), and how many pairs were searched for missing edges."""
    horizon, names, columns = model.task.horizon, sample.names, sample.columns
    searches = _searches(model, sample)
    searched = sum(int(search.offered.sum()) for search in searches)
    search_inputs(columns, searches, horizon == 0)
    found = {}
    for search in searches:
        effect, given, rows = search.response.column, search.given, search.response.rows
        tests = search.tests
        others = [cause for cause in tests if cause not in given]
        for group in filter(None, (others, given)):  # no newcomer weakens a given cause
            beside = [*group, *(cause for cause in given if cause not in group)]
            rises, window = window_rises(columns, effect, beside, rows, sample.window, horizon)
            for cause, rise in zip(group, rises, strict=False):
                # A seldom-read cause may act between its readings, so finding nothing says nothing.
                if tests[cause].p_value <= DISMISSED or not sample.seldom[cause]:
                    found[names[cause], names[effect]] = tests[cause].pooled(rise, window)
    return found, searched


def _searches(model: Model, sample: Sample) -> list[Search]:
    """A search for each node that can be tested.

    An edge of the graph may act within one row. Any other cause must come before its effect,
    except at horizon 0 if the graph does not place it downstream. Tried from the start are the
    sensors that a soft sensor reads without an edge, and an effect's own effects, which show
    whether the graph is the wrong way round.
    """
    task, usable = model.task, sample.columns.usable
    offered = usable & ~np.isin(sample.names, task.hidden)
    graph, read = nx.DiGraph(task.graph.edges), nx.DiGraph(k[:2] for k in task.links if k.hops == 1)
    for network in (graph, read):
        network.add_nodes_from(task.nodes)
    searches = []
    for name in task.nodes:
        if (at := sample.place.get(name, -1)) not in sample.rows:
            continue
        given = sample.places(graph.pred[name], usable)
        present = np.full(len(usable), task.horizon == 0)
        if task.horizon == 0:
            present[sample.places(nx.descendants(graph, name), usable)] = False
        present[given] = True
        response = Response(at, sample.rows[at], np.flatnonzero(present).astype(np.int32))
        open_ = offered & (name not in task.known)
        tried = sample.places(
            {*graph.succ[name], *read.pred[name]}.difference(graph.pred[name]), open_
        )
        searches.append(Search(response, open_, given, tried, window=sample.window))
    return searches
