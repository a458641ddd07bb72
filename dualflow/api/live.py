"""A model in service: it takes new rows as they come, and keeps what it has learned from them."""

import logging

import numpy as np
import pandas as pd

from dualflow.api.inputs import read_for
from dualflow.data.table import Table
from dualflow.io.options import Options
from dualflow.io.reading import Sources
from dualflow.io.sample_log import SampleLog
from dualflow.model.latest import first_needed_row
from dualflow.model.model import Model
from dualflow.model.online.state import OnlineState
from dualflow.model.predict import predict_latest
from dualflow.model.training.devices import plain_torch

log = logging.getLogger("dualflow")

_SPARE_SHARE = 0.1  # of the rows may be needless before they are dropped


class Live:
    """What `Run.live` returns. It holds only the rows that bear on the next forecast.

    Attributes:
        forecasts: the latest ones, as `Run.predict` gives them with `latest=True`.
    """

    def __init__(self, model: Model, history: Sources, level: float) -> None:
        self._model, self._level = model, level
        self._state = OnlineState(model)
        self._warned: set[str] = set()
        self._table = read_for(model, history)  # which refuses a history that lacks an input
        self._checked_length = 0
        options = Options.resolve(model.config.data, model.provenance.inferred)
        self._samples = SampleLog(options, tuple(model.task.nodes))
        self.forecasts = self.update(history)

    @property
    def rows(self) -> int:
        """How many rows are held."""
        return len(self._table.frame)

    @plain_torch()
    def update(self, rows: Sources) -> pd.DataFrame:
        """Take in new `rows`, and return the forecasts from the latest origin.

        They may be late or repeated, and lack columns. A reading replaces an earlier one for its
        time. Rows that cannot be read change nothing. The first few after a break are kept, but
        raise a `DualFlowError` until there are enough for a forecast.
        """
        model = self._model
        samples = self._samples.with_rows(rows)
        table = samples.table()
        table.require_step(model.provenance.step)
        if self._ends_with_strays(table):
            time = table.frame.index[table.starts[-1]]
            log.warning("Rows dated %s are dropped, since earlier ones go on arriving.", time)
            samples = samples.before(time)
            table = samples.table()

        # A forecast reads the known columns up to its horizon, so a change there reaches back.
        look_ahead = model.task.horizon if model.task.known else 0
        self._state.rewind(_first_change(self._table, table) - look_ahead)
        self._samples, self._table = samples, table
        self.forecasts = predict_latest(self._state, table, model.series(table), self._level)
        self._warn(self.forecasts.attrs["notes"])
        self._drop_needless_rows()
        return self.forecasts

    def _ends_with_strays(self, table: Table) -> bool:
        """Return whether a few rows lie alone at the end, while the stretch before them grows.

        They have a wrong date, and would otherwise block every forecast until then.
        """
        old, start = self._table, table.starts[-1]
        if (
            table.episodes
            or not old.starts[-1]
            or len(table.frame) - start >= self._model.task.span
        ):
            return False
        is_the_same_end = table.frame.index[start:].equals(old.frame.index[old.starts[-1] :])
        return bool(is_the_same_end and start > old.starts[-1])

    def _warn(self, notes: list[str]) -> None:
        """Log each kind of warning when it begins, and not again with every row."""
        kinds = {note.partition(":")[0]: note for note in notes}
        for kind, note in kinds.items():
            if kind not in self._warned:
                log.warning("%s", note)
        self._warned = set(kinds)

    def _drop_needless_rows(self) -> None:
        table = self._table
        if table.episodes or self.rows < (1 + _SPARE_SHARE) * self._checked_length:
            return
        if start := first_needed_row(self._model, table):
            self._samples.drop_before(table, start)
            self._table = table.from_row(start)
            self._state.drop_rows(start)
        self._checked_length = self.rows


def _first_change(old: Table, new: Table) -> int:
    """Return the first row in which two tables differ, or else the length of the shorter."""
    count = min(len(old.frame), len(new.frame))
    if not old.frame.columns.equals(new.frame.columns):
        return 0
    before, after = old.frame.to_numpy()[:count], new.frame.to_numpy()[:count]
    differs = (before.view(np.int64) != after.view(np.int64)).any(1)  # by bits, so NaN equals NaN
    differs |= old.frame.index[:count] != new.frame.index[:count]
    breaks = np.setxor1d(old.starts, new.starts)
    return int(np.r_[np.flatnonzero(differs)[:1], breaks, count].min())
