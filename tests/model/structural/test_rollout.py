import numpy as np
import pandas as pd

from dualflow.model.structural.equation import Equation, Factor, design
from dualflow.model.structural.rollout import CHUNK, Rollout
from dualflow.model.structural.signals import Signal, Signals


def equation(node, terms, weights):
    return Equation(node, terms, np.array(weights), np.eye(len(terms)), 0, (-1.5, 1.5))


def test_means_are_exponentially_weighted_within_each_stretch():
    values = np.random.default_rng(0).standard_normal((1, 700)).astype(np.float32)
    signals = Signals(values, first := np.repeat([0, 400], [400, 300]))
    for life in (1, 16, 256):
        means = pd.Series(values[0]).groupby(first).ewm(halflife=life, adjust=False).mean()
        np.testing.assert_allclose(signals[Signal(0, 0, life)], means, atol=1e-5)


def test_a_rollout_satisfies_its_equations_across_chunks():
    bent, memory = Factor(Signal(0, 3), 0.5, 0.7), Factor(Signal(1, 1, 4))
    first = equation(1, ((), (bent,), (memory,), (bent, memory)), [0.1, 2, 0.5, 0.3])
    second = equation(2, ((Factor(Signal(1, 0)),), (Factor(Signal(2, 2)),)), [-0.6, 0.4])
    rows = 10 + 2 * CHUNK
    values = np.random.default_rng(0).standard_normal((3, rows)).astype(np.float32)
    weights = {each.node: each.weights[:, None] for each in (first, second)}
    start = np.zeros(rows, int)
    rollout = Rollout([[first], [second]], weights, Signals(values.copy(), start), np.array([10]))
    values[1:, 10:] = np.nan
    for part in (slice(10, 10 + CHUNK), slice(10 + CHUNK, None)):
        given = values[rollout.nodes, part].T[..., None]
        found, _ = rollout.advance(given, np.zeros((CHUNK, 2, 1), np.float32))
        values[rollout.nodes, part] = found[..., 0].T
    for each in (first, second):
        sums = each.weights @ design(each.terms, Signals(values, start).__getitem__, rows)
        np.testing.assert_allclose(values[each.node, 10:], sums[10:].clip(-1.5, 1.5), atol=1e-5)
    assert values[1, 10:].min() == -1.5


def test_no_draw_has_more_inertia_than_an_integrator():
    own = equation(0, ((), (Factor(Signal(0, 1)),), (Factor(Signal(0, 1, 8)),)), [0, 0.9, 0.05])
    inertia = own.draws(200, np.random.default_rng(0))[1:].sum(0)
    assert inertia.max() < 1 + 1e-9 and inertia.min() < 0
