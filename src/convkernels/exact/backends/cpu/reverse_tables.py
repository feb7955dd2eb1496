"""Write a reversed program as tables. Each step has those of its forward kind, and another loop."""

from collections.abc import Callable

import numpy as np

from ...plan import Load, Pass, Plan, Program, Stage, Step
from ...plan.reverse import Clear, RoundTrip, Taped, Undo, Unload, Unpool, reverse
from . import loops, patterns
from . import reverse_loops as back
from .emitter import WORD
from .layout import Layout, Word
from .tables import Scratch, Tables, _pitch, block_slots


class ReverseTables(Tables):
    """The way back through one of the plan's programs, ready to run in one layout."""

    def __init__(
        self, plan: Plan, forward: Program, layout: Layout, sides: back.Sides, weights: bool
    ) -> None:
        program, self.weighted = reverse(forward, forward is plan.variances, weights)
        self.plan, self.program, self.layout, self.given = plan, program, layout, False
        self.sides, self.slots = sides, block_slots(plan, given=False)
        self.memory, self._kept = Scratch(program, layout), []
        stages = [self._seeding(tensor) for tensor in program.outputs]
        stages += map(self._stage, program.stages, self.memory.buffers)
        self.head = self._keep([*self._keep(stages), self.memory.tensor_bytes, 0, 0, 0])[0]

    def _seeding(self, tensor: int) -> tuple[int, ...]:
        words = np.zeros(len(Word), np.int64)
        words[Word.FIRST_LOOP] = loops.address_of(back.seed, self.layout)
        words[Word.TARGET] = self.memory.tensors[tensor]
        return *self._keep(words), 1, 1, self._keep([0])[0]

    def _stage(self, stage: Stage, buffers: dict[int, int]) -> tuple[int, ...]:
        slabs = stage.slabs if isinstance(stage, RoundTrip) else "all"
        self._of_variances = slabs == "variances"
        bare, steps = patterns.bare_values(stage), []
        bare &= {step.target for step in stage.steps if type(step) is Load}  # and not adjoints
        # The images have no Θ, so the last sum over taps can do without it.
        unloaded = {s.target for s in stage.steps if isinstance(s, Unload) and s.tensor is None}
        gathers = [step for step in stage.steps if type(step) is Pass and step.target in unloaded]
        bare |= {step.source for step in gathers}
        for step in stage.steps:
            self._current: Step = step
            steps.append(words := self._step(step, None, buffers, bare))
            if isinstance(step, Taped | Undo):
                words[Word.COUNT] = self._keep(self._extra(step, buffers))[0]
            if slabs == "others":
                words[Word.FIRST_LOOP] = loops.address_of(back.nothing, self.layout)
        widths = np.max([step.cols.lengths for step in stage.steps], axis=0)
        pitches = self._keep(_pitch(widths) * self.layout.cell_bytes())[0]
        return *self._keep(steps), *stage.lines, pitches

    def _extra(self, step: Taped | Undo, buffers: dict[int, int]) -> np.ndarray:
        words, target = np.zeros(len(back.Extra), np.int64), buffers[step.target]
        words[: len(step.tape)] = [buffers[value] - target for value in step.tape]
        if isinstance(step, Undo):
            words[back.Extra.WEIGHTS] = (step.weights or 0) * 2 * self.layout.lanes * WORD
            if step.skip_target is not None:
                words[back.Extra.SKIP_TARGET] = buffers[step.skip_target] - target
        return words

    def _loop(self, write: Callable[..., None], *options: object) -> int:
        """The current step's loop, in place of the one that its forward kind would have."""
        match step := self._current:
            case Taped():
                return super()._loop(back.taped_pass, write, *options)
            case Undo():
                weighs = step.weights is not None
                undoing = back.Undoing(step.undone, weighs, self._of_variances, self.sides)
                return super()._loop(back.undo_pass, write, *options, undoing)
            case Clear():
                return super()._loop(back.clear)
            case Unpool():
                return super()._loop(back.unpool, *options)
            case Unload(tensor=None):
                return super()._loop(back.unload_images, self.sides)
            case Unload():
                return super()._loop(back.unload_tensor, *options)
        return super()._loop(write, *options)
