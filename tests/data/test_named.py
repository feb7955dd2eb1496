"""Data sets by name. Downloads come from a server on the loopback interface."""

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from numpy.testing import assert_array_equal

from convkernels.data import DataError, load, named

from .files import cifar_bytes, pixels, write_idx


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Point every data set at a server that has only a tiny MNIST."""
    served = tmp_path / "served"
    write_idx(served)
    sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in served.iterdir()}
    monkeypatch.setenv("CONVKERNELS_DATA", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(named, "SYSTEM_FOLDER", tmp_path / "system")
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as http:
        for name, remote in named.REMOTES.items():
            url = f"http://127.0.0.1:{http.server_port}/"
            files = sums if name == "mnist" else remote.files
            monkeypatch.setitem(named.REMOTES, name, replace(remote, url=url, files=files))
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.shutdown()


def stop(server):
    server.shutdown()
    server.server_close()


def test_downloads_once(server):
    first = load("mnist")
    stop(server)
    assert first.test.labels.tolist() == [7, 8, 9]
    assert_array_equal(load("MNIST").train.images, first.train.images)


def test_a_wrong_checksum_keeps_nothing(tmp_path):
    with pytest.raises(DataError, match="wrong checksum"):
        load("fashion-mnist")
    assert not list((tmp_path / "home" / "fashion-mnist").iterdir())


def test_offline_says_where_to_put_the_files(tmp_path, server):
    stop(server)
    with pytest.raises(DataError, match=r"cifar-100-binary\.tar\.gz") as caught:
        load("cifar100")
    assert str(tmp_path / "home" / "cifar100") in str(caught.value)


@pytest.mark.parametrize(
    "place", ["system/fashion-mnist", "home/fashion-mnist", "home/FashionMNIST/raw"]
)
def test_local_copies_come_first(tmp_path, place):
    images = write_idx(tmp_path / place, suffix="")
    data = load("fashion-mnist")
    assert_array_equal(data.train.images, images[:6])
    assert data.class_names[1] == "Trouser"


def test_an_unpacked_cifar_is_a_local_copy(tmp_path):
    folder = tmp_path / "home" / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    (folder / "data_batch_1.bin").write_bytes(cifar_bytes(pixels(2, 32, 32, 3), [4, 2]))
    assert load("CIFAR-10").train.labels.tolist() == [4, 2]
