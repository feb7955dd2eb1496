"""Where work runs. No result depends on it, beyond rounding."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .checks import one_of
from .files import StrPath

BACKENDS = ("auto", "cpu", "cuda", "reference")


@dataclass(frozen=True)
class Runtime:
    """The fields are the estimators' arguments of the same names."""

    backend: str = "auto"
    n_jobs: int | None = None
    client: Any = None  # a dask.distributed.Client
    store: StrPath | None = None
    memory: int | None = None  # bytes
    progress: bool | None = None

    def __post_init__(self) -> None:
        one_of("backend", self.backend, BACKENDS)
        if self.store is not None:
            object.__setattr__(self, "store", Path(self.store).expanduser())
