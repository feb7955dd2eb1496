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
