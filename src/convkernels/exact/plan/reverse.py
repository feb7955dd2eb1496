"""A program in reverse: from the derivative of a loss in its outputs to that in its inputs.

That derivative, of any value, is the value's *adjoint*. A slab goes forward through its stage once
more and leaves each pass's sums on a *tape*, and then its adjoint comes back. So the memory is that
of one slab times the depth, whatever the number of slabs and pairs.

The transpose of a convolution is a convolution, so the way back is made of passes too. Each gathers
a value's adjoint from a pass that read it, and undoes the pass that made it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from .geometry import PADDING
from .program import Axis, Load, Pass, Pool, Program, Recipe, Stage, Step


@dataclass(frozen=True, eq=False, kw_only=True)
class Taped(Pass):
    """A pass that also keeps its sums, and a skip that joins before its activation."""

    tape: tuple[int, ...]


class Clear(Load):
    """Start a slab of zeros."""


class Unpool(Pool):
    """A pool's transpose: adds to the slab ``source``, from the tensors."""


class Unload(Load):
    """A load's transpose: adds the slab ``target`` to the tensor, or to the images' adjoints."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Undo(Pass):
    """Sums over taps and adds ``skip``, which gives the adjoint of the result of a pass.

    Its ``target`` is then the adjoint of that pass's sums. The constants and summaries are that
    pass's, and the summaries' adjoints are added to the images'.
    """

    undone: Recipe
    tape: tuple[int, ...]
    skip_target: int | None  # for the adjoint of the skip that the pass read
    weights: int | None  # where in `Reverse.weighted` the adjoints of the gain and bias go


@dataclass(frozen=True, eq=False)
class RoundTrip(Stage):
    """A stage forward and back, for some of its slabs.

    "variances" is the first slab alone, where the summaries were made. It comes after "others",
    when their adjoints are whole, and takes those back into the variances'.
    """

    slabs: Literal["all", "others", "variances"] = "all"

    @property
    def lines(self) -> tuple[int, int]:
        return (1, 1) if self.slabs == "variances" else super().lines

    def buffers(self, in_place: Callable[[Pass], bool]) -> dict[int, int]:
        last_use = {value: step for step in self.steps for value in _reads(step)}
        assigned: dict[int, int] = {}
        busy: set[int] = set()
        for step in self.steps:
            ending = {value for value in _reads(step) if last_use[value] is step}
            if (
                isinstance(step, Pass)
                and step.source in ending
                and step.skip != step.source
                and in_place(step)
            ):
                assigned[step.target] = assigned[step.source]
                ending.remove(step.source)
            for value in _writes(step):
                busy.add(assigned.setdefault(value, min(set(range(len(busy) + 1)) - busy)))
            unread = {value for value in _writes(step) if value not in last_use}
            busy -= {assigned[value] for value in ending | unread}
        return assigned


def _reads(step: Step) -> list[int]:
    if isinstance(step, Load):
        return [step.target] if isinstance(step, Unload) else []
    skip = [step.skip] if isinstance(step, Pass) and step.skip is not None else []
    return [step.source, *skip, *(step.tape if isinstance(step, Undo) else ())]


def _writes(step: Step) -> list[int]:
    if isinstance(step, Pool | Unload):
        return []
    if isinstance(step, Undo) and step.skip_target is not None:
        return [step.target, step.skip_target]
    return [step.target, *(step.tape if isinstance(step, Taped) else ())]


class Reverse(NamedTuple):
    """The second half of the program's tensors are the adjoints of the first.

    Its ``outputs`` are adjoints, which must be filled in before the stages run.
    """

    program: Program
    weighted: tuple[Pass, ...]  # the passes whose gain and bias get adjoints


def reverse(program: Program, of_variances: bool, weights: bool) -> Reverse:
    """``weights`` asks for the adjoints of the gains and biases, besides the images'."""
    passes = [step for step in program.steps if isinstance(step, Pass)]
    weighted = tuple(step for step in passes if weights and step.recipe.weighted)
    shift, stages = len(program.tensors), program.stages

    def trip(stage: Stage, pools: bool, weighs: bool = True, unloads: bool = True) -> RoundTrip:
        builder = _Builder(stage, shift, weighted if weighs else ())
        return RoundTrip((*builder.forward(pools), *builder.back(unloads)))

    # The stages after the last activation are linear, so their adjoints need no values. That spares
    # most networks a run forward. Only their weights' adjoints must wait for the values.
    cut = max((k + 1 for k, stage in enumerate(stages) if _is_activated(stage)), default=0)
    body, tail = stages[:cut], stages[cut:]
    trips = [trip(stage, pools=False, weighs=False) for stage in reversed(tail)]
    for stage in reversed(body):
        both_ways = trip(stage, pools=weights and bool(tail) and stage is body[-1])
        if of_variances:
            if stage.lines != (1, 1):
                trips.append(replace(both_ways, slabs="others"))
            trips.append(replace(both_ways, slabs="variances"))
        else:
            trips.append(both_ways)
    trips += [trip(stage, pools=True, unloads=False) for stage in tail if weights]
    whole = replace(
        program,
        stages=(*body[:-1], *trips),
        tensors=program.tensors * 2,
        outputs=tuple(tensor + shift for tensor in program.outputs),
    )
    return Reverse(whole, weighted)


def _is_activated(stage: Stage) -> bool:
    return any(isinstance(step, Pass) and step.recipe.activation for step in stage.steps)


class _Flow(NamedTuple):
    """Part of a value's adjoint: the sum over taps of ``source``, at these positions."""

    source: int
    rows: np.ndarray
    cols: np.ndarray


