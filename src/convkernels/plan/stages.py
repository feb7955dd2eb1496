"""Group the passes into stages and their needed links into lines, and write the tables."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from .fusion import Chain, Fused
from .geometry import PADDING
from .graph import Mix, Node
from .links import Needs, decode, displacement, mix_terms, tap_codes
from .program import Axis, Load, Pass, Pool, Program, Stage, Step, Terms


def lay_out(fused: Fused, needs: Needs, outputs: list[Node]) -> Program:
    """The program that computes just the needed cells."""
    nodes = [node for node in fused.nodes if node in needs[0]]
    mixes = [node for node in nodes if isinstance(node, Mix)]
    tensors = {node: index for index, node in enumerate(mixes)}
    stages = []
    for members in _stage_members(nodes, fused.chains):
        steps = tuple(_steps(members, fused.chains, needs, tensors))
        if not all(isinstance(step, Load) for step in steps):
            stages.append(Stage(steps))
    images, none = fused.nodes[0], np.zeros(0, int)
    rows, cols = (decode(needs[axis].get(images, none), images.shape[axis]) for axis in (0, 1))
    return Program(
        stages=tuple(stages),
        tensors=tuple((len(needs[0][node]), len(needs[1][node])) for node in mixes),
        outputs=tuple(tensors[node] for node in outputs if isinstance(node, Mix)),
        input_links=(rows, cols),
    )


class _Groups:
    """Disjoint sets."""

    def __init__(self) -> None:
        self.parents: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        while (parent := self.parents.get(item, item)) != item:
            self.parents[item] = item = self.parents.get(parent, parent)
        return item

    def join(self, a: Hashable, b: Hashable) -> None:
        self.parents[self.find(a)] = self.find(b)


def _stage_members(nodes: list[Node], chains: dict[Node, Chain]) -> list[list[Node]]:
    groups = _Groups()
    for node in nodes:
        if chain := chains.get(node):
            groups.join(node, chain.source)
            groups.join(node, chain.skip or node)
    members = defaultdict(list)
    for node in nodes:
        members[groups.find(node)].append(node)
    return sorted(members.values(), key=lambda group: group[0].level)


def _steps(
    members: list[Node], chains: dict[Node, Chain], needs: Needs, tensors: dict[Mix, int]
) -> Iterator[Step]:
    rows, cols = (_Lines(members, chains, needs[axis], axis) for axis in (0, 1))
    values = {node: index for index, node in enumerate(members)}
    for node in members:
        axes = rows.axis_of(node), cols.axis_of(node)
        if chain := chains.get(node):
            skip = None if chain.skip is None else values[chain.skip]
            constants = chain.gain, chain.bias, chain.skip_gain, chain.summary, node.shape[1]
            yield Pass(chain.recipe, values[chain.source], skip, values[node], *constants, *axes)
        else:
            yield Load(values[node], tensors[node] if isinstance(node, Mix) else None, *axes)

        # Readouts of one value go in one step, so that a back end can read the slab once.
        mixes = [mix for mix in tensors if mix.inputs[0] is node]
        readouts = [mix for mix in mixes if len(needs[0][mix]) == len(needs[1][mix]) == 1]
        for group in [readouts, *([mix] for mix in mixes if mix not in readouts)]:
            if group:
                terms = tuple(map(rows.terms, group)), tuple(map(cols.terms, group))
                yield Pool(values[node], tuple(tensors[mix] for mix in group), *terms, *axes)


class _Lines:
    """One axis of one stage: which line each needed link is in, and where."""

    def __init__(
        self,
        members: list[Node],
        chains: dict[Node, Chain],
        needs: dict[Node, np.ndarray],
        axis: int,
    ) -> None:
        self.chains, self.needs, self.axis = chains, needs, axis
        self.shifts = {node: displacement(needs[node], node.shape[axis]) for node in members}
        self.taps = {
            node: tap_codes(chain.taps[axis], needs[node], chain.source.shape[axis])
            for node in members
            if (chain := chains.get(node))
        }
        groups = self._connect(members)
        # Numbered from displacement 0 outwards, so that the variances come first.
        keys = [(node, shift) for node in members for shift in set(self.shifts[node].tolist())]
        numbers: dict[Hashable, int] = {}
        for key in sorted(keys, key=lambda key: (abs(key[1]), key[1])):
            numbers.setdefault(groups.find(key), len(numbers))

        self.order, self.starts, self.ranks, self.positions = {}, {}, {}, {}
        for node in members:
            shifts, inverse = np.unique(self.shifts[node], return_inverse=True)
            line = np.array([numbers[groups.find((node, d))] for d in shifts.tolist()], int)[
                inverse
            ]
            self.order[node] = np.lexsort((needs[node] % node.shape[axis], line))
            self.starts[node] = np.r_[0, np.bincount(line, minlength=len(numbers) or 1).cumsum()]
            self.ranks[node] = np.argsort(self.order[node])
            self.positions[node] = self.ranks[node] - self.starts[node][line]

    def _connect(self, members: list[Node]) -> _Groups:
        """Join each (node, displacement) with those it reads. Strides and wrapping change them."""
        groups = _Groups()
        for node in members:
            groups.join((node, 0), (members[0], 0))
            if not (chain := self.chains.get(node)):
                continue
            link, tap = np.nonzero(self.taps[node] != PADDING)
            read = displacement(self.taps[node][link, tap], chain.source.shape[self.axis])
            for both in np.unique(self.shifts[node][link] + 1j * read).tolist():
                groups.join((node, int(both.real)), (chain.source, int(both.imag)))
            if chain.skip is not None:
                for shift in set(self.shifts[node].tolist()):
                    groups.join((node, shift), (chain.skip, shift))
        return groups

    def _positions(self, node: Node, codes: np.ndarray) -> np.ndarray:
        positions = np.full_like(codes, PADDING)
        present = codes != PADDING
        positions[present] = self.positions[node][np.searchsorted(self.needs[node], codes[present])]
        return positions

    def axis_of(self, node: Node) -> Axis:
        order = self.order[node]
        codes = self.needs[node][order]
        pixels = decode(codes, node.shape[self.axis])
        axis = Axis(self.starts[node], pixels, order[:, None], np.zeros_like(order))
        if chain := self.chains.get(node):
            axis = replace(axis, sources=self._positions(chain.source, self.taps[node][order]))
            if chain.skip is not None:
                axis = replace(axis, skips=self._positions(chain.skip, codes))
        return axis

    def terms(self, mix: Mix) -> Terms:
        indices, codes, weights = mix_terms(mix, self.axis, self.needs[mix])
        source = mix.inputs[0]
        links = self.ranks[source][np.searchsorted(self.needs[source], codes)]
        order = np.lexsort((indices, links))
        return Terms(links[order], indices[order], weights[order])
