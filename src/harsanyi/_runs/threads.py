"""Rows are explained on one thread, so that results are the same on any worker."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from harsanyi._core.feedback import quiet


class _ProcessLimits:
    """Settings of the whole process, which hold while any of its threads is working."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()
        self._warned: dict[str, None] = {}

    def __enter__(self) -> dict[str, None]:
        with self._lock:
            if not self._users:
                self._apply()
            self._users += 1
        return self._warned

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def include_torch(self) -> None:
        torch = sys.modules.get("torch")
        if torch and hasattr(torch, "set_num_threads") and torch.get_num_threads() > 1:
            self._undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)

    def _apply(self) -> None:
        import scipy.linalg  # noqa: F401  # only libraries that are loaded can be limited

        self.include_torch()
        self._undo.enter_context(threadpool_limits(1))
        self._undo.enter_context(warnings.catch_warnings(action="default"))
        warnings.filterwarnings("ignore", category=DeprecationWarning)
        self._warned = {}
        warnings.showwarning = lambda message, *_, **__: self._warned.setdefault(str(message))


_limits = _ProcessLimits()
include_torch = _limits.include_torch  # for work that may be the first to import it


@contextmanager
def single_threaded() -> Iterator[dict[str, None]]:
    """Limit the work inside to one thread, and yield the warnings that it gives."""
    # OpenMP's limit and joblib's back end belong to each thread.
    with _limits as warned, threadpool_limits(1, "openmp"), parallel_config("sequential"), quiet():
        yield warned
