"""Atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from shutil import copymode

from streamseg.errors import UsageError


def require_writable(path: Path) -> None:
    """Raise UsageError if `path` cannot be written, so that a command fails before doing its work."""
    directory = path.resolve().parent
    if path.is_dir() or not directory.is_dir() or not os.access(directory, os.W_OK):
        cause = "it is a directory" if path.is_dir() else "its directory is missing or read-only"
        raise UsageError(f"cannot write {path}: {cause}")


@contextmanager
def write_atomically(path: Path, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` unless the block raises.

    `temporary_directory` must be on the file system of `path`. The default is the directory of `path`.
    """
    target = path.resolve()
    temporary_path = (temporary_directory or target.parent) / f".streamseg-{token_hex(4)}{path.suffix}"
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        temporary_path.unlink(missing_ok=True)
