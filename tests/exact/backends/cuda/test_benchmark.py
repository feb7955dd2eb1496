import subprocess
import sys
from pathlib import Path

import convkernels as ck
from benchmarks import gpu as benchmark
from benchmarks.workloads import WORKLOADS, GpuJob
from tests.peers import CASES

SMALL = [
    WORKLOADS[0]._replace(network=ck.Sequential(*WORKLOADS[0].network[-6:]), image_shape=(4, 4, 3)),
    WORKLOADS[2]._replace(image_shape=(6, 6, 1), kind="nngp"),
    WORKLOADS[-1]._replace(image_shape=(4, 4, 3)),
]
JOBS = [
    GpuJob(SMALL[1], 4, 1.0),
    GpuJob(SMALL[1]._replace(network=ck.presets.lap_net(1, 1)), 3, 1.0, 130, "float16"),
]
QUICK = {"seconds": 0, "matrix_side": 8, "points": 40}
AUTO = benchmark.Auto(12, "low", (12,), (("cuda", 8),))


def test_the_benchmark_runs(gpu, capsys):
    assert benchmark.main({"flatten": CASES["flatten"]}, SMALL, JOBS, auto=AUTO, **QUICK) == 0
    lines = capsys.readouterr().out.splitlines()
    assert sum(line.endswith(" ok") for line in lines) == 4 + 3 + 2 + 2 + 3 + 2
    assert sum(line.startswith("| cuda | 8 |") for line in lines) == 1
    assert sum("on the device |" in line for line in lines) == len(JOBS)
    assert [line.count("| - ") for line in lines[-3:]] == [0, 0, 2]  # Myrtle has no baseline


def test_the_benchmark_fails_on_a_wrong_value(gpu, capsys):
    case = CASES["flatten"]
    wrong = case._replace(expected={"nngp": case.expected["nngp"] * 1.001})
    assert (
        benchmark.main(
            {"flatten": wrong}, [], [], auto=AUTO._replace(checked=(), timed=()), **QUICK
        )
        == 1
    )
    assert "WRONG" in capsys.readouterr().out


def test_the_benchmark_needs_no_store_cluster_or_downloads():
    script = Path(benchmark.__file__)
    code = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['zarr', 'dask', 'pooch', 'cupy']));"
        f"runpy.run_path({str(script)!r}, run_name='__main__')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.startswith("CuPy is not installed")
