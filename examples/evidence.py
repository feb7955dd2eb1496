"""Fit a network's variances by marginal likelihood, with scikit-learn's Gaussian process."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor

import convkernels as ck
from convkernels import data

fashion = data.sample()
train, test = fashion.train[:60], fashion.test[:300]
rows, test_rows = (s.images[:, 1::3, 1::3].reshape(len(s.images), -1) / 255 for s in (train, test))

network = ck.Sequential(ck.Conv(3), ck.ReLU(), ck.Conv(3), ck.ReLU(), ck.Dense())
kernel = ck.ConvKernel(network, (9, 9), weight_var=0.5, bias_var=1.0)  # where the search starts

for name, optimizer in (("as given", None), ("fitted", "fmin_l_bfgs_b")):
    process = GaussianProcessRegressor(kernel, alpha=0.02, optimizer=optimizer)
    process.fit(rows, np.eye(10)[train.labels] - 0.1)
    accuracy = (process.predict(test_rows).argmax(1) == test.labels).mean()
    print(f"{name}: log evidence {process.log_marginal_likelihood():.1f}, {accuracy:.1%} right")
print(process.kernel_.fitted_network)
