"""Fit a network's variances and the noise by marginal likelihood, with scikit-learn."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, WhiteKernel

import convkernels as ck
from convkernels import data

fashion = data.sample()
train, test = fashion.train[:100], fashion.test[:300]
rows, test_rows = (s.images[:, ::2, ::2].reshape(len(s.images), -1) / 255 for s in (train, test))

network = ck.Sequential(*[ck.Conv(3), ck.Erf()] * 2, ck.Dense())
convolutional = ck.ConvKernel(network, (14, 14), normalize=True, weight_var=0.5, bias_var=1.0)
kernel = ConstantKernel(0.1) * convolutional + WhiteKernel(0.01)

for name, optimizer in (("as given", None), ("fitted", "fmin_l_bfgs_b")):
    process = GaussianProcessRegressor(kernel, optimizer=optimizer)
    process.fit(rows, np.eye(10)[train.labels] - 0.1)
    accuracy = (process.predict(test_rows).argmax(1) == test.labels).mean()
    print(f"{name}: log evidence {process.log_marginal_likelihood():.1f}, {accuracy:.1%} right")
print(process.kernel_.k1.k2.fitted_network)
