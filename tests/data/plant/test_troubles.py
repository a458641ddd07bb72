import numpy as np
import pandas as pd
import pytest

from dualflow.data import plant
from dualflow.data.plant import Fault, Plant, record
from dualflow.errors import DualFlowError

TRUTH = pd.DataFrame({"a": [1.0, 2, 6, 4, 5, 9, 10], "b": 12.0})
N = np.nan


@pytest.mark.parametrize(
    ("trouble", "recorded"),
    [
        (plant.Outage("a", 1, 2), [1, N, N, 4, 5, 9, 10]),
        (plant.Stuck("a", 5), [1, 2, 6, 4, 5, 0, 0]),
        (plant.Frozen("a", 2, 3), [1, 2, 6, 6, 6, 9, 10]),
        (plant.Bias("a", 4, 2, offset=1, gain=2), [1, 2, 6, 4, 11, 19, 10]),
        (plant.Shutdown(2, 2, ["a"], ramp=1), [1, 1, 0, 0, 2.5, 9, 10]),
        (plant.Sparse("a", 3), [1, N, N, 4, N, N, 10]),
        (plant.Held("a", 3), [1, 1, 1, 4, 4, 4, 10]),
        (plant.Interpolated("a", 4), [1, 2, 3, 4, 5, 5, 5]),
        (plant.Counter("a", of="b", resets=[4]), [1, 2, 3, 4, 1, 2, 3]),
        (plant.Clipped("a", 2, 9), [2, 2, 6, 4, 5, 9, 9]),
        (plant.Switch("a", 5), [0, 0, 1, 0, 0, 1, 1]),
        (plant.Angle("a", north=5, degrees=10), [320, 330, 10, 350, 0, 40, 50]),
    ],
)
def test_a_trouble_rewrites_only_its_tag(trouble, recorded):
    pd.testing.assert_frame_equal(
        record(TRUTH, [trouble]), TRUTH.assign(a=np.array(recorded, float))
    )


def test_a_faulty_reading_leaves_the_process_alone():
    truth = Plant().simulate(60)
    read = Plant().simulate(60, troubles=[plant.Bias("intake_flow", 20, offset=500)])
    assert list(read.columns[(read != truth).any()]) == ["intake_flow"]
    with pytest.raises(DualFlowError, match="Did you mean 'intake_flow'"):
        record(truth, [plant.Outage("intake_flo", 3)])


def test_several_faults_each_keep_to_their_rows():
    faults = [Fault("raw_ph", start=10, rows=5), Fault("raw_ph", "noise", start=30, rows=2)]
    moved = (Plant().simulate(60, fault=faults) != Plant().simulate(60))["raw_ph"]
    assert list(np.flatnonzero(moved)) == [10, 11, 12, 13, 14, 30, 31]
