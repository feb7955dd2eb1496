"""All that the back end asks of CuPy, apart from arrays."""

from functools import cache, lru_cache
from typing import Any

from .source import ENTRY, OPTIONS, Variant, source


@cache
def why_unavailable() -> str | None:
    """What to install or fix before a GPU can be used, or None if there is one."""
    try:
        import cupy
    except Exception as error:  # a broken installation raises more than ImportError
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = "is not installed" if missing else f"failed to load ({str(error).strip()})"
        return f"CuPy {cause}; run `pip install 'cupy-cuda12x[ctk]'`"
    try:
        if cupy.cuda.runtime.getDeviceCount():
            return None
        cause = "it counts none"
    except RuntimeError as error:
        cause = str(error)
    return (
        f"CuPy finds no GPU ({cause}); check that `nvidia-smi` lists one, with a driver for "
        "CUDA 12 or later, and that CUDA_VISIBLE_DEVICES does not hide it"
    )


class Device:
    """CuPy's current device."""

    def __init__(self) -> None:
        import cupy

        self.xp: Any = cupy
        self._device = cupy.cuda.Device()
        self.shared_bytes: int = self._device.attributes["MaxSharedMemoryPerBlockOptin"]

    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self._device.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def launch(
        self, variant: Variant, blocks: int, threads: int, shared_bytes: int, arguments: tuple
    ) -> None:
        """Run the kernel and wait, so that progress is true and Ctrl-C leaves nothing queued."""
        kernel = _kernel(self.xp, self._device.id, self.shared_bytes, variant)
        kernel((blocks,), (threads,), arguments, shared_mem=shared_bytes)
        self._device.synchronize()


@lru_cache(maxsize=64)
def _kernel(cupy: Any, device: int, shared_bytes: int, variant: Variant) -> Any:
    """CuPy keeps the machine code on disk. The attribute belongs to one ``device``."""
    kernel = cupy.RawKernel(source(variant), ENTRY, options=OPTIONS)
    kernel.max_dynamic_shared_size_bytes = shared_bytes  # 48 kB unless it is raised
    return kernel
