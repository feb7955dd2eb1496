"""The exact engine: a network's kernel, entry by entry.

network ─► plan ─► backends (a CPU or a GPU) ─► gram (tiles, stores and clusters)

`reference` is the dense recursion that all of it is tested against.
"""
