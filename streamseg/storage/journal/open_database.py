"""A writer's lock and connections, and their recovery after the state directory is deleted."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from streamseg.errors import UsageError
from streamseg.storage.journal.database import FILE_NAME, copy_database, list_database_files, open_for_writing
from streamseg.storage.journal.directory_lock import LOCK_FILE_NAME, lock_directory

type _FileId = tuple[int, int] | None


class OpenDatabase:
    """The database in `directory`, or in memory if that is None. Not thread-safe."""

    def __init__(self, directory: Path | None) -> None:
        self._lock, self._connections = ExitStack(), ExitStack()
        self._file_ids: dict[Path, _FileId] = {}
        self._has_lost_lock = False
        self.path = directory and directory / FILE_NAME
        with ExitStack() as stack:
            if directory:
                stack.enter_context(lock_directory(directory))
            self._connect(directory)
            self._lock = stack.pop_all()

    def close(self) -> None:
        with self._lock:
            self._connections.close()

    def is_unlinked(self) -> bool:
        """Whether an open file was deleted, moved or replaced. SQLite would write to it without an error."""
        return self._has_lost_lock or any(
            _read_file_id(path) != file_id for path, file_id in self._file_ids.items()
        )

    def recreate_files(self) -> None:
        """Copy the database, which is still readable while open, to `path`. Raises `sqlite3.Error`."""
        assert self.path
        try:
            self._lock.close()
            self._has_lost_lock = True
            self._lock.enter_context(lock_directory(self.path.parent))
            if _read_file_id(self.path) not in (None, self._file_ids[self.path]):
                raise UsageError("another file has replaced it")
            with copy_database(self.write_connection, self.path):
                for path in list_database_files(self.path)[1:]:
                    path.unlink(missing_ok=True)
            self._file_ids[self.path] = _read_file_id(self.path)
            self._connect(self.path.parent)
        except (UsageError, OSError) as error:
            self._lock.close()
            raise sqlite3.OperationalError(str(error)) from None
        self._has_lost_lock = False

    def _connect(self, directory: Path | None) -> None:
        with ExitStack() as stack:
            write_connection = read_connection = stack.enter_context(closing(open_for_writing(directory)))
            if self.path:  # reads use a separate connection, so that they never wait for an fsync
                read_connection = stack.enter_context(
                    closing(sqlite3.connect(self.path, check_same_thread=False))
                )
                write_connection.execute("PRAGMA user_version").fetchall()  # opens the WAL file
                paths = (*list_database_files(self.path), self.path.with_name(LOCK_FILE_NAME))
                self._file_ids = {path: _read_file_id(path) for path in paths}
            self._connections.close()
            self._connections = stack.pop_all()
        self.write_connection, self.read_connection = write_connection, read_connection


def _read_file_id(path: Path) -> _FileId:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
