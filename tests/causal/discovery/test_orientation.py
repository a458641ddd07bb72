import pytest

from dualflow.causal.discovery.orientation import compelled


@pytest.mark.parametrize(
    ("arrows", "settled", "fixed"),
    [
        ("01 12", "", ""),
        ("01 12", "01", "01 12"),
        ("01 12", "12", "12"),
        ("02 12 23", "", "02 12 23"),
        ("01 02 12", "", ""),
        ("01 02 12", "01 12", "01 02 12"),
        ("01 02 03 13 23", "", "03 13 23"),
    ],
)
def test_only_arrows_that_every_equivalent_graph_shares_are_fixed(arrows, settled, fixed):
    arrows, settled, fixed = (
        {(int(a), int(b)) for a, b in text.split()} for text in (arrows, settled, fixed)
    )
    assert compelled(arrows, settled) == fixed
