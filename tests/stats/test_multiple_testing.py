import numpy as np
import pytest
from scipy.stats import false_discovery_control

from dualflow.stats.multiple_testing import benjamini_hochberg, benjamini_yekutieli, weighted_simes

P_VALUES = np.random.default_rng(0).random(200) ** np.repeat([8, 1], [50, 150])


@pytest.mark.parametrize("fdr", [0.01, 0.05, 0.3])
@pytest.mark.parametrize(
    ("rule", "name"), [(benjamini_hochberg, "bh"), (benjamini_yekutieli, "by")]
)
def test_discoveries_are_scipys_even_if_large_p_values_are_not_given(rule, name, fdr):
    expected = false_discovery_control(P_VALUES, method=name) <= fdr
    largest = rule(P_VALUES[P_VALUES < 0.5], len(P_VALUES), fdr)
    assert expected.any()
    np.testing.assert_array_equal(largest >= P_VALUES, expected)


def test_simes_with_equal_weights_is_the_smallest_adjusted_p_value():
    some = P_VALUES[-20:]
    expected = false_discovery_control(some).min()
    assert weighted_simes(some, np.full(20, 1 / 20)) == pytest.approx(expected)
