import numpy as np
import pytest
import torch
from scipy import linalg

from dualflow.stats.harmonics import harmonics


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_harmonics_are_rows_of_the_fourier_matrix(kind):
    sines, cosines = map(np.asarray, harmonics(kind(np.arange(24) / 24), 3))
    np.testing.assert_allclose(cosines - 1j * sines, linalg.dft(24)[1:4], atol=1e-5)
