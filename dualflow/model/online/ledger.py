"""What was forecast from earlier origins, kept until it no longer counts."""

import numpy as np


class Ledger:
    """Arrays whose last axis runs over the sorted rows in `origins`.

    They hold only what was known at each origin. Labels are looked up when they are needed, so
    one that arrives late, or is revised, counts once and as it stands then.
    """

    def __init__(self, *shapes: tuple[int, ...]) -> None:
        self.origins = np.zeros(0, np.int64)
        self.arrays = [np.zeros((*shape, 0), np.float32) for shape in shapes]

    def add(self, origins: np.ndarray, *arrays: np.ndarray) -> None:
        """Append entries for `origins`, which come after all earlier ones."""
        self.origins = np.concatenate([self.origins, origins])
        pairs = zip(self.arrays, arrays, strict=True)
        self.arrays = [np.concatenate(pair, -1) for pair in pairs]

    def keep(self, start: int, stop: int | None = None) -> None:
        """Forget the origins before the row `start`, and from the row `stop` on."""
        end = None if stop is None else self.origins.searchsorted(stop)
        kept = slice(self.origins.searchsorted(start), end)
        self.origins = self.origins[kept]
        self.arrays = [array[..., kept] for array in self.arrays]

    def drop_rows(self, count: int) -> None:
        """Number the origins anew, after the table has lost its first `count` rows."""
        self.keep(count)
        self.origins = self.origins - count
