"""The NTK of the standard parameterisation, in which a layer's share grows with its fan-in.

There the weights themselves are trained, and not unit normals that are scaled when used. So each
parameter's term in Θ is that of the NTK parameterisation, divided by the parameter's variance.
"""

from .graph import Add, Convolve, Graph, Mix, Node

NO_FAN_IN = (
    "a Residual's body and shortcut differ in standard_width, so the next layer has no fan-in; "
    "end both with one width, as by shortcut=Conv(1, standard_width=...)"
)


def standard_rates(graph: Graph, channels: int) -> dict[Node, tuple[float, float]]:
    """1 / the variance of a weight, and of the bias, for each layer that has a standard width."""
    widths: dict[Node, set[int | None]] = {graph.nodes[0]: {channels}}
    rates: dict[Node, tuple[float, float]] = {}
    for node in graph.nodes[1:]:
        given = widths[node.inputs[0]]
        if isinstance(node, Add):
            given = given | widths[node.inputs[1]]
        elif isinstance(node, Mix) and node.trace:  # flattening makes the pixels into channels
            pixels = len(node.matrices[0]) * len(node.matrices[1])
            given = {width and width * pixels for width in given}
        elif isinstance(node, Convolve):
            if node.standard_width:
                rates[node] = _rates(node, given)
            given = {node.standard_width}
        widths[node] = given
    return rates


def _rates(node: Convolve, widths: set[int | None]) -> tuple[float, float]:
    width, *others = widths
    if others or width is None:
        raise ValueError(NO_FAN_IN)
    fan_in = width * node.taps[0].shape[1] * node.taps[1].shape[1]
    return fan_in / node.weight_var, 1 / node.bias_var if node.bias_var else 0.0
