"""Long work whose progress the page shows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._support.progress import telling


@dataclass
class Task:
    """One thread runs it, and others read how far it is."""

    title: str = "Starting"
    share: float = 0.0
    is_running: bool = False
    error: str | None = None
    result: Any = None

    def run(self, work: Callable[[], Any]) -> None:
        self.is_running = True
        try:
            with telling(self._hear):
                self.result = work()
        except Exception as error:
            self.error = described(error)
            raise
        finally:
            self.is_running = False

    def _hear(self, title: str, share: float) -> None:
        self.title, self.share = title, share


def described(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
