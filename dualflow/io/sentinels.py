"""Numbers that stand for no reading: those that the user lists, and conventional codes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dualflow.errors import listing
from dualflow.io.numbers import number

_CODE = re.compile(
    r"-?9{2,}(\.9+)?|-9\.9+|-9{3,}0+|-999\.25|-200|-127|"  # loggers and archives
    r"-?(6999|7999|7777(\.7+)?|8888(\.8+)?)|-777|-888|"
    r"-?32\.?7\.?6\.?[78]|65\.?5\.?3\.?5|-?214748364[78]|4294967295|"  # the ends of integer types
    r".*e\+([2-9]\d|\d{3})"  # and of float types
)
_SAMPLE, _ENDS = 4096, 20
_TOO_LARGE = 2.5  # times the largest reading: 999 is 2.8 times a compass's 360


def code_text(code: float) -> str:
    """A code as people write it, whether or not it has passed through float32."""
    return f"{code:.0f}" if code.is_integer() and abs(code) < 1e15 else f"{code:.7g}"


def equals(values: np.ndarray, code: float) -> np.ndarray:
    """Where `values` hold `code`, which may have passed through float32."""
    if abs(code) >= 1e15:  # programs print the end of a float type to six digits, or to seventeen
        return abs(values / code - 1) < 1e-5
    single = float(np.float32(code))
    return values == code if single == code else (values == code) | (values == single)


def listed_codes(words: Iterable[str]) -> list[float]:
    """The numbers among the entries of a key such as `data.missing`."""
    return [code for code in map(number, words) if code is not None]


def blank(values: np.ndarray, codes: Iterable[float]) -> Counter[str]:
    """Set infinities and `codes` to NaN, and count them."""
    found = {"infinite": np.isinf(values)} | {code_text(c): equals(values, c) for c in codes}
    counts = Counter({word: int(rows.sum()) for word, rows in found.items() if rows.any()})
    for word in counts:
        values[found[word]] = np.nan
    return counts


def _conventional(value: float) -> bool:
    return bool(_CODE.fullmatch(code_text(value)))


@dataclass(frozen=True)
class _Column:
    """The range of a column's ordinary readings, and the sorted values outside it with counts."""

    low: float
    high: float
    levels: int
    outside: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_Column":
        values = values[~np.isnan(values)]
        levels = np.unique(values[:: len(values) // _SAMPLE + 1])
        ends = {*levels[:4].tolist(), *levels[-4:].tolist()}
        levels = levels[~np.isin(levels, [end for end in ends if _conventional(end)])]
        trim = len(levels) // 200 + (len(levels) > 10)  # spikes and rare states are not the range
        low, high = levels[[trim, -1 - trim]] if len(levels) else (np.inf, -np.inf)
        rest, counts = np.unique(values[(values < low) | (values > high)], return_counts=True)
        return cls(low, high, len(levels), rest, counts)

    def extremes(self) -> dict[float, int]:
        """The few lowest and highest values outside the range, among which any code must be."""
        ends = [*range(len(self.outside))[:_ENDS], *range(len(self.outside))[-_ENDS:]]
        return dict(zip(self.outside[ends].tolist(), self.counts[ends].tolist(), strict=True))

    def wrong_sign(self, code: float) -> bool:
        return code < 0 and self.low > code / 20  # noise round a true zero is no negative reading

    def impossible(self, code: float) -> bool:
        return self.wrong_sign(code) or abs(code) > _TOO_LARGE * max(-self.low, self.high)

    def apart(self, code: float) -> bool:
        """Whether `code` is far from the range, with no reading in the nearer half of the gap."""
        gap = max(self.low - code, code - self.high)
        if not (gap > self.high - self.low or self.wrong_sign(code)):
            return False
        near = self.outside[(abs(self.outside - code) < gap / 2) & (self.outside != code)]
        return all(map(_conventional, near))


def recognise(
    readings: Iterator[tuple[str, np.ndarray]], real: Iterable[float]
) -> tuple[dict[str, tuple[float, ...]], list[str]]:
    """The sentinels of each column, and notes on them and on values that are kept in doubt.

    A sentinel is a conventional code that recurs apart from a column's readings, and either has an
    impossible sign or size or does so in several columns. `real` codes are never sentinels.
    """
    columns = {name: _Column.of(values) for name, values in readings}
    kept, holders = {"0", *map(code_text, real)}, defaultdict(list)
    for name, column in columns.items():
        for value, count in column.extremes().items():
            varies = column.levels > 1 or value <= -999  # 0 or 99 alone is a switch
            suspect = varies and column.apart(value) and (count > 1 or _conventional(value))
            if suspect and code_text(value) not in kept:
                holders[float(code_text(value))].append((name, count))
    sentinels: dict[str, tuple[float, ...]] = defaultdict(tuple)
    notes, doubts = [], []
    for code, found in sorted(holders.items()):
        names, text = [name for name, _ in found], code_text(code)
        if sum(count for _, count in found) < 2:
            continue
        first, holding = columns[names[0]], set(names)
        if _conventional(code) and (names[1:] or first.impossible(code)):
            for name, column in columns.items():
                alone = not column.levels and text in map(code_text, column.extremes())
                foreign = column.levels and column.impossible(code) and column.apart(code)
                if name in holding or alone or foreign:
                    sentinels[name] += (code,)
            notes.append(
                f"{text} recurs far from the readings of {listing(names, 3)}, so it is taken for "
                f"no reading. If it is one, set data.not_missing to {text}."
            )
        elif odd := [n for n, count in found if count > 4 and columns[n].levels > 10]:
            doubts.append(f"{text} in {listing(odd, 2)}")
    if doubts:
        notes.append(
            f"Kept as readings, though they recur far from the others: {listing(doubts, 3)}. List "
            "any that means no reading in data.missing."
        )
    return dict(sentinels), notes
