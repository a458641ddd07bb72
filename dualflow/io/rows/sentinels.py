"""Numbers that stand for no reading: those that the user lists, and conventional codes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dualflow.data.inferred import InferredOptions, Range
from dualflow.data.time.grid import is_uneven
from dualflow.errors import listing
from dualflow.io.columns.numbers import number
from dualflow.io.rows.sampled_columns import Sampled

_CODE = re.compile(
    r"-?9{2,}(\.9+)?|-9\.9+|-9{3,}0+|-999\.25|-200|-127|"  # loggers and archives
    r"-?(6999|7999|7777(\.7+)?|8888(\.8+)?)|-777|-888|"
    r"-?32\.?7\.?6\.?[78]|65\.?5\.?3\.?5|-?214748364[78]|4294967295|"  # the ends of integer types
    r".*e\+([2-9]\d|\d{3})"  # and of float types
)
_SAMPLE = 4096  # readings from which a column's range is taken
_ENDS = 20  # values at each end of a column, among which any code must be
_TOO_LARGE = 2.5  # times the largest reading: 999 is 2.8 times a compass's 360
_RESTING = 0.8  # the share of its rows in which a set point or a hand valve stays as it was
_RESPONSE = 1.0  # ranges by which an effect must leave its own range to bear a reading out


def code_text(code: float) -> str:
    """Return a code as people write it, whether or not it has passed through float32."""
    return f"{code:.0f}" if code.is_integer() and abs(code) < 1e15 else f"{code:.7g}"


def equals(values: np.ndarray, code: float) -> np.ndarray:
    """Return where `values` hold `code`, which may have passed through float32."""
    if abs(code) >= 1e15:  # programs print the end of a float type to six digits, or to seventeen
        return abs(values / code - 1) < 1e-5
    single = float(np.float32(code))
    return values == code if single == code else (values == code) | (values == single)


def listed_codes(words: Iterable[str]) -> list[float]:
    """Return the numbers among the entries of a key such as `data.missing`."""
    return [code for code in map(number, words) if code is not None]


def blank(values: np.ndarray, codes: Iterable[float]) -> Counter[str]:
    """Set infinities and `codes` to NaN, and count them."""
    found = {"infinite": np.isinf(values)} | {code_text(c): equals(values, c) for c in codes}
    counts = Counter({word: int(rows.sum()) for word, rows in found.items() if rows.any()})
    for word in counts:
        values[found[word]] = np.nan
    return counts


def blank_inferred(
    values: np.ndarray, name: str, inferred: InferredOptions, real: Sequence[float]
) -> Counter[str]:
    """Set the sentinels among a column's `values`, in time order, to NaN, and count them.

    They are the codes that training recognised, and any other code that the column leaps to and
    cannot read. The `real` codes are always readings.
    """
    kept = set(map(code_text, real))
    recognised = [code for code in inferred.sentinels.get(name, ()) if code_text(code) not in kept]
    counts = blank(values, recognised) if recognised else Counter[str]()
    if name not in inferred.ranges:
        return counts
    ordinary = inferred.ranges[name]
    codes = [code for code in unreadable_codes(values, ordinary) if code_text(code) not in kept]
    if not codes:
        return counts

    is_code = np.any([equals(values, code) for code in codes], axis=0)
    is_reading = ~is_code & ~np.isnan(values)
    last_reading = np.maximum.accumulate(np.where(is_reading, np.arange(len(values)), -1))
    before = np.append(values, ordinary.low)[last_reading]
    for code in codes:
        # A counter or a flood may come upon such a number in its own time.
        leapt = equals(values, code) & (abs(code - before) >= _gap(code, ordinary) / 2)
        counts += Counter({code_text(code): int(leapt.sum())})
        values[leapt] = np.nan
    return counts


def is_impossible(
    values: np.ndarray | float, low: np.ndarray | float, high: np.ndarray | float
) -> np.ndarray:
    """Return where `values` have the wrong sign or size for readings from `low` to `high`."""
    return _has_wrong_sign(values, low) | (np.abs(values) > _TOO_LARGE * np.maximum(-low, high))


def unreadable_codes(values: np.ndarray, ordinary: Range) -> list[float]:
    """Return the conventional codes among `values` that no reading of this range could be."""
    if not len(values):
        return []
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    if not is_impossible(ends, *ordinary).any():
        return []
    odd = np.unique(values[is_impossible(values, *ordinary)])
    codes = {float(code_text(value)) for value in _ends(odd).tolist() if _is_conventional(value)}
    varies = ordinary.high > ordinary.low
    return sorted(
        code
        for code in codes
        if _is_far(code, ordinary) and not _may_be_percent(code) and (varies or code <= -999)
    )


def _is_conventional(value: float) -> bool:
    return bool(_CODE.fullmatch(code_text(value)))


def _may_be_percent(code: float) -> bool:
    return 0 < code <= 100


def _has_wrong_sign(values: np.ndarray | float, low: np.ndarray | float) -> np.ndarray:
    """Return whether a negative code is impossible. Noise may take `low` a little below zero."""
    return np.less(values, 0) & np.greater(low, values / 20)


def _gap(code: float, ordinary: Range) -> float:
    return max(ordinary.low - code, code - ordinary.high)


def _is_far(code: float, ordinary: Range) -> bool:
    """Return whether `code` lies further from the readings than they range, or across zero."""
    beyond = _gap(code, ordinary) > ordinary.high - ordinary.low
    return beyond or bool(_has_wrong_sign(code, ordinary.low))


def _ends(ordered: np.ndarray) -> np.ndarray:
    return ordered if len(ordered) <= 2 * _ENDS else np.r_[ordered[:_ENDS], ordered[-_ENDS:]]


@dataclass(frozen=True)
class _Column:
    """A column's readings in brief.

    Attributes:
        usual: the range without spikes, rare states and codes. It is empty if `levels` is 0.
        levels: how many different values a sample of it holds, codes aside.
        outside, counts: the sorted values beyond `usual`, and how often each occurs.
    """

    usual: Range
    levels: int
    outside: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_Column":
        levels = np.unique(values[:: len(values) // _SAMPLE + 1])
        ends = {*levels[:4].tolist(), *levels[-4:].tolist()}
        levels = levels[~np.isin(levels, [end for end in ends if _is_conventional(end)])]
        trim = len(levels) // 200 + (len(levels) > 10)
        low, high = levels[[trim, -1 - trim]].tolist() if len(levels) else (np.inf, -np.inf)
        outside, counts = np.unique(values[(values < low) | (values > high)], return_counts=True)
        return cls(Range(low, high), len(levels), outside, counts)

    def extremes(self) -> dict[float, int]:
        """Return the few lowest and highest values outside the usual range, with their counts."""
        return dict(zip(_ends(self.outside).tolist(), _ends(self.counts).tolist(), strict=True))

    def whole_range(self) -> Range:
        """Return the range with its spikes, but without codes."""
        spikes = [value for value in self.extremes() if not _is_conventional(value)]
        return Range(min([self.usual.low, *spikes]), max([self.usual.high, *spikes]))

    def cannot_read(self, code: float) -> bool:
        return bool(is_impossible(code, *self.usual))

    def lies_apart(self, code: float) -> bool:
        """Return whether `code` is far off, with no reading in the nearer half of the gap."""
        if not _is_far(code, self.usual):
            return False
        is_near = (abs(self.outside - code) < _gap(code, self.usual) / 2) & (self.outside != code)
        return all(map(_is_conventional, self.outside[is_near]))


def recognise(
    names: Sequence[str],
    readings_of: Callable[[str], Sampled],
    real: Iterable[float],
    inferred: InferredOptions,
) -> tuple[InferredOptions, list[str]]:
    """Return each column's sentinels and range, and notes on them and on values kept in doubt.

    A sentinel is a conventional code that recurs apart from a column's readings, and either has an
    impossible sign or size or does so in several columns. `real` codes are never sentinels.
    """
    columns = {name: _Column.of(readings_of(name).values) for name in names}

    def is_real(code: float, name: str) -> bool:
        """Return whether a suspect code is a reading, like a valve's 99%, by moves or effects."""
        if not _may_be_percent(code) or not columns[name].levels:
            return False
        own = readings_of(name)
        is_code = equals(own.values, code)
        if name in inferred.change_logs or _is_a_setting(own.values, is_code):
            return True
        rows = own.rows[is_code]
        return any(_responds(readings_of(other), rows) for other in names if other != name)

    sentinels: dict[str, tuple[float, ...]] = defaultdict(tuple)
    notes, doubts = [], []
    for code, holders in sorted(_suspects(columns, real).items()):
        text = code_text(code)
        if _is_conventional(code):
            genuine = [name for name in holders if is_real(code, name)]
            doubts += [f"{text} in {listing(genuine, 2)}"] if genuine else []
            holders = {name: count for name, count in holders.items() if name not in genuine}
        if sum(holders.values()) < 2:
            continue
        is_code = len(holders) > 1 or columns[next(iter(holders))].cannot_read(code)
        if _is_conventional(code) and is_code:
            for name, column in columns.items():
                if name in holders or (_takes_for_code(column, code) and not is_real(code, name)):
                    sentinels[name] += (code,)
            notes.append(
                f"{text} recurs far from the readings of {listing(holders, 3)}, so it is taken for "
                f"no reading. If it is one, set data.not_missing to {text}."
            )
        elif odd := [n for n, count in holders.items() if count > 4 and columns[n].levels > 10]:
            doubts.append(f"{text} in {listing(odd, 2)}")
    if doubts:
        notes.append(
            f"Kept as readings, though they recur far from the others: {listing(doubts, 3)}. List "
            "any that means no reading in data.missing."
        )
    ranges = {name: column.whole_range() for name, column in columns.items() if column.levels}
    return InferredOptions(sentinels=dict(sentinels), ranges=ranges), notes


