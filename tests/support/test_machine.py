from types import SimpleNamespace

import psutil
import pytest

from convkernels._support import machine

GB = 10**9


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": 8, "slurm/job/step/memory.max": "max"}, 7),
        ("0::/a/b", {"a/memory.max": 8, "a/b/memory.max": 4, "other/memory.max": 2}, 3),
        ("0::/a:b.scope", {"a:b.scope/memory.high": 5}, 4),
        ("0::/a", {"a/memory.max": 8, "a/memory.stat": f"anon {3 * GB}\nfile {4 * GB}\n"}, 5),
        ("0::/", {"memory.max": 8, "memory.stat": f"anon {GB}\nshmem {4 * GB}\n"}, 3),
        ("", {"memory/memory.limit_in_bytes": 8, "memory/memory.stat": f"total_shmem {6 * GB}"}, 2),
        ("5:cpu:/x\n4:memory:/job/step", {"memory/job/memory.limit_in_bytes": 6}, 5),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 3}, 2),
        ("", {"memory.max": 3}, 2),
        ("0::/a", {"a/memory.max": "max"}, 100),
    ],
)
def test_the_tightest_cgroup_limits_the_memory(tmp_path, monkeypatch, own, files, expected):
    """The machine has 100 GB free, and this process holds 1 GB."""
    for name, value in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value * GB if isinstance(value, int) else value}\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB))
    assert machine.available_memory() == expected * GB
