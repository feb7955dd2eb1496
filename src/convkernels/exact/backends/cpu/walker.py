"""The one executor for all networks: it takes tasks through a program's table of steps."""

import ctypes
from collections.abc import Callable
from functools import cache

from llvmlite import ir

from .emitter import WORD, Emitter, Int
from .layout import Frame, Head, StageWord, Task, Word
from .target import host, load

_FLUSH_DENORMALS = 0x9FC0  # MXCSR's default, with FTZ and DAZ


@cache
def walker() -> Callable[[int, int, int, int, int], None]:
    """walk(first task, end of the tasks, head, frame, stop), all addresses. It releases the GIL.

    Another thread can end it early, by setting the word at ``stop``.
    """
    m = Emitter(host(), "float64", strands=1, arguments=5)
    first, end, head, frame, stop = m.arguments
    if host().is_x86:  # where denormals can be a hundred times slower; the threads are our own
        control = m.builder.alloca(ir.IntType(32))
        m.builder.store(ir.IntType(32)(_FLUSH_DENORMALS), control)
        m.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), control)
    scratch = frame[Frame.SCRATCH]
    with m.loop(first, end, len(Task) * WORD) as task, m.only_if(stop[0] < 1):
        for word in (Task.X, Task.Z, Task.GIVEN):
            frame[Frame[word.name]] = task[word]
        with m.loop(scratch, scratch + head[Head.TENSOR_BYTES], host().vector_bytes) as at:
            m.store(m.constant(0.0), at)
        with m.loop(head[Head.STAGES], head[Head.STAGES_END], len(StageWord) * WORD) as stage:
            _walk_stage(m, stage, frame, stop)
        words = head[Head.OUTPUT_WORDS]
        with m.loop(0, head[Head.OUTPUT_COUNT]) as output, m.loop(0, words) as k:
            task[Task.RESULTS][output * words + k] = (scratch + head[Head.OUTPUTS][output])[k]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)(load(m.finish()))


def _walk_stage(m: Emitter, stage: Int, frame: Int, stop: Int) -> None:
    with (
        m.loop(0, stage[StageWord.ROW_LINES]) as row_line,
        m.loop(0, stage[StageWord.COL_LINES]) as col_line,
        m.only_if(stop[0] < 1),
    ):
        frame[Frame.PITCH] = stage[StageWord.PITCHES][col_line]
        loop = m.choose(row_line + col_line > 0, Word.LOOP.value, Word.FIRST_LOOP.value)
        with m.loop(stage[StageWord.STEPS], stage[StageWord.STEPS_END], len(Word) * WORD) as step:
            step[loop](step, frame, row_line, col_line)