def _suspects(columns: dict[str, _Column], real: Iterable[float]) -> dict[float, dict[str, int]]:
    """Return the values that lie apart in some column, with their count in each such column."""
    kept = {"0", *map(code_text, real)}
    suspects: dict[float, dict[str, int]] = defaultdict(dict)
    for name, column in columns.items():
        for value, count in column.extremes().items():
            varies = column.levels > 1 or value <= -999  # 0 or 99 alone is a switch
            stands_out = count > 1 or _is_conventional(value)
            if varies and stands_out and column.lies_apart(value) and code_text(value) not in kept:
                suspects[float(code_text(value))][name] = count
    return suspects


def _takes_for_code(column: _Column, code: float) -> bool:
    """Return whether a sentinel of other columns would be one in this column too."""
    if not column.levels:  # a dead sensor, which holds nothing else
        return code_text(code) in map(code_text, column.extremes())
    return column.cannot_read(code) and column.lies_apart(code)


def _is_a_setting(values: np.ndarray, is_code: np.ndarray) -> bool:
    """Return whether a tag is set by hand, and stays a while where `is_code` as it does elsewhere.

    Other tags rest too: rain only at zero, a coarse sensor before it moves to the next level, and
    a held value until the clock says so.
    """
    stays = np.count_nonzero(is_code[1:] & is_code[:-1]) >= _RESTING * is_code.sum()
    levels, level_of, counts = np.unique(values[~is_code], return_inverse=True, return_counts=True)
    moves = np.diff(level_of)
    elsewhere = level_of[1:] != counts.argmax()
    if not (stays and elsewhere.any()):
        return False
    rests = np.mean(moves[elsewhere] == 0) >= _RESTING
    skips_levels = len(levels) == 2 or np.mean(abs(moves[moves != 0]) > 1) > 0.2
    return bool(rests and skips_levels and is_uneven(np.flatnonzero(np.diff(values))))


def _responds(other: Sampled, rows: np.ndarray) -> bool:
    """Return whether another column's readings in these `rows` lie far from all its others."""
    during = np.isin(other.rows, rows)
    if during.all() or not during.any():
        return False
    low, high = np.quantile(other.values[~during], [0.05, 0.95])
    level = float(np.median(other.values[during]))
    if level == 0 or _is_conventional(level) or low == high:  # it failed at the same time
        return False
    return bool(_gap(level, Range(low, high)) > _RESPONSE * (high - low))