class _Builder:
    """Writes the steps of one round trip."""

    def __init__(self, stage: Stage, shift: int, weighted: tuple[Pass, ...]) -> None:
        self.steps, self.shift = stage.steps, shift
        self.makers = {step.target: step for step in stage.steps if not isinstance(step, Pool)}
        self.fresh = count(max(self.makers) + 1)
        self.weights = {step.target: k for k, step in enumerate(weighted) if step in stage.steps}
        self.tapes = {
            value: tuple(next(self.fresh) for _ in range(1 + (step.recipe.skip == "before")))
            for value, step in self.makers.items()
            if isinstance(step, Pass) and (step.recipe.activation or value in self.weights)
        }

    def forward(self, pools: bool) -> list[Step]:
        """The steps that the tapes depend on, and perhaps the pools."""
        kept: list[Step] = []
        needed: set[int] = set()
        for step in reversed(self.steps):
            if isinstance(step, Pass) and step.target in self.tapes:
                step = Taped(**vars(step), tape=self.tapes[step.target])
                if step.target not in needed:
                    step = replace(step, recipe=replace(step.recipe, activation=None))
            elif not (pools if isinstance(step, Pool) else step.target in needed):
                continue
            kept.append(step)
            needed.update(_reads(step))
        return kept[::-1]

    def back(self, unloads: bool) -> Iterator[Step]:
        flows: dict[int, list[_Flow]] = defaultdict(list)
        for value, maker in reversed(self.makers.items()):
            # Those that need no sum over taps come first, so that one can serve as it is.
            parts = sorted(flows[value], key=lambda flow: not _is_identity(flow, maker))
            pools = [step for step in self.steps if isinstance(step, Pool) and step.source == value]
            total = None
            if pools or not parts:
                total = next(self.fresh)
                yield Clear(total, None, maker.rows, maker.cols)
                for pool in pools:
                    tensors = tuple(tensor + self.shift for tensor in pool.tensors)
                    yield Unpool(**vars(replace(pool, source=total, tensors=tensors)))
            elif _is_identity(parts[0], maker):
                total = parts.pop(0).source
            last = parts.pop() if parts and isinstance(maker, Pass) else None
            for flow in parts:
                yield (gather := self._gather(maker, flow, total))
                total = gather.target
            if isinstance(maker, Pass):
                yield self._undo(maker, last, total, flows)
            elif unloads:
                assert total is not None
                tensor = None if maker.tensor is None else maker.tensor + self.shift
                yield Unload(total, tensor, maker.rows, maker.cols)

    def _gather(self, maker: Load | Pass, flow: _Flow, total: int | None) -> Pass:
        """The pass that adds a flow to the ``total`` so far."""
        window = flow.rows.shape[1], flow.cols.shape[1]
        rows, cols = (
            replace(axis, sources=_filled_out(sources, max(window)), skips=_positions(axis))
            for axis, sources in ((maker.rows, flow.rows), (maker.cols, flow.cols))
        )
        skip: Literal["after"] | None = None if total is None else "after"
        oblong = None if window[0] == window[1] else window
        recipe = Recipe(max(window), False, False, skip, None, 0.0, signed=False, oblong=oblong)
        return Pass(recipe, flow.source, total, next(self.fresh), 1.0, 0.0, 1.0, 0, 0, rows, cols)

    def _undo(
        self, step: Pass, last: _Flow | None, total: int | None, flows: dict[int, list[_Flow]]
    ) -> Undo:
        if last is None:
            assert total is not None
            last = _Flow(total, _positions(step.rows)[:, None], _positions(step.cols)[:, None])
            total = None
        gather = self._gather(step, last, total)
        own = ("recipe", "source", "skip", "target", "rows", "cols")
        undo = Undo(
            **vars(step) | {name: getattr(gather, name) for name in own},
            undone=step.recipe,
            tape=self.tapes.get(step.target, ()),
            skip_target=None if step.skip is None else next(self.fresh),
            weights=self.weights.get(step.target),
        )
        down, across = step.recipe.window
        taps = step.rows.sources[:, :down], step.cols.sources[:, :across]
        reads = [(step.source, undo.target, *taps)]
        if step.skip is not None and undo.skip_target is not None:
            skips = step.rows.skips[:, None], step.cols.skips[:, None]
            reads.append((step.skip, undo.skip_target, *skips))
        for value, adjoint, rows, cols in reads:
            read = self.makers[value]
            readers = _readers(step.rows, rows, read.rows), _readers(step.cols, cols, read.cols)
            flows[value].append(_Flow(adjoint, *readers))
        return undo


def _positions(axis: Axis) -> np.ndarray:
    return np.arange(len(axis)) - np.repeat(axis.starts[:-1], axis.lengths)


def _filled_out(sources: np.ndarray, taps: int) -> np.ndarray:
    return np.pad(sources, ((0, 0), (0, taps - sources.shape[1])), constant_values=PADDING)


def _is_identity(flow: _Flow, maker: Load | Pass) -> bool:
    return all(
        np.array_equal(sources, _positions(axis)[:, None])
        for sources, axis in ((flow.rows, maker.rows), (flow.cols, maker.cols))
    )


def _readers(axis: Axis, sources: np.ndarray, read: Axis) -> np.ndarray:
    """For each link of ``read`` and each tap, the position in ``axis`` that reads it, if any.

    There is at most one, as a tap is on another pixel at each output. The taps are turned round,
    so that the transpose of a regular pass is regular too.
    """
    readers = np.full((len(read), sources.shape[1]), PADDING)
    link, tap = np.nonzero(sources != PADDING)
    line_starts = np.repeat(read.starts[:-1], axis.lengths)
    readers[line_starts[link] + sources[link, tap], tap] = _positions(axis)[link]
    return readers[:, ::-1]
