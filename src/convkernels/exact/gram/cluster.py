"""Tiles computed on a Dask cluster. They come back to the calling process, the only writer.

Each task carries its own two blocks of images. Nothing is scattered, so a worker that dies takes
nothing with it that the scheduler cannot make again.
"""

import asyncio
import logging
import queue
import sys
import threading
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ..._support.machine import thread_count
from ..._support.runtime import Runtime
from ..backends.cuda import why_unavailable
from .evaluator import Evaluator
from .spec import KernelSpec

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0  # between looks for new workers, while no tile arrives
_TILES_PER_WORKER = 2  # in flight: one being computed, and the next already there

Key = TypeVar("Key")

_has_gpus: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # by client
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # by worker's address


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at ``address``, such as "tcp://10.0.0.1:8786"."""
    try:
        from distributed import Client
    except ImportError:
        raise ImportError('a cluster needs Dask: pip install "dask[distributed]"') from None
    remedy = "give the address that `dask scheduler` prints, such as tcp://10.0.0.1:8786"
    if not address:  # Dask would start a cluster of its own
        raise ValueError(f"the scheduler's address is empty; {remedy}")
    try:
        asyncio.run(asyncio.wait_for(_greet(address), _CONNECT_SECONDS))
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}; {remedy}") from error
    except ValueError as error:
        raise ValueError(f"{address!r} is not a scheduler's address ({error}); {remedy}") from None
    except Exception as error:  # another server's greeting, read as Dask's, can raise anything
        raise ConnectionError(
            f"what answers at {address} is no Dask scheduler; {remedy}"
        ) from error
    with client:
        yield client


async def _greet(address: str) -> None:
    """A `Client` waits for ever on a server that says nothing, and can't close if it is refused."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
        if (await server.identity())["type"] != "Scheduler":  # a worker's port
            raise ConnectionError


def check_client(client: object) -> None:
    distributed = sys.modules.get("distributed")  # whoever has a Client has imported this
    if distributed is None or not isinstance(client, distributed.Client):
        raise TypeError(
            f"client must be a dask.distributed.Client, got {client!r}; pass Client(address)"
        )


def has_gpus(runtime: Runtime) -> bool:
    """Whether the workers will compute on GPUs. Before any has joined, only "cuda" can tell."""
    if runtime.backend != "auto" or not _workers(runtime.client):
        return runtime.backend == "cuda"
    if runtime.client not in _has_gpus:
        reasons = runtime.client.run(why_unavailable, on_error="ignore")
        _has_gpus[runtime.client] = bool(reasons) and not any(reasons.values())
    return _has_gpus[runtime.client]


def stream(
    client: Any,
    work: Callable[..., Any],
    keys: Sequence[Key],
    arguments: Callable[[Key], Sequence[Any]],
) -> Generator[tuple[Key, Any], None, None]:
    """Yield each key with ``work(*arguments(key))``, as the client's workers finish them."""
    waiting, running = deque(keys), dict[Any, Key]()
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    if waiting and not _workers(client):
        logging.getLogger(__name__).warning("The cluster has no workers yet; waiting for one.")
    try:
        while waiting or running:
            room = _TILES_PER_WORKER * max(_workers(client), 1) - len(running)
            for _ in range(min(room, len(waiting))):
                key = waiting.popleft()
                future = _submit(client, work, arguments(key))
                running[future] = key
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            values = _result(future)
            future.release()
            yield running.pop(future), values
    finally:
        if running and client.status == "running":
            client.cancel(list(running))


def _workers(client: Any) -> int:
    if client.status != "running":
        raise _lost()
    try:
        return len(client.nthreads())
    except (OSError, CancelledError) as error:
        raise _lost() from error


def _submit(client: Any, work: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    import dask

    # Dask would advise scattering the images.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.submit(work, *arguments, key=f"tile-{uuid.uuid4().hex}")


def _result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except CancelledError as error:
        raise _lost() from error
    except KilledWorker as error:
        raise ChildProcessError(
            "one tile killed several workers in a row; see their logs, and check that they have "
            "enough memory and the same release of convkernels"
        ) from error


def _lost() -> ConnectionError:
    return ConnectionError(
        "the Dask scheduler has gone, or cancelled the work; with a store, running again resumes"
    )


@contextmanager
def turn(runtime: Runtime) -> Iterator[Runtime]:
    """On a worker: take all its threads, so that it has only one piece's memory in use."""
    from distributed import get_worker

    worker = get_worker()
    with _turns[worker.address]:
        yield replace(runtime, n_jobs=min(worker.state.nthreads, thread_count(runtime.n_jobs)))


@dataclass(frozen=True)
class TileWorker:
    """What a worker needs besides the images. Copies are equal, so it plans only once."""

    spec: KernelSpec = field(compare=False)
    image_shape: tuple[int, ...] = field(compare=False)
    runtime: Runtime = field(compare=False)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def tile(self, x: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        from distributed import get_worker

        with turn(self.runtime) as own:
            evaluator = _evaluator(self, own.n_jobs, get_worker().address)
            return evaluator.tile(evaluator.prepare(x), None if z is None else evaluator.prepare(z))


@lru_cache(maxsize=4)
def _evaluator(work: TileWorker, threads: int, worker: str) -> Evaluator:
    """``worker`` is in the cache's key because several may share a process."""
    return Evaluator(work.spec, work.image_shape, replace(work.runtime, n_jobs=threads))
