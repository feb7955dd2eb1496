"""Rough times for published results whose images are not at hand, from one calibration."""

import numpy as np

from .._support.runtime import Runtime
from .._support.symmetry import GROUPS
from ..exact.gram import Gram, KernelSpec
from ..exact.plan import make_plan
from ..exact.preprocessing.patches import network_input
from ..gp.device import LEAST_FOR_AUTO
from ..learning.cost import solve_flops, solver_module, solver_rate
from ..learning.fitting import Request
from ..learning.recipes.auto import widths
from ..learning.recipes.exact import seconds_per_entry
from ..presets import lap_net

# In operations of the solver, as measured on CIFAR-10: making one of a picture's features, and
# multiplying two of them, once they are compressed and in 8 bits.
_PER_FEATURE, _PER_PRODUCT = 4000, 0.125


class Forecast:
    """Estimates a job's time without its data, from this machine's measured rates."""

    def __init__(self, runtime: Runtime) -> None:
        images = np.random.default_rng(0).normal(size=(256, 28, 28, 1))
        self.rate, self.seconds_per_cell = solver_rate(solver_module(LEAST_FOR_AUTO, runtime)), {}
        for kind in ("nngp", "ntk"):
            gram = Gram(KernelSpec((lap_net(5, 1),), (kind,)), images, None, runtime)
            self.seconds_per_cell[kind] = seconds_per_entry(gram) / gram.evaluator.plan.work

    def seconds(self, request: Request, shape: tuple[int, ...], test: int) -> float:
        """``shape`` is the training images' (N, H, W, C), and ``test`` a number of images."""
        entries = shape[0] * (shape[0] / 2 + test)
        if request.is_auto:  # its factor is in float32, which is twice as quick
            width = 4 * sum(each**2 for each in widths.wide(request, shape, 16, "mirror")[1])
            each = _PER_FEATURE * (shape[0] + test) + _PER_PRODUCT * entries
            return (width * each + solve_flops(shape[0]) / 2) / self.rate
        spec = request.spec
        height, width, channels = network_input(shape[1:], spec.features)
        plan = make_plan(spec.networks, (height, width, 1))
        rows, cols = plan.kernels.input_links
        # The channels' product is in float32, which is twice as quick as the solver's float64.
        product = (channels - 1) * len(rows) * len(cols) / self.rate
        cell = self.seconds_per_cell["ntk" if "ntk" in spec.kinds else "nngp"]
        entry = (plan.work * cell + product) * max(len(GROUPS[g]) for g in spec.symmetries)
        return entries * entry + len(spec.outputs) * solve_flops(shape[0]) / self.rate
