"""Group the passes into stages and their needed links into lines, and write the tables."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from .fusion import Chain, Fused
from .geometry import PADDING
from .graph import Mix, Node
from .links import Needs, decode, displacement, mix_terms, tap_codes
from .program import Axis, Load, Pass, Pool, Program, Stage, Step, Terms


def lay_out(fused: Fused, needs: Needs, outputs: list[Node]) -> Program:
    """The program that computes just the needed cells."""
    row_needs, col_needs = needs
    nodes = [node for node in fused.nodes if node in row_needs]
    mixes = [node for node in nodes if isinstance(node, Mix)]
    tensors = {node: index for index, node in enumerate(mixes)}
    stages = []
    for members in _stage_members(nodes, fused.chains):
        steps = tuple(_steps(members, fused.chains, needs, tensors))
        if not all(isinstance(step, Load) for step in steps):  # else nothing reads what it loads
            stages.append(Stage(steps))
    images, no_links = fused.nodes[0], np.zeros(0, int)
    height, width = images.shape
    return Program(
        stages=tuple(stages),
        tensors=tuple((len(row_needs[node]), len(col_needs[node])) for node in mixes),
        outputs=tuple(tensors[node] for node in outputs if isinstance(node, Mix)),
        input_links=(
            decode(row_needs.get(images, no_links), height),
            decode(col_needs.get(images, no_links), width),
        ),
    )


class _Groups:
    """Disjoint sets. An item that was never joined is a set of its own."""

    def __init__(self) -> None:
        self.parents: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        """The item that stands for this item's set."""
        while (parent := self.parents.get(item, item)) != item:
            grandparent = self.parents.get(parent, parent)
            self.parents[item] = grandparent  # halves the path, for the next search
            item = grandparent
        return item

    def join(self, a: Hashable, b: Hashable) -> None:
        self.parents[self.find(a)] = self.find(b)


def _stage_members(nodes: list[Node], chains: dict[Node, Chain]) -> list[list[Node]]:
    """The nodes of each stage: a pass is in the stage of the values that it reads."""
    groups = _Groups()
    for node in nodes:
        if chain := chains.get(node):
            groups.join(node, chain.source)
            if chain.skip is not None:
                groups.join(node, chain.skip)
    members = defaultdict(list)
    for node in nodes:
        members[groups.find(node)].append(node)
    return sorted(members.values(), key=lambda group: group[0].level)


def _steps(
    members: list[Node], chains: dict[Node, Chain], needs: Needs, tensors: dict[Mix, int]
) -> Iterator[Step]:
    """For each member, the step that makes it, and then the pools that read it."""
    row_lines, col_lines = (_Lines(members, chains, needs[axis], axis) for axis in (0, 1))
    values = {node: index for index, node in enumerate(members)}
    for node in members:
        rows, cols = row_lines.axis_of(node), col_lines.axis_of(node)
        if chain := chains.get(node):
            yield Pass(
                recipe=chain.recipe,
                source=values[chain.source],
                skip=None if chain.skip is None else values[chain.skip],
                target=values[node],
                gain=chain.gain,
                bias=chain.bias,
                skip_gain=chain.skip_gain,
                summary=chain.summary,
                width=node.shape[1],
                rows=rows,
                cols=cols,
                weight_var=chain.weight_var,
                scale=chain.scale,
            )
        else:
            tensor = tensors[node] if isinstance(node, Mix) else None
            yield Load(values[node], tensor, rows, cols)

        readers = [mix for mix in tensors if mix.inputs[0] is node]
        for mixes in _pooled_together(readers, needs):
            yield Pool(
                source=values[node],
                tensors=tuple(tensors[mix] for mix in mixes),
                row_terms=tuple(row_lines.terms_of(mix) for mix in mixes),
                col_terms=tuple(col_lines.terms_of(mix) for mix in mixes),
                rows=rows,
                cols=cols,
            )


def _pooled_together(mixes: list[Mix], needs: Needs) -> Iterator[list[Mix]]:
    """One value's mixes, by step. Its readouts take one, so a back end can read the slab once."""
    readouts = [mix for mix in mixes if len(needs[0][mix]) == len(needs[1][mix]) == 1]
    if readouts:
        yield readouts
    for mix in mixes:
        if mix not in readouts:
            yield [mix]


class _Placement(NamedTuple):
    """Where one node's links go in its `Axis`, which sorts them by line and then by x's pixel."""

    starts: np.ndarray  # (lines + 1,) as in `Axis`
    order: np.ndarray  # for each entry of the axis, its index among the node's codes
    entries: np.ndarray  # for each code, its entry in the axis: the inverse of ``order``
    positions: np.ndarray  # for each code, its position within its line


