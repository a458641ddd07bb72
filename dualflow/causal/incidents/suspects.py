"""Which nodes answer for a period, and which of them broke first.

`monitor` and `root-cause` both get their verdicts here.
"""

from typing import NamedTuple

import numpy as np

from dualflow.causal.incidents.blame import STIRRING, Blame
from dualflow.causal.incidents.evidence import Evidence, Sign
from dualflow.causal.incidents.findings import THRESHOLD
from dualflow.causal.incidents.sensor_validation import SensorValidation
from dualflow.data.task import Task
from dualflow.model.normal.residuals import latched
from dualflow.stats.runs import run_length

CONTEXT = 256  # rows before a period, which show what was already unusual
LEAD = 4  # rows of an alarm that count about as much as its first
STALE = 64  # the age given to what was unusual before the period
BEYOND = 0.25  # how unusual each spread beyond a tag's training range makes it
EXAMINED = 3  # suspects whose causes' instruments are checked
FALSE_SHARE = 0.6  # of a broken relation's errors, that a cause's false reading must account for
FAINT = 0.5  # a `clarity` below which effects cannot tell a false reading from a true one


class Ranking(NamedTuple):
    """The candidate `nodes`, likeliest first, and their `scores` (nodes, rows) in the period.

    `onsets` are those of the suspects, which come first, as places in the period.
    """

    nodes: np.ndarray
    scores: np.ndarray
    onsets: list[int]


