import json

import numpy as np
import pandas as pd

import dualflow
from dualflow.model.normal.residuals import latched
from dualflow.runs.packing import pack
from tests.systems import tank, train


def arrays(run):
    found = []
    json.dumps(pack(run.model.normal), default=found.append)
    return found


def test_a_checkpoint_keeps_it_and_test_rows_play_no_part(tmp_path):
    edited = tank()
    edited.iloc[330:] *= 9
    train(edited, out=tmp_path / "run")
    stored, expected = arrays(dualflow.load(tmp_path / "run")), arrays(train(tank()))
    assert len(stored) == len(expected) > 20
    assert all(np.array_equal(a, b) for a, b in zip(stored, expected, strict=True))
    assert len(dualflow.load(tmp_path / "run" / "last.safetensors").root_cause(tank())) == 5


def test_the_threshold_rises_as_fewer_false_alarms_are_allowed():
    normal = train(tank()).model.normal
    thresholds = [normal.threshold(rate) for rate in (0.5, 0.1, 0.01, 1e-4, 1e-9)]
    assert thresholds == sorted(set(thresholds))


def test_a_latched_score_is_an_alarm_with_a_deadband_at_every_threshold():
    scores = np.random.default_rng(0).random(500)
    recent = pd.Series(scores).rolling(4, min_periods=1).max()
    for threshold in (0.8, 0.95):
        on, expected = False, []
        for score, lately in zip(scores, recent, strict=True):
            expected.append(on := score > threshold or (on and lately > 0.9 * threshold))
        assert (latched(scores) > threshold).tolist() == expected
