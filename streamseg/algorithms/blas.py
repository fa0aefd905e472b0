"""Limits BLAS to one thread: on matrices this small, its other threads only busy-wait."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)
_lock = Lock()
_limit = ExitStack()
_caller_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is process-wide, so it is reference-counted across concurrent callers."""
    global _caller_count
    with _lock:
        if not _caller_count:
            # `ThreadpoolController.limit` also reads each library's metadata, which is slow per frame.
            for library in _get_controller().lib_controllers:
                if library.user_api == "blas" and (thread_count := library.num_threads) != 1:
                    library.set_num_threads(1)
                    _limit.callback(library.set_num_threads, thread_count)
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _limit.close()
