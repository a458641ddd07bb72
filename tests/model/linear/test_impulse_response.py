import numpy as np
import pandas as pd

from tests.systems import train


def test_a_slow_response_is_found_among_many_smooth_sensors_and_drift():
    random = np.random.default_rng(0)
    sensors = pd.DataFrame(random.standard_normal((2000, 8))).ewm(span=30).mean().add_prefix("x")
    response = 10 * sensors["x0"].shift(15).ewm(span=10).mean()
    lab = response + 0.03 * random.standard_normal(2000).cumsum()
    frame = sensors.assign(lab=lab.where(lab.index % 10 == 0))
    data = {"targets": ["lab"], "soft_sensor": True, "delay": {"lab": 10}}
    run = train(frame, [(name, "lab") for name in sensors], data=data, model={"nfeat": "auto"})
    estimate = run.predict(sensors).set_index("time")["prediction"]
    assert (estimate - response).loc[1600:].std() < 0.15 * response.std()
