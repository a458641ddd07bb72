"""From each effect's likely causes to tested edges, and the direction of those within a row."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import networkx as nx
import numpy as np

from dualflow.causal.discovery.ordering import Arrow, compelled
from dualflow.causal.discovery.same_row import SameRow
from dualflow.causal.discovery.sample import Sample
from dualflow.stats.search.score_tests import LEAST_GAIN, Evidence, benjamini_hochberg, eliminate
from dualflow.stats.search.screening import Search
from dualflow.stats.search.spline_fit import SplineFit

DECISIVE = 10.0  # a difference in BIC that is very strong evidence (Kass and Raftery, 1995)


class Structure:
    """Tests of the causes that finished `searches` found, and of those within a row.

    `allowed` marks the (cause, effect) pairs that may be edges, and `instant` those that may act
    within a row.

    Attributes:
        evidence: by (cause, effect), for every pair that was tested.
        present: for each effect, the causes that it reads in its own row.
        edges: the pairs that pass, with each undirected one both ways.
        undirected: the pairs that act within a row, in a direction that the data leaves open.
    """

    def __init__(
        self,
        sample: Sample,
        searches: Mapping[int, Search],
        allowed: np.ndarray,
        instant: np.ndarray,
        fdr: float,
        tick: Callable[[int], object],
    ) -> None:
        self.sample, self.searches, self.fdr = sample, searches, fdr
        self.pairs = int(np.count_nonzero(allowed[:, list(searches)]))
        self.same_row = SameRow(sample.columns, searches, instant)
        self.present: dict[int, list[int]] = defaultdict(list)
        self.controls: dict[int, list[int]] = defaultdict(list)
        for effect, fit in self.same_row.causes().items():
            self.present[effect] = list(fit.present)
            self.controls[effect] = [column for column in fit.past if column != effect]
        self.tests: dict[int, dict[int, Evidence]] = {}
        self.errors: dict[int, np.ndarray] = {}
        for effect in searches:
            self._test(effect)
            tick(1)
        curved = self._add_curved()

        ties = self._ties()
        settled = {
            (a, b) for a, b in ties if (a, b) in curved or not instant[b, a] or self._leads(a, b)
        }
        # Whatever seems to direct a column and its copy would as well direct them the other way.
        copies = {(a, b) for a, b in ties if instant[b, a] and self.same_row.alike(a, b)}
        fixed = compelled(ties, settled) - copies
        before = self._evidence()
        kept = {pair: before[pair] for pair in sorted(ties - fixed)}
        for effect in sorted({effect for _, effect in kept}):
            # Either end may be the one that their common causes act on, so both keep them.
            self.present[effect] = [a for a in self.present[effect] if (a, effect) in fixed]
            self._test(effect)
        opposite = {(b, a): evidence for (a, b), evidence in kept.items()}
        self.undirected = {*kept, *opposite}
        self.evidence = before | self._evidence() | kept | opposite
        self.edges = self._passing() | ties | self.undirected

    def _test(self, effect: int) -> None:
        """Fit an effect on all that it may depend on, and test each cause that the fit reads.

        A lagged cause counts only if it was also found without the same-row ones, since holding
        one of those fixed can tie two columns that both act on it.
        """
        search, now = self.searches[effect], self.present[effect]
        causes = list(dict.fromkeys([*search.given, *now, *search.found]))
        self.tests[effect], self.errors[effect] = {}, search.errors
        if not causes:
            return
        inputs = list(dict.fromkeys([*causes, *(self.controls[effect] if now else ())]))
        response = replace(search.response, present=now)
        fit = SplineFit(self.sample.columns, response, inputs, None if now else search.root)
        tests = eliminate(fit, search.given, self.sample.window)
        self.tests[effect] = {cause: tests[cause] for cause in causes if cause in tests}
        self.errors[effect] = fit.errors()

    def _evidence(self) -> dict[Arrow, Evidence]:
        return {(a, b): found for b, tests in self.tests.items() for a, found in tests.items()}

    def _passing(self) -> set[Arrow]:
        """The pairs that pass Benjamini and Yekutieli's (2001) rule, and are worth an edge.

        That is a gain of `LEAST_GAIN`, and one that pays the extended BIC (Chen and Chen, 2008).
        """
        evidence, columns = self._evidence(), self.sample.columns
        p_values = np.array([found.p_value for found in evidence.values()])
        dependence = np.log(max(1, self.pairs)) + np.euler_gamma
        limit = benjamini_hochberg(p_values, self.pairs, self.fdr / max(1, dependence))
        choices = 2 * np.log(len(columns.lags) * max(1, self.pairs))

        def pays(effect: int, gain: float) -> bool:
            rows = len(self.searches[effect].response.rows)
            return gain >= LEAST_GAIN and -rows * np.log1p(-gain) >= np.log(rows) + choices

        return {p for p, e in evidence.items() if e.p_value <= limit and pays(p[1], e.gain)}

    def _ties(self) -> set[Arrow]:
        return {(a, b) for a, b in self._passing() if a in self.present[b]}

    def _add_curved(self) -> set[Arrow]:
        """Add the same-row causes that a straight line misses, unless they would close a loop."""
        graph, added = nx.DiGraph(sorted(self._ties())), set()
        graph.add_nodes_from(self.searches)
        for cause, effect in self.same_row.curved(self.errors):
            if not graph.has_edge(cause, effect) and not nx.has_path(graph, effect, cause):
                graph.add_edge(cause, effect)
                added.add((cause, effect))
                self.present[effect].append(cause)
        for effect in sorted({effect for _, effect in added}):
            self._test(effect)
        return added

    def _leads(self, cause: int, effect: int) -> bool:
        """Whether the past shows that a tie runs this way."""
        if self.tests[effect][cause].lag:
            return True
        others = sorted({*self.present[cause], *self.present[effect]} - {cause, effect})
        return self.same_row.lead(cause, effect, others) > DECISIVE
