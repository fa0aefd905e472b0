"""Serialises the work of live cameras, which otherwise contend for the GIL and the CPU caches."""

import threading
from contextlib import suppress

_TIMEOUT_SECONDS = 0.08  # then a camera runs without the lock, so a slow one blocks no other
_lock = threading.Lock()


class DecodeLock:
    """One stream's handle on the process-wide lock. Any thread may call `release`, repeatedly."""

    def __init__(self) -> None:
        self._held_locks: list[threading.Lock] = []

    def acquire(self) -> None:
        if _lock.acquire(timeout=_TIMEOUT_SECONDS):
            self._held_locks.append(_lock)

    def release(self) -> None:
        with suppress(IndexError):
            self._held_locks.pop().release()
