import numpy as np
import pytest
from scipy import ndimage

from dualflow.stats.runs import latch, run_length, run_starts, spans


@pytest.mark.parametrize("share", [0, 0.3, 0.8, 1])
def test_runs_are_scipys_connected_components(share):
    mask = np.random.default_rng(0).random(200) < share
    runs = [run for [run] in ndimage.find_objects(ndimage.label(mask)[0])]
    assert spans(mask) == [[run.start, run.stop] for run in runs]
    assert np.flatnonzero(run_starts(mask)).tolist() == [run.start for run in runs]
    lengths = np.zeros(200, int)
    for run in runs:
        lengths[run] = 1 + np.arange(run.stop - run.start)
    np.testing.assert_array_equal(run_length(mask), lengths)


def test_a_latch_needs_a_beginning_and_then_holds():
    begins = np.array([0, 0, 1, 0, 0, 0, 0], bool)
    lasts = np.array([1, 1, 0, 1, 1, 0, 1], bool)
    assert latch(begins, lasts).tolist() == [0, 0, 1, 1, 1, 0, 0]
