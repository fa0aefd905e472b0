"""The lock that limits a state directory to one writer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy import filelock

from streamseg.errors import UsageError

LOCK_FILE_NAME = "lock"


class DirectoryLockedError(UsageError):
    pass


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` if needed, and hold its lock until the block exits or the process dies."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A soft lock is the existence of the file, which would outlive a crashed process.
        lock = filelock.FileLock(directory / LOCK_FILE_NAME, thread_local=False, fallback_to_soft=False)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise DirectoryLockedError(
            f"the state directory {directory} is in use by a running streamseg"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot use the state directory {directory}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