class _Lines:
    """One axis of one stage: which line each needed link is in, and where.

    A node's links of one displacement stay together, so lines are made of (node, displacement)s.
    """

    def __init__(
        self,
        members: list[Node],
        chains: dict[Node, Chain],
        needs: dict[Node, np.ndarray],
        axis: int,
    ) -> None:
        self.members, self.chains, self.needs, self.axis = members, chains, needs, axis
        self.displacements = {node: displacement(needs[node], node.shape[axis]) for node in members}
        self.taps = {
            node: tap_codes(chain.taps[axis], needs[node], chain.source.shape[axis])
            for node in members
            if (chain := chains.get(node))
        }
        lines = self._number(self._connect())
        count = max(lines.values(), default=0) + 1
        self.placements = {node: self._place(node, lines, count) for node in members}

    def _distinct_displacements(self, node: Node) -> list[int]:
        return np.unique(self.displacements[node]).tolist()

    def _connect(self) -> _Groups:
        """Join each (node, displacement) with those that it reads. Each set is then a line."""
        groups = _Groups()
        for node in self.members:
            groups.join((node, 0), (self.members[0], 0))  # all the variances are in one slab
            if chain := self.chains.get(node):
                for own, read in self._displacements_read(node, chain.source):
                    groups.join((node, own), (chain.source, read))
                if chain.skip is not None:
                    for own in self._distinct_displacements(node):
                        groups.join((node, own), (chain.skip, own))
        return groups

    def _displacements_read(self, node: Node, source: Node) -> set[tuple[int, int]]:
        """Each (node's displacement, source's) under a tap. A stride or a wrap changes it."""
        found: set[tuple[int, int]] = set()
        for codes in self.taps[node].T:
            present = codes != PADDING
            own = self.displacements[node][present]
            read = displacement(codes[present], source.shape[self.axis])
            found.update(zip(own.tolist(), read.tolist(), strict=True))
        return found

    def _number(self, groups: _Groups) -> dict[tuple[Node, int], int]:
        """Each (node, displacement)'s line: from 0 outwards, so that the variances come first."""
        keys = [(node, d) for node in self.members for d in self._distinct_displacements(node)]
        keys.sort(key=lambda key: (abs(key[1]), key[1]))
        numbers: dict[Hashable, int] = {}
        for key in keys:
            numbers.setdefault(groups.find(key), len(numbers))
        return {key: numbers[groups.find(key)] for key in keys}

    def _place(self, node: Node, lines: dict[tuple[Node, int], int], count: int) -> _Placement:
        distinct, which = np.unique(self.displacements[node], return_inverse=True)
        line_of_distinct = np.array([lines[node, d] for d in distinct.tolist()], int)
        line = line_of_distinct[which]
        x_pixel = decode(self.needs[node], node.shape[self.axis])[:, 0]
        order = np.lexsort((x_pixel, line))
        entries = np.argsort(order)
        starts = np.r_[0, np.bincount(line, minlength=count).cumsum()]
        return _Placement(starts, order, entries, positions=entries - starts[line])

    def _indices(self, node: Node, codes: np.ndarray) -> np.ndarray:
        """Where ``codes`` are among the node's own."""
        return np.searchsorted(self.needs[node], codes)

    def _positions(self, node: Node, codes: np.ndarray) -> np.ndarray:
        positions = np.full_like(codes, PADDING)
        present = codes != PADDING
        positions[present] = self.placements[node].positions[self._indices(node, codes[present])]
        return positions

    def axis_of(self, node: Node) -> Axis:
        starts, order = self.placements[node].starts, self.placements[node].order
        codes = self.needs[node][order]
        skips = np.zeros_like(order)
        if chain := self.chains.get(node):
            sources = self._positions(chain.source, self.taps[node][order])
            filling = (0, 0), (0, chain.recipe.taps - sources.shape[1])
            sources = np.pad(sources, filling, constant_values=PADDING)
            if chain.skip is not None:
                skips = self._positions(chain.skip, codes)
        else:
            sources = order[:, None]  # tensors and `Program.input_links` are in the codes' order
        return Axis(starts, decode(codes, node.shape[self.axis]), sources, skips)

    def terms_of(self, mix: Mix) -> Terms:
        indices, codes, weights = mix_terms(mix, self.axis, self.needs[mix])
        source = mix.inputs[0]
        links = self.placements[source].entries[self._indices(source, codes)]
        order = np.lexsort((indices, links))
        return Terms(links[order], indices[order], weights[order])
