"""The one executor for all networks: it takes jobs through a program's table of steps.

Numba compiles it once for each kind of processor, and keeps it on disk.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from .layout import Frame, Word

_LOOP, _FIRST_LOOP, _PITCH = int(Word.LOOP), int(Word.FIRST_LOOP), int(Frame.PITCH)


@intrinsic
def _call(context: Any, loop: Any, step: Any, frame: Any, row_line: Any, col_line: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 4)
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.void(*[types.int64] * 5), emit


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    try:
        return njit(nogil=True, cache=True)(function)
    except RuntimeError:  # there is nowhere to write the cache
        return njit(nogil=True)(function)


@_compiled
def walk(
    jobs: np.ndarray,  # (jobs, 4): the first three words of the frame, and the row of results
    stages: np.ndarray,  # (stages, 5): range of steps, numbers of lines, first of its pitches
    steps: np.ndarray,
    pitches: np.ndarray,
    outputs: np.ndarray,  # byte offsets into tensors
    tensors: np.ndarray,
    frame: np.ndarray,
    results: np.ndarray,  # (rows, outputs, numbers in a cell)
    stop: np.ndarray,  # another thread sets this to end the walk early
) -> None:
    for job in range(len(jobs)):
        for word in range(3):
            frame[word] = jobs[job, word]
        tensors[:] = 0.0
        for stage in stages:
            for row_line in range(stage[2]):
                for col_line in range(stage[3]):
                    if stop[0]:
                        return
                    frame[_PITCH] = pitches[stage[4] + col_line]
                    loop = _LOOP if row_line or col_line else _FIRST_LOOP
                    for k in range(stage[0], stage[1]):
                        step = steps.ctypes.data + k * steps.strides[0]
                        _call(steps[k, loop], step, frame.ctypes.data, row_line, col_line)
        for k in range(len(outputs)):
            for number in range(results.shape[2]):
                results[jobs[job, 3], k, number] = tensors[outputs[k] // 8 + number]
