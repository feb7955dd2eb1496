"""What the benchmark's jobs ask of a GPU: ``python -m tests.exact.backends.cuda.counts``.

The library's own code runs, on an emulated H100 that counts and computes nothing.
"""

import math
import mmap
import operator
import sys
from collections import Counter

import numpy as np

import convkernels as ck
from benchmarks.gpu import options_of
from benchmarks.workloads import GPU_JOBS

from .device_arrays import DeviceArray
from .emulator import EmulatedCuPy

_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE


class _Unwritten(DeviceArray):
    def __setitem__(self, index, value):
        pass


class CountingCuPy(EmulatedCuPy):
    """Its arrays are pages of zeros that are never written, and so take no memory."""

    computes = False

    def wrap(self, values):
        return _Unwritten(self, super().wrap(values)._values)

    def empty(self, shape, dtype):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        return self.wrap(np.ndarray(shape, dtype, mmap.mmap(-1, max(size, 1), flags)))

    zeros = empty

    def call(self, function, *args, **kwargs):
        if function is operator.matmul:
            self.counts["products"] += 1
            self.counts["operations in products"] += 2 * args[0].size * args[1].shape[1]
            return self.empty((len(args[0]), args[1].shape[1]), args[0].dtype)
        if function is np.concatenate:
            first, channels = args[0][0], sum(each.shape[-1] for each in args[0])
            return self.empty((*first.shape[:-1], channels), first.dtype)
        return kwargs["out"] if "out" in kwargs else super().call(function, *args, **kwargs)


def main():
    for job in GPU_JOBS:
        sys.modules.update((gpu := CountingCuPy()).modules)
        x = np.zeros((job.count, *job.load.image_shape), "float32")
        with options_of(job) as options:
            ck.kernel(job.load.network, x, x.copy(), backend="cuda", progress=False, **options)
        launches = Counter(launch.name for launch in gpu.launches)
        print(f"{job.name}: {launches.total()} launches {dict(launches)}, {dict(+gpu.counts)}")


if __name__ == "__main__":
    main()
