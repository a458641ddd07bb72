"""From each effect's likely causes to tested edges, and the direction of those within a row.

A *tie* is an edge that acts within one row, so that time does not show its direction.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import networkx as nx
import numpy as np

from dualflow.causal.discovery.ordering import Arrow
from dualflow.causal.discovery.orientation import compelled
from dualflow.causal.discovery.same_row import SameRow
from dualflow.causal.discovery.sample import Sample
from dualflow.stats.multiple_testing import benjamini_yekutieli
from dualflow.stats.search.score_tests import LEAST_GAIN, Evidence, eliminate
from dualflow.stats.search.screening import Search
from dualflow.stats.search.spline_fit import SplineFit

_DECISIVE = 10.0  # a difference in BIC that is very strong evidence (Kass and Raftery, 1995)


class Structure:
    """Tests of the causes that finished `searches` found, and of those within a row.

    `allowed` is a matrix (cause, effect) of the pairs that may be edges, and `allowed_within_row`
    of those that may be ties. `tick` is called once for each search, for a progress bar.

    Attributes:
        present: for each effect, the causes that it reads in its own row.
        controls: for each effect, the columns whose past its same-row regression reads.
        tests: for each effect, the evidence on each cause from its latest fit.
        residuals: for each effect, those of that fit.
        evidence: by (cause, effect), for every pair that was tested.
        edges: the pairs that pass, with each undirected one both ways.
        undirected: the ties whose direction the data leaves open, each both ways.
    """

    def __init__(
        self,
        sample: Sample,
        searches: Mapping[int, Search],
        allowed: np.ndarray,
        allowed_within_row: np.ndarray,
        fdr: float,
        tick: Callable[[int], object],
    ) -> None:
        self.sample = sample
        self.searches = searches
        self.fdr = fdr
        self.searched_pairs = int(np.count_nonzero(allowed[:, list(searches)]))

        # Find the likely ties, and test every effect's causes.
        self.same_row = SameRow(sample.columns, searches, allowed_within_row)
        self.present: dict[int, list[int]] = defaultdict(list)
        self.controls: dict[int, list[int]] = defaultdict(list)
        for effect, fit in self.same_row.causes().items():
            self.present[effect] = list(fit.present)
            self.controls[effect] = [column for column in fit.past if column != effect]
        self.tests: dict[int, dict[int, Evidence]] = {}
        self.residuals: dict[int, np.ndarray] = {}
        for effect in searches:
            self._test_causes(effect)
            tick(1)
        curved = self._add_curved_ties()

        # Either end of an undirected tie may be the one that their common causes act on. Only the
        # end that read the tie can have lost such a cause to it, so that end is tested again.
        ties = self._ties()
        directed = self._directed(ties, curved)
        with_all_ties = self._latest_evidence()
        undirected = {pair: with_all_ties[pair] for pair in sorted(ties - directed)}
        for effect in sorted({effect for _, effect in undirected}):
            self.present[effect] = [c for c in self.present[effect] if (c, effect) in directed]
            self._test_causes(effect)
        undirected |= {(b, a): evidence for (a, b), evidence in undirected.items()}

        self.undirected = set(undirected)
        # Later tests override earlier ones, but a tie keeps the test that found it, and its edge.
        self.evidence = with_all_ties | self._latest_evidence() | undirected
        self.edges = self._passing() | ties | self.undirected

    def _test_causes(self, effect: int) -> None:
        """Fit an effect on all that it may depend on, and test each cause that the fit reads.

        A lagged cause counts only if it was also found without the same-row ones, since holding
        one of those fixed can tie two columns that both act on it.
        """
        search, present = self.searches[effect], self.present[effect]
        causes = list(dict.fromkeys([*search.given, *present, *search.found]))
        if not causes:
            self.tests[effect] = {}
            self.residuals[effect] = search.residuals
            return
        response = replace(search.response, present=present)
        if present:  # its residuals differ from the search's, so it needs weights of its own
            inputs = list(dict.fromkeys([*causes, *self.controls[effect]]))
            fit = SplineFit(self.sample.columns, response, inputs)
        else:
            fit = SplineFit(self.sample.columns, response, causes, search.root)
        tests = eliminate(fit, search.given, self.sample.window)
        self.tests[effect] = {cause: tests[cause] for cause in causes if cause in tests}
        self.residuals[effect] = fit.residuals()

    def _latest_evidence(self) -> dict[Arrow, Evidence]:
        return {
            (cause, effect): evidence
            for effect, tests in self.tests.items()
            for cause, evidence in tests.items()
        }

    def _passing(self) -> set[Arrow]:
        """Return the tested pairs that are both significant and worth an edge.

        Significance controls the false-discovery rate over all pairs that were searched. To be
        worth an edge, a pair must also pay the extended BIC's penalty (Chen and Chen, 2008).
        """
        tested = self._latest_evidence()
        p_values = np.array([evidence.p_value for evidence in tested.values()])
        limit = benjamini_yekutieli(p_values, self.searched_pairs, self.fdr)
        searched_features = len(self.sample.columns.lags) * max(1, self.searched_pairs)

        passing = set()
        for (cause, effect), evidence in tested.items():
            rows = len(self.searches[effect].response.rows)
            likelihood_ratio = -rows * np.log1p(-evidence.gain)
            penalty = np.log(rows) + 2 * np.log(searched_features)
            is_worthwhile = evidence.gain >= LEAST_GAIN and likelihood_ratio >= penalty
            if evidence.p_value <= limit and is_worthwhile:
                passing.add((cause, effect))
        return passing

    def _ties(self) -> set[Arrow]:
        """Return the passing pairs whose effect reads the cause in its own row."""
        return {
            (cause, effect) for cause, effect in self._passing() if cause in self.present[effect]
        }

    def _add_curved_ties(self) -> set[Arrow]:
        """Add and return the ties that a straight line misses, unless they would close a loop."""
        graph = nx.DiGraph(sorted(self._ties()))
        graph.add_nodes_from(self.searches)
        added = set()
        for cause, effect in self.same_row.curved_ties(self.residuals):
            if not graph.has_edge(cause, effect) and not nx.has_path(graph, effect, cause):
                graph.add_edge(cause, effect)
                added.add((cause, effect))
                self.present[effect].append(cause)
        for effect in sorted({effect for _, effect in added}):
            self._test_causes(effect)
        return added

    def _directed(self, ties: set[Arrow], curved: set[Arrow]) -> set[Arrow]:
        """Return the `ties` whose direction is known.

        A `curved` tie fits only one way round, and the user may have ruled out the reverse. Others
        are settled by their past, and more follow from these and from the colliders.
        """
        settled = set()
        copies = set()
        for cause, effect in ties:
            is_reversible = self.same_row.allowed[effect, cause]
            if (cause, effect) in curved or not is_reversible or self._leads(cause, effect):
                settled.add((cause, effect))
            # Whatever seems to direct a column and its copy would as well direct them back.
            if is_reversible and self.same_row.are_copies(cause, effect):
                copies.add((cause, effect))
        return compelled(ties, settled) - copies

    def _leads(self, cause: int, effect: int) -> bool:
        """Return whether the past shows that a tie runs this way.

        It does if the cause acts most at a lag, or if this direction has a decisively lower BIC.
        """
        if self.tests[effect][cause].lag:
            return True
        others = sorted({*self.present[cause], *self.present[effect]} - {cause, effect})
        return self.same_row.advantage(cause, effect, others) > _DECISIVE
