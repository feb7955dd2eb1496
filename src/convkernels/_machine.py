"""The cores and memory that this process may use."""

from pathlib import Path

from ._checks import whole


def thread_count(n_jobs: int | None = None) -> int:
    """All usable cores, or ``n_jobs`` if fewer. As in scikit-learn, −1 is all, −2 all but one."""
    from joblib import cpu_count  # knows about affinity masks and container quotas

    cores = cpu_count()
    if n_jobs is None:
        return cores
    if whole("n_jobs", n_jobs, -(2**31)) == 0:
        raise ValueError("n_jobs must not be 0; leave it out to use all cores")
    return min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


def available_memory() -> int:
    """The bytes that could be allocated now without swapping or passing a container's limit."""
    import psutil

    available = int(psutil.virtual_memory().available)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroups 2 and 1
        try:
            limit = int(Path("/sys/fs/cgroup", name).read_text())
        except (OSError, ValueError):
            continue
        available = min(available, limit - psutil.Process().memory_info().rss)
    return max(available, 0)


def size_text(size: float) -> str:
    """A number of bytes as a person would say it."""
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= length:
            return f"{size / length:,.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