class Suspects:
    """The verdicts that some evidence allows."""

    def __init__(self, task: Task, evidence: Evidence) -> None:
        self.evidence, self.unseen = evidence, evidence.tracks.read.sum(1) == 0
        self.blame = Blame(task, self.unseen)
        self.unusual = min(evidence.normal.unusual, evidence.threshold)

    def likeliest(self, rows: range) -> np.ndarray:
        """(rows,) the node most to blame in each, as far as was known by then."""
        return self.blame(self._signs, rows)[0].argmax(0)

    def rank(self, rows: np.ndarray, candidates: np.ndarray) -> tuple[Ranking, set[int]]:
        """The ranking for these rows, and the nodes that only their effects gave away."""
        period, tone = range(rows[0], rows[-1] + 1), self._already_unusual(rows)
        misread: dict[int, int] = {}  # a broken relation, and the false reading that broke it

        def signs(part: slice) -> np.ndarray:
            found = self._signs(part) / tone
            for node, cause in misread.items():
                reading = found[Sign.READING, cause]
                np.maximum(reading, 1.001 * found[Sign.RELATION, node], out=reading)
            return found

        def ranked() -> Ranking:
            blame, weight = self.blame(signs, period)[:, candidates[:, None], rows - rows[0]]
            return self._ranked(blame, weight, tone[candidates], candidates)

        ranking = ranked()
        for node in ranking.nodes[:EXAMINED]:
            own = self.evidence.surprise[:, node, rows] / (self.unusual * tone[node])
            # A false reading of any other cause would break that one's own relation.
            sources = [c for c in self.blame.causes.get(node, ()) if c not in self.blame.causes]
            if sources and own[Sign.RELATION].max() > STIRRING and own[Sign.READING].max() <= 1:
                onset = rows[_onset(own[Sign.RELATION], STIRRING)]
                instruments = SensorValidation(self.evidence, onset, period.stop)
                fits = {cause: instruments.misread(cause) for cause in sources}
                cause, fit = max(fits.items(), key=lambda item: item[1].share)
                # A source's ordinary wandering often fits part of an effect's own drift by chance.
                if fit.share > max(FALSE_SHARE, fit.drift):
                    misread[node] = cause
        return ranked() if misread else ranking, set(misread.values())

    def fault(self, node: int, onset: int, stop: int, misread: set[int]) -> str:
        """What kind of fault a suspect shows from the row `onset` on."""
        evidence = self.evidence
        stuck = evidence.surprise[Sign.READING, node, onset:stop]
        if stuck.max() > evidence.threshold:
            read = evidence.tracks.read[node, onset + stuck.argmax()]
            return "frozen reading" if read else "no reading"
        if node in misread:
            return "reading"
        fit = SensorValidation(evidence, onset, stop).misread(node)
        return "unclear" if fit.clarity < FAINT else "reading" if fit.slope > 0.5 else "process"

    def _signs(self, rows: slice) -> np.ndarray:
        """(signs, nodes, rows) surprise, where above 1 is unusual.

        A tag that leaves its training range is stirring, even where that is too common to alarm on:
        its effects' relations were never tried there.
        """
        evidence, scaling = self.evidence, self.evidence.normal.gauges.scaling
        signs, z = evidence.surprise[..., rows] / self.unusual, evidence.tracks.values[:, rows]
        z = z - z.clip(-evidence.tracks.uncertainty[:, rows], evidence.tracks.uncertainty[:, rows])
        low, high = np.hsplit(
            np.nan_to_num(scaling.standardise(np.c_[scaling.low, scaling.high])), 2
        )
        inside = z.clip(low, high)
        far = STIRRING * inside / np.where(z < 0, low - 1e-6, high + 1e-6)
        far += BEYOND * abs(z - inside)
        far = far.clip(max=0.999 * evidence.threshold / self.unusual)
        signs[Sign.LEVEL] = np.maximum(signs[Sign.LEVEL], far * evidence.tracks.read[:, rows])
        return signs

    def _already_unusual(self, rows: np.ndarray) -> np.ndarray:
        """(nodes, 1) by how much each yields to what is new: more, the odder it was beforehand."""
        surprise, first = self.evidence.surprise, self.evidence.tracks.first[rows[0]]
        if rows[0] > first:
            before = np.median(surprise[..., max(first, rows[0] - CONTEXT) : rows[0]].max(0), 1)
        else:
            before = np.quantile(surprise[..., rows[:: 1 + len(rows) // CONTEXT]].max(0), 0.1, 1)
        return np.sqrt((before[:, None] / self.unusual).clip(1))

    def _ranked(
        self, blame: np.ndarray, weight: np.ndarray, tone: np.ndarray, nodes: np.ndarray
    ) -> Ranking:
        """By the weight of blame, summed over rows that count less as their alarm grows older.

        A fault spreads as time goes on, so its first rows say the most about where it began. No
        node's score may then lie further above the threshold than its share of the first's sum.
        """
        unit = THRESHOLD * self.unusual / self.evidence.threshold
        standing = tone[:, 0] > 1
        age = run_length(latched(blame[~standing].max(0, initial=0)) > 1)
        new, old = np.array([age + LEAD, np.arange(len(age)) + STALE], np.float32) ** -0.5
        strength = np.where(standing, weight @ old, weight @ new)
        scores = blame * (unit * tone)
        peak = scores.max(1).astype(float)
        lead = np.lexsort((peak, strength, peak > THRESHOLD))[-1]
        base = np.where(peak > THRESHOLD, THRESHOLD, unit)
        share = np.sqrt(strength / (strength[lead] + 1e-9)).clip(0.01, 0.99)
        most = np.minimum(base * (peak[lead] / base) ** share, peak[lead])
        most[lead] = peak[lead]
        score = np.minimum(peak, most)
        order = np.lexsort((np.arange(len(peak)) != lead, -score))
        onsets = [_onset(scores[at], THRESHOLD) for at in order[score[order] > THRESHOLD]]
        return Ranking(nodes[order], np.minimum(scores[order], score[order, None]), onsets)


def _onset(scores: np.ndarray, threshold: float) -> int:
    """Where the first alarm begins that comes anywhere near the peak."""
    reached = int((scores >= np.sqrt(threshold * scores.max())).argmax())
    return reached + 1 - max(1, int(run_length(latched(scores[: reached + 1]) > threshold)[-1]))
