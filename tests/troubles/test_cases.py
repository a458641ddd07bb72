"""Every trouble through the command, on one seed and three epochs; the benchmark does more."""

import pytest

from tests.troubles.cases import CASES
from tests.troubles.harness import Bench


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("troubles"), ("train.epochs=3",))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_the_command_copes(case, bench):
    measures = list(case(bench, 1))
    assert measures
    assert [measure for measure in measures if not measure.holds] == []
