import numpy as np
import pandas as pd
import pytest

from tests.systems import tank, train

HOURS = pd.date_range("2024", periods=1200, freq="h", name="time")


def test_the_verdict_names_a_profile_that_beats_the_last_value():
    other, noise = np.random.default_rng(0).standard_normal((2, 1200))
    load = pd.Series(10 * np.sin(2 * np.pi * np.arange(1200) / 24) + noise, HOURS)
    metrics = train(pd.DataFrame({"other": other, "load": load}), [("other", "load")]).evaluate()
    profile = sum(load.shift(24 * day) for day in range(1, 8)) / 7
    assert metrics["rmse_simple"].item() == pytest.approx(
        np.sqrt(((load - profile)[960:] ** 2).mean()), rel=1e-3
    )
    assert "7-day profile" in metrics.attrs["notes"][0]
    assert metrics.attrs["verdict"]["causes_add_nothing"] == ["load"]


def test_causes_that_help_are_not_called_needless():
    assert not train(tank()).evaluate().attrs["verdict"]["causes_add_nothing"]


def test_a_soft_sensor_is_compared_with_the_last_lab_value_that_has_arrived():
    feed, steps = np.random.default_rng(1).standard_normal((2, 1200))
    lab = pd.Series(0.2 * feed + steps.cumsum(), HOURS).where(np.arange(1200) % 4 == 0)
    data = {"targets": ["lab"], "soft_sensor": True, "delay": {"lab": 6}}
    metrics = train(
        pd.DataFrame({"feed": feed, "lab": lab}), [("feed", "lab")], data=data
    ).evaluate()
    errors = (lab - lab.shift(6).ffill()).dropna().tail(metrics["n"].item())
    assert metrics.attrs["simple"]["lab"] == "the last lab value"
    assert metrics["rmse_simple"].item() == pytest.approx(np.sqrt((errors**2).mean()), rel=1e-3)
