"""Join graph nodes into passes, and choose the scale at which each value is held.

A value is held as (true value) / scale. Leaving constant factors in the scale saves a
multiplication in most passes, and keeps kernels of 1e16 or 1e-30 well inside float32's range.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from .activations import traits
from .graph import Activate, Add, Convolve, Graph, Mix, Node, PerAxis
from .program import Recipe
from .standard import standard_rates

_DRIFT = 2.0**16  # how far held values may stray from 1 before a pass spends a multiplication


@dataclass(eq=False)
class Chain:
    """The nodes of one pass. The last is its result."""

    source: Node
    nodes: list[Node] = field(default_factory=list)
    skip: Node | None = None
    recipe: Recipe = field(init=False)
    gain: float = 1.0
    bias: float = 0.0
    skip_gain: float = 0.0
    summary: int = 0
    weight_var: float = 0.0
    scale: float = 1.0

    @property
    def taps(self) -> PerAxis:
        head = self.nodes[0]
        if isinstance(head, Convolve):
            return head.taps
        return np.arange(head.shape[0])[:, None], np.arange(head.shape[1])[:, None]

    def accepts(self, node: Node) -> bool:
        return not isinstance(node, Convolve) and type(node) not in map(type, self.nodes)


@dataclass
class Fused:
    """A graph whose elementwise nodes are joined into chains."""

    nodes: list[Node]  # the images, the mixes and the chains' results, in order
    chains: dict[Node, Chain]  # by result
    outputs: list[Node]
    scales: dict[Node, float]
    summary_size: int
    fits_float32: bool


def fuse(graph: Graph, channels: int) -> Fused:
    chains = _chains(graph)
    sizes, signed = _typical_sizes(graph), _signed(graph)
    rates = standard_rates(graph, channels)
    nodes = [node for node in graph.nodes if node in chains or type(node) in (Node, Mix)]
    scales: dict[Node, float] = {}
    summary_size = 0
    for node in nodes:
        if chain := chains.get(node):
            scales[node] = _scale_chain(chain, scales, sizes, signed, rates.get(chain.nodes[0]))
            chain.summary = summary_size
            summary_size += node.shape[0] * node.shape[1] if chain.recipe.activation else 0
        else:
            scales[node] = scales[node.inputs[0]] if node.inputs else 1 / channels
    # Only the activations that take true values can leave the range that the scales keep to.
    held = [sizes[node] / scales[node] for node in nodes if sizes[node]]
    held += [
        min(sizes[node.inputs[0]], 1e99) ** 2 for node in graph.nodes if _takes_true_values(node)
    ]
    fits_float32 = all(size == 0 or 1e-24 < size < 1e24 for size in held)
    fits_float32 &= all(rate < 1e12 for both in rates.values() for rate in both)
    fits_float32 &= all(
        traits(node.layer).fits_float32 for node in graph.nodes if isinstance(node, Activate)
    )
    return Fused(nodes, chains, graph.outputs, scales, summary_size, fits_float32)


def _takes_true_values(node: Node) -> bool:
    return isinstance(node, Activate) and traits(node.layer).factor is None


def _chains(graph: Graph) -> dict[Node, Chain]:
    users = Counter(source for node in graph.nodes for source in node.inputs)
    chains: dict[Node, Chain] = {}
    for node in graph.nodes:
        if not isinstance(node, Convolve | Activate | Add):
            continue
        rest = list(node.inputs)
        for source in rest:
            if users[source] == 1 and source in chains and chains[source].accepts(node):
                chain = chains.pop(source)
                rest.remove(source)
                break
        else:
            chain = Chain(rest.pop(0))
        chain.nodes.append(node)
        if rest:
            chain.skip = rest[0]
        chains[node] = chain
    return chains


def _scale_chain(
    chain: Chain,
    scales: dict[Node, float],
    sizes: dict[Node, float],
    signed: set[Node],
    rates: tuple[float, float] | None,
) -> float:
    """Fill in the chain's constants and recipe, and return the scale of its result."""
    conv = chain.nodes[0] if isinstance(chain.nodes[0], Convolve) else None
    activate = next((node for node in chain.nodes if isinstance(node, Activate)), None)
    activation = traits(activate.layer) if activate else None
    down, across = (taps.shape[1] for taps in chain.taps)

    natural = scales[chain.source] * (conv.weight_var / (down * across) if conv else 1.0)
    bias = conv.bias_var if conv else 0.0
    size = max(sizes[node] for node in chain.nodes)
    if any(map(_takes_true_values, chain.nodes)):
        scale = 1.0
    elif bias or not natural / _DRIFT < size < natural * _DRIFT:
        scale = size or 1.0
    else:
        scale = natural
    chain.gain, chain.bias = natural / scale, bias / scale
    chain.weight_var, chain.scale = conv.weight_var if conv else 0.0, scale
    result_scale = scale * (activation.factor or 1.0) if activation else scale

    joins_last = isinstance(chain.nodes[-1], Add)
    if chain.skip is not None:
        chain.skip_gain = scales[chain.skip] / (result_scale if joins_last else scale)
    chain.recipe = Recipe(
        taps=max(down, across),
        weighted=conv is not None,
        affine=(chain.gain, chain.bias) != (1.0, 0.0),
        skip=None if chain.skip is None else "after" if joins_last else "before",
        activation=activation.formula if activation else None,
        parameter=activation.parameter if activation else 0.0,
        signed=activate is not None and activate.inputs[0] in signed,
        coefficients=activation.coefficients if activation else (),
        fit=activation.fit if activation else None,
        oblong=None if down == across else (down, across),
        rates=rates,
    )
    return result_scale


