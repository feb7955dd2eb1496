"""The cores and memory that this process may use."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from .checks import whole

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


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
    """The bytes that could be allocated now without swapping or passing a cgroup's limit."""
    import psutil

    available = int(psutil.virtual_memory().available)
    for group in _memory_cgroups():
        # Past memory.high a process is not killed, but is slowed to a crawl.
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            if (limit := _text(group / name).strip()).isdecimal():
                used = max(_held(group), psutil.Process().memory_info().rss)
                available = min(available, int(limit) - used)
    return max(available, 0)


def _memory_cgroups() -> Iterator[Path]:
    """This process's cgroups, of version 2 and 1, and all above them: any may set the limit."""
    own = {"": "/", "memory": "/"}  # by controller. A container sees its own cgroup as the root.
    for line in _text(_OWN_CGROUPS).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        own |= {name: path for name in controllers.split(",") if name in own}
    for controller, path in own.items():
        group = PurePosixPath(path.lstrip("/"))
        yield from (_CGROUPS / controller / each for each in (group, *group.parents))


def _held(group: Path) -> int:
    """The bytes of all of a cgroup's processes, less cached files, which give way.

    Files that exist only in memory, as in /dev/shm or a tmpfs, don't.
    """
    counts = dict(line.partition(" ")[::2] for line in _text(group / "memory.stat").splitlines())
    names = ("anon", "shmem") if "anon" in counts else ("total_rss", "total_shmem")  # version 2, 1
    return sum(int(counts.get(name, 0)) for name in names)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def size_text(size: float) -> str:
    """A number of bytes as a person would say it."""
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= length:
            return f"{size / length:,.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
