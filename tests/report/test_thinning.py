import numpy as np

from dualflow.report.thinning import joined, kept_rows


def test_short_series_are_kept_whole():
    assert kept_rows(np.zeros(50), np.zeros(50), 50).tolist() == list(range(50))


def test_spikes_in_either_series_survive():
    actual, other = np.random.default_rng(0).standard_normal((2, 100_000))
    actual[[17, 50_001]], other[77_777] = (40, -40), 40
    rows = kept_rows(actual, other, 300)
    assert len(rows) == 300
    assert {17, 50_001, 77_777} <= set(rows)
    assert (np.diff(rows) > 0).all()


def test_rare_readings_survive():
    actual = np.full(10_000, np.nan)
    actual[123::1000] = 0
    rows = kept_rows(actual, np.sin(np.arange(10_000.0)), 90)
    assert set(range(123, 10_000, 1000)) <= set(rows)


def test_a_line_crosses_only_rows_that_are_mostly_present():
    present = np.ones(40, bool)
    present[[2, 11, *range(21, 29)]] = False
    assert joined(np.array([0, 1, 3, 10, 20, 30]), present).tolist() == [0, 1, 0, 1, 1, 0]
