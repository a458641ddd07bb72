import numpy as np
import torch
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from dualflow.stats.gaussian_process import Kernel, Points


def points(times):
    time = torch.tensor(times)
    return Points(time, torch.zeros_like(time), torch.zeros(*time.shape, 1).double())


def test_the_mean_of_a_fading_offset_is_scikit_learns():
    rng = np.random.default_rng(0)
    seen, new = np.sort(rng.uniform(0, 30, 25)), np.array([30.5, 33.0, 60.0])
    errors = np.sin(seen / 5) + 0.3 * rng.standard_normal(25)
    variances = torch.tensor([0.3, 1.0, 0, 0, 0.1]).double()
    kernel = Kernel(variances, torch.tensor([2.0, 20, 1, 1]).double(), torch.ones(1).double())
    mean, variance = kernel.posterior(
        points(seen[None]), torch.tensor(errors[None]), points(new), torch.zeros(3).long()
    )

    fading = 0.3 * kernels.Matern(2, nu=0.5) + kernels.Matern(20, nu=0.5)
    oracle = GaussianProcessRegressor(
        fading + kernels.WhiteKernel(float(kernel.noise)), optimizer=None
    )
    expected, deviation = oracle.fit(seen[:, None], errors).predict(new[:, None], return_std=True)
    np.testing.assert_allclose(mean, expected, atol=1e-6)
    # The variance is rescaled by the size of the latest errors, alike for every point.
    np.testing.assert_allclose(variance / variance[0], (deviation / deviation[0]) ** 2, rtol=1e-5)
