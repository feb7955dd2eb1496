import os
import signal
import socket
import sys
import threading
import time
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream

import convkernels as ck
from convkernels.exact.gram import KernelSpec, cluster, evaluator, store
from convkernels.features.maps.feature_map import NetworkFeatures
from tests.exact.gram.jobs import NETWORK, SPEC, TEST, TRAIN, CountingGram, assert_identical, python
from tests.samples import X_TEST, X, Y

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOOPBACK) as workers,
        cluster.connect(workers.scheduler_address) as client,
    ):
        yield client


@pytest.fixture
def threaded():
    """One worker with two threads in this process, where a test can watch it."""
    options = {"processes": False, "protocol": "tcp", **LOOPBACK}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def tasks(client):
    return len(client.cluster.scheduler.tasks)


def test_values_do_not_depend_on_workers_or_their_threads(client, threaded):
    for images in ((TRAIN,), (TEST, TRAIN)):
        expected = CountingGram(*images, side=8).to_array()
        for each in (client, threaded):
            gram = CountingGram(*images, side=8, client=each)
            assert gram.to_array().tobytes() == expected.tobytes()
            assert gram.computed == []


def test_kernel_takes_a_client(threaded):
    options = {"kind": "ntk", "flip": True, "features": ck.PatchFeatures(2, 2).fit(TRAIN)}
    expected = ck.kernel(NETWORK, TRAIN, **options)
    np.testing.assert_array_equal(ck.kernel(NETWORK, TRAIN, client=threaded, **options), expected)


@pytest.mark.parametrize("rank", [4, 32], ids=["primal", "dual"])
def test_workers_make_features_and_sum_the_normal_equations(client, rank):
    network = ck.Sequential(ck.Conv(3), ck.ReLU(), ck.GaussianPool(5), ck.Dense())
    options = {"rank": rank, "alpha": 0.01, "flip": True, "dtype": "float64"}
    here = ck.KernelRegressor(network, **options).fit(X, Y)
    with mock.patch.object(NetworkFeatures, "__call__", side_effect=AssertionError("made here")):
        there = ck.KernelRegressor(network, client=client, **options).fit(X, Y)
        found = there.leave_one_out(), there.predict(X_TEST)
    np.testing.assert_allclose(found[0], here.leave_one_out(), atol=1e-7)
    np.testing.assert_allclose(found[1], here.predict(X_TEST), atol=1e-7)


@pytest.mark.parametrize("memory", [None, 150_000], ids=["dual", "landmarks"])
def test_auto_gives_the_same_model_on_a_cluster(client, memory):
    options = {"effort": "low", "symmetry": "mirror", "memory": memory}
    here = ck.KernelClassifier(**options).fit(X, Y)
    with get_task_stream(client) as stream:
        there = ck.KernelClassifier(client=client, **options).fit(X, Y)
    assert stream.data
    assert (len(there.dual_coef_) < len(X)) == bool(memory)
    assert there.description_ == here.description_
    both = (each.decision_function(X_TEST) for each in (there, here))
    np.testing.assert_allclose(*both, atol=2e-3)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    client.wait_for_workers(2)
    before = set(client.run(os.getpid).values())

    class Killing(CountingGram):
        def stream(self, *arguments):
            for count, result in enumerate(super().stream(*arguments)):
                if count == 3:  # it has tiles in hand, or holds ones that are not yet fetched
                    busiest = max(held := client.has_what(), key=lambda worker: len(held[worker]))
                    os.kill(client.run(os.getpid, workers=[busiest])[busiest], signal.SIGKILL)
                yield result

    assert_identical(store.fill(tmp_path, Killing(client=client)), CountingGram().to_array())
    assert len(before - set(client.run(os.getpid, on_error="ignore").values())) == 1


def test_few_tiles_are_in_flight_and_ctrl_c_cancels_them(threaded, monkeypatch):
    futures, submit = [], threaded.submit

    def recording(*arguments, **options):
        futures.append(submit(*arguments, **options))
        return futures[-1]

    monkeypatch.setattr(threaded, "submit", recording)
    stream = CountingGram(client=threaded).stream()
    for count in range(5):
        next(stream)
        assert len(futures) == count + 2
    with pytest.raises(KeyboardInterrupt):
        stream.throw(KeyboardInterrupt)
    for _ in range(600):
        if not tasks(threaded):
            break
        time.sleep(0.05)
    assert tasks(threaded) == 0


def test_only_workers_need_a_gpu_and_they_keep_to_their_threads(threaded, monkeypatch):
    opened, open_engine = [], evaluator.open_engine

    def pretending(backend, plan, ntk, dtype, threads, features):
        opened.append((backend, threads))
        return open_engine("cpu", plan, ntk, dtype, threads, features)

    monkeypatch.setattr(evaluator, "open_engine", pretending)
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    CountingGram(backend="cuda", side=8, client=threaded).to_array()
    assert opened == [("auto", 16), ("cuda", 2)]


@pytest.mark.parametrize(("backend", "reason"), [("cuda", "no GPU here"), ("auto", None)])
def test_tiles_are_cut_for_the_workers_gpus(threaded, monkeypatch, backend, reason):
    spec, images = KernelSpec((ck.presets.lap_net(5, 4),)), np.zeros((2000, 28, 28, 1), np.uint8)
    for_cpus = CountingGram(images, spec=spec, side=None, client=threaded).side
    assert for_cpus == CountingGram(images, spec=spec, side=None).side
    monkeypatch.setattr(cluster, "why_unavailable", lambda: reason)
    monkeypatch.setattr(cluster, "_has_gpus", {})
    assert CountingGram(images, None, spec, None, backend, client=threaded).side >= 4 * for_cpus


def test_a_workers_error_reaches_the_caller(threaded):
    spec = replace(SPEC, networks=(ck.Sequential(NETWORK, ck.Dense(1e38)),), normalize=False)
    with pytest.raises(ValueError, match="out of float32's range"):
        CountingGram(spec=spec, client=threaded).to_array()


def test_a_lost_scheduler_is_an_error(threaded):
    stream = CountingGram(client=threaded).stream()
    next(stream)
    threaded.close()
    with pytest.raises(ConnectionError, match="scheduler has gone"):
        list(stream)


def test_an_address_is_not_a_client():
    with pytest.raises(TypeError, match=r"must be a dask\.distributed\.Client"):
        ck.kernel(NETWORK, TRAIN, client="tcp://127.0.0.1:8786")


def test_connecting_says_when_nothing_answers(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ConnectionError, match="no Dask scheduler"), cluster.connect(address):
            pass


@pytest.mark.parametrize("greeting", [b"HTTP/1.1 400 Bad Request\r\n\r\n", b"SSH-2.0-x\r\n", b""])
def test_connecting_blames_the_address_of_another_server(greeting, monkeypatch):
    def serve():
        with server.accept()[0] as connection:
            connection.sendall(greeting)
            done.wait(30)

    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(ConnectionError, match="no Dask scheduler"), cluster.connect(address):
            pass
    done.set()


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port"])
def test_connecting_refuses_what_is_no_address(address):
    with pytest.raises(ValueError, match="`dask scheduler` prints"), cluster.connect(address):
        pass


def test_connecting_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r'install "dask\[distributed\]"'), cluster.connect(""):
        pass


def test_a_plain_kernel_loads_neither_dask_nor_zarr():
    code = "ck.kernel(NETWORK, TRAIN, backend='reference'); print(*sys.modules)"
    modules = set(python(code).communicate()[0].split())
    assert "convkernels.exact.gram.store" in modules
    assert not modules & {"dask", "distributed", "zarr"}
