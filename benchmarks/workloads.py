"""The networks that every back end is timed on."""

from typing import NamedTuple

import convkernels as ck
from convkernels import presets

CIFAR, MNIST = (32, 32, 3), (28, 28, 1)


class Workload(NamedTuple):
    name: str
    network: ck.Layer
    kind: str
    data: str
    image_shape: tuple[int, int, int]


def global_pooling(depth):
    return ck.Sequential(*presets.lap_net(depth)[:-2], ck.GlobalAvgPool(), ck.Dense())


WORKLOADS = [
    Workload("NTK, 21 layers, GAP", global_pooling(21), "ntk", "cifar10", CIFAR),
    Workload("NNGP, 8 layers, LAP 16", presets.lap_net(8, 16), "nngp", "cifar10", CIFAR),
    Workload("NTK, 5 layers, LAP 4", presets.lap_net(5, 4), "ntk", "fashion-mnist", MNIST),
    Workload("NTK, 5 layers, no pooling", presets.lap_net(5), "ntk", "fashion-mnist", MNIST),
    Workload("NNGP, 5 layers, no pooling", presets.lap_net(5), "nngp", "fashion-mnist", MNIST),
    Workload("ConvNet GP", presets.convnet_gp(), "nngp", "mnist", MNIST),
    Workload("Residual CNN GP", presets.residual_cnn_gp(), "nngp", "mnist", MNIST),
    Workload("ResNet GP", presets.resnet_gp(), "nngp", "mnist", MNIST),
    Workload("Myrtle-10", presets.myrtle(10), "nngp", "cifar10", CIFAR),
]


class GpuJob(NamedTuple):
    """A whole call to `kernel`, on ``count`` × ``count`` images."""

    load: Workload
    count: int
    aim: float  # µs for an entry, on an H100
    patches: int = 0
    products: str = "float32"

    @property
    def name(self):
        rounded = f", {self.products}" if self.patches else ""
        return f"{self.load.name}{rounded}, {self.count:,} × {self.count:,}"


_PATCHES = Workload(
    "2,048 patches, 5 layers, LAP 8", presets.lap_net(5, 8), "nngp", "cifar10", CIFAR
)
GPU_JOBS = [
    GpuJob(WORKLOADS[0], 256, 28),
    GpuJob(WORKLOADS[1], 512, 7.5),
    GpuJob(WORKLOADS[1], 4, 30),
    GpuJob(WORKLOADS[2], 1024, 1.5),
    GpuJob(WORKLOADS[4], 8192, 0.012),
    GpuJob(_PATCHES, 256, 250, 2048),
    GpuJob(_PATCHES, 256, 20, 2048, "float16"),
]