def _typical_sizes(graph: Graph) -> dict[Node, float]:
    """Each node's largest variance, roughly, for an image of ones."""
    maps: dict[Node, np.ndarray] = {}
    sizes = {}
    last_user = {source: node for node in graph.nodes for source in node.inputs}
    for node in graph.nodes:
        with np.errstate(all="ignore"):
            maps[node] = _variance_map(node, *(maps[source] for source in node.inputs))
        sizes[node] = size = float(maps[node].max())
        if not (size == 0 or 1e-290 < size < 1e290):
            raise ValueError(
                f"the network's variances {'shrink' if size < 1 else 'grow'} past the range of "
                "float64; choose a weight_var that keeps them steady, such as 2 with ReLU"
            )
        for source in set(node.inputs):
            if last_user[source] is node:
                del maps[source]
    return sizes


def _variance_map(node: Node, *inputs: np.ndarray) -> np.ndarray:
    match node:
        case Convolve(taps=taps):
            mean = inputs[0]
            for axis in taps:  # padding, at index −1, reads a row of zeros
                padded = np.pad(mean, [(0, 1), (0, 0)])
                mean = np.transpose(sum(padded[tap] for tap in axis.T)) / axis.shape[1]
            return node.weight_var * mean + node.bias_var
        case Activate(layer=layer):
            return traits(layer).variance(inputs[0])
        case Add():
            return inputs[0] + inputs[1]
        case Mix(matrices=(rows, cols)):
            pooled = (rows @ np.sqrt(inputs[0]) @ cols.T) ** 2  # as if fully correlated
            return pooled.mean(keepdims=True) if node.trace else pooled
    return np.ones(node.shape)


def _signed(graph: Graph) -> set[Node]:
    """The nodes whose K can be negative. After the first ReLU there are usually none."""
    signed = {graph.nodes[0]}
    for node in graph.nodes:
        activation = traits(node.layer) if isinstance(node, Activate) else None
        if activation and activation.positive:
            continue
        if signed.intersection(node.inputs) or (activation and not activation.keeps_sign):
            signed.add(node)
    return signed
