"""Estimate the angle by which a boot is tilted, with error bars."""

import numpy as np
from scipy.ndimage import rotate

import convkernels as ck
from convkernels import data

fashion = data.sample()
boots = fashion.train.images[fashion.train.labels == 9]
angles = np.random.default_rng(0).uniform(-45, 45, len(boots))
images = np.array(
    [rotate(boot, a, reshape=False, order=1) for boot, a in zip(boots, angles, strict=True)]
)

model = ck.KernelRegressor(ck.presets.lap_net(3, 1)).fit(images[5:], angles[5:])
for angle, mean, std in zip(angles, *model.predict(images[:5], return_std=True), strict=False):
    print(f"tilted by {angle:5.1f}°, estimated {mean:5.1f}° ± {std:.1f}°")
