"""Rough times for full-size results, from their plans and one calibration, without their data."""

import numpy as np

from ..estimators.cost import seconds_per_entry, solver_flops_per_second
from ..gram import Gram, KernelSpec, Runtime
from ..plan import make_plan
from ..presets import lap_net
from ..solve import flops
from .published import Shape


class Forecast:
    def __init__(self, runtime: Runtime) -> None:
        images = np.random.default_rng(0).normal(size=(256, 28, 28, 1))
        self.seconds_per_cell = {}
        for ntk in (False, True):
            spec = KernelSpec((lap_net(5, 1),), ("ntk" if ntk else "nngp",))
            gram = Gram(spec, images, None, runtime)
            self.seconds_per_cell[ntk] = seconds_per_entry(gram) / gram.evaluator.plan.work
        self.flops_per_second = solver_flops_per_second()

    def seconds(self, shape: Shape) -> float:
        height, width, channels = shape.image_shape
        plan = make_plan(shape.networks, (height, width, 1))
        rows, cols = plan.kernels.input_links
        # The channels' product is in float32, which is twice as quick as the solver's float64.
        product = (channels - 1) * len(rows) * len(cols) / self.flops_per_second
        entry = (plan.work * self.seconds_per_cell[shape.ntk] + product) * (1 + any(shape.flips))
        solves = len(shape.networks) * (1 + shape.ntk) * len(shape.flips)
        entries = shape.train * (shape.train / 2 + shape.test)
        return entries * entry + solves * flops(shape.train) / self.flops_per_second
