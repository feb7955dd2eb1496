"""The stand-in's memory: CuPy's pool of arrays, and the libraries that allocate outside it."""

import weakref
from collections import Counter
from types import SimpleNamespace


class OutOfMemoryError(MemoryError):
    """What CuPy's pool raises."""


class Card:
    """For a small card, set ``memory``. To make cuBLAS and cuSOLVER compete, ``library_bytes``."""

    def __init__(self):
        self.memory = 80 * 10**9
        self.library_bytes = 0  # that each library takes outside the pool, on first use
        self.taken = 0  # by another process, since the free memory was last reported
        self.used = self.peak = 0  # by arrays
        self.cached = 0  # by the pool, which keeps the blocks of arrays that have gone
        self.counts = Counter()
        self._owners, self._libraries = set(), {}

    @property
    def unclaimed(self):
        """The free memory, as the driver reports it."""
        return self.memory - self.used - self.cached - sum(self._libraries.values())

    def allocate(self, owner):
        """Count a NumPy array as the device's, for as long as it lives."""
        if id(owner) in self._owners:
            return
        size = owner.nbytes
        if size > self.unclaimed + self.cached - self.taken:  # the pool frees its cache by itself
            self.counts["refusals"] += 1
            self._free_all_blocks()
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self._owners.add(id(owner))
        self.used, self.cached = self.used + size, max(self.cached - size, 0)
        self.peak = max(self.peak, self.used)
        weakref.finalize(owner, self._release, id(owner), size)

    def _release(self, owner, size):
        self._owners.remove(owner)
        self.used, self.cached = self.used - size, self.cached + size

    def _free_all_blocks(self):
        self.cached = 0

    def start(self, library):
        """Start "CUBLAS" or "CUSOLVER". Neither can use the pool's cached blocks."""
        if library not in self._libraries:
            if self.library_bytes > max(self.unclaimed - self.taken, 0):
                raise RuntimeError(f"{library}_STATUS_ALLOC_FAILED")
            self._libraries[library] = self.library_bytes

    def get_default_memory_pool(self):
        return SimpleNamespace(
            free_bytes=lambda: self.cached,
            used_bytes=lambda: self.used,
            free_all_blocks=self._free_all_blocks,
            get_limit=lambda: 0,
        )
