"""Lower networks to one graph of four operations: convolve, activate, add and mix."""

from dataclasses import dataclass, field

import numpy as np

from ... import layers as L
from ..shapes import for_images
from .geometry import conv_taps, pool_matrix, taps_are_mirrored

Shape = tuple[int, int]
PerAxis = tuple[np.ndarray, np.ndarray]


@dataclass(eq=False)
class Node:
    """A value of the recursion. This base class is the covariance of the images."""

    inputs: tuple["Node", ...]
    shape: Shape
    level: int  # nodes of one stage have the same level, and each `Mix` raises it


@dataclass(eq=False)
class Convolve(Node):
    """A convolution's effect on the covariances."""

    taps: PerAxis
    weight_var: float
    bias_var: float
    standard_width: int | None = None


@dataclass(eq=False)
class Activate(Node):
    """An activation's or a normalisation's effect on the covariances."""

    layer: L.Activation | L.LayerNorm


@dataclass(eq=False)
class Add(Node):
    """The sum of two branches."""


@dataclass(eq=False)
class Mix(Node):
    """Apply a matrix along each axis of both images, and then perhaps take the mean trace."""

    matrices: PerAxis
    trace: bool


@dataclass
class Graph:
    """One or more networks, as operations on covariances."""

    nodes: list[Node]  # inputs come before their users
    outputs: list[Node]

    def is_flip_equivariant(self, axis: int) -> bool:
        """Whether K(Fx, Fz) = K(x, z) for the flip F along an axis (Li et al., Definition 4.1)."""
        for node in self.nodes:
            if isinstance(node, Convolve):
                if not taps_are_mirrored(node.taps[axis], node.inputs[0].shape[axis]):
                    return False
            elif isinstance(node, Mix):
                matrix = node.matrices[axis]
                if not np.allclose(matrix, matrix[::-1, ::-1], rtol=1e-12, atol=0):
                    return False
        return True


def lower(networks: tuple[L.Layer, ...], shape: Shape) -> Graph:
    builder = _Builder()
    images = builder.add(Node((), shape, 0))
    outputs = []
    for network in networks:
        node = builder.apply(for_images(network, shape[0]), images)
        if node.shape != (1, 1):
            raise ValueError(
                f"the network ends with a {node.shape[0]}×{node.shape[1]} image, and a kernel "
                "needs a single pixel; end it with Dense() or GlobalAvgPool()"
            )
        outputs.append(node if isinstance(node, Mix) else builder.store(node, node.level + 1))
    used = set(outputs)
    for node in reversed(builder.nodes):
        if node in used:
            used.update(node.inputs)
    return Graph([node for node in builder.nodes if node in used], outputs)


@dataclass
class _Builder:
    """Turns layers into the nodes of a `Graph`."""

    nodes: list[Node] = field(default_factory=list)
    # Networks that begin alike get the same nodes, which makes a sweep one pass.
    known: dict[tuple[L.Layer, Node], Node] = field(default_factory=dict)

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node

    def apply(self, layer: L.Layer, node: Node) -> Node:
        if (layer, node) not in self.known:
            self.known[layer, node] = self._apply(layer, node)
        return self.known[layer, node]

    def _apply(self, layer: L.Layer, node: Node) -> Node:
        height, width = node.shape
        match layer:
            case L.Sequential():
                for child in layer:
                    node = self.apply(child, node)
                return node
            case L.Residual(body, shortcut):
                skipped = node if shortcut is None else self.apply(shortcut, node)
                return self._join(self.apply(body, node), skipped)
            case L.Conv():
                taps = conv_taps(layer, height, 0), conv_taps(layer, width, 1)
                shape = len(taps[0]), len(taps[1])
                weights = layer.weight_var, layer.bias_var, layer.standard_width
                return self.add(Convolve((node,), shape, node.level, taps, *weights))
            case L.Dense():
                if node.shape != (1, 1):
                    node = self._mix(node, _identity(node.shape), trace=True)
                return self.apply(_pointwise(layer), node)
            case L.Activation() | L.LayerNorm():
                return self.add(Activate((node,), node.shape, node.level, layer))
            case L.Pooling():
                matrices = pool_matrix(layer, height, 0), pool_matrix(layer, width, 1)
                if all(map(np.array_equal, matrices, _identity(node.shape))):
                    return node
                return self._mix(node, matrices, trace=False)
        raise TypeError(f"{type(layer).__name__} is not one of the library's layers")

    def _mix(self, node: Node, matrices: PerAxis, trace: bool) -> Node:
        if isinstance(node, Mix) and not node.trace:  # this is how BBlur and Dense become LAP
            matrices = matrices[0] @ node.matrices[0], matrices[1] @ node.matrices[1]
            node = node.inputs[0]
        shape = (1, 1) if trace else (len(matrices[0]), len(matrices[1]))
        return self.add(Mix((node,), shape, node.level + 1, matrices, trace))

    def store(self, node: Node, level: int) -> Node:
        """Keep a value in a tensor, for a later stage."""
        return self.add(Mix((node,), node.shape, level, _identity(node.shape), trace=False))

    def _join(self, body: Node, shortcut: Node) -> Node:
        if body.shape != shortcut.shape:
            raise ValueError(
                "a Residual's body gives a {}×{} image and its shortcut a {}×{} one; pass a "
                "shortcut that matches, such as Conv(1, stride=2)".format(
                    *body.shape, *shortcut.shape
                )
            )
        level = max(body.level, shortcut.level)
        inputs = tuple(n if n.level == level else self.store(n, level) for n in (body, shortcut))
        return self.add(Add(inputs, body.shape, level))


def _pointwise(layer: L.Dense) -> L.Conv:
    variances = layer.weight_var, layer.bias_var
    return L.Conv(1, 1, "same", 1, *variances, standard_width=layer.standard_width)


def _identity(shape: Shape) -> PerAxis:
    return np.eye(shape[0]), np.eye(shape[1])
