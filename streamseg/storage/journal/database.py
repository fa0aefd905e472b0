"""The state directory's SQLite database: its schema, creation, validation and connections."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from shutil import rmtree
lazy from tempfile import TemporaryDirectory

lazy from platformdirs import user_data_path

from streamseg.errors import UsageError
from streamseg.storage.files import write_atomically
from streamseg.storage.journal.directory_lock import LOCK_FILE_NAME, lock_directory
from streamseg.storage.journal.migrations import JOURNAL_MIGRATIONS, migrate_journal

type ConnectionFactory = Callable[[], AbstractContextManager[sqlite3.Connection]]

VERSION = max(JOURNAL_MIGRATIONS) + 1
FILE_NAME = "journal.db"
_APPLICATION_ID = int.from_bytes(b"sseg")
_TEMPORARY_PREFIX = ".streamseg-copy-"
_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608"
_VERSION_1_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE tags (stream TEXT, id TEXT, record BLOB NOT NULL, PRIMARY KEY (stream, id));
CREATE TABLE founded (stream TEXT, prefix TEXT, number INTEGER NOT NULL, PRIMARY KEY (stream, prefix));
CREATE TABLE shots (
    stream TEXT NOT NULL, source TEXT NOT NULL, start_time REAL NOT NULL, tag TEXT, stored INTEGER NOT NULL,
    record BLOB NOT NULL, UNIQUE (stream, source, start_time)
);
CREATE INDEX shots_by_tag ON shots (stream, tag);
CREATE INDEX shots_by_age ON shots (stored);
CREATE TABLE pictures (
    stream TEXT, shot INTEGER, stored INTEGER NOT NULL, jpeg BLOB NOT NULL, PRIMARY KEY (stream, shot)
);
CREATE INDEX pictures_by_age ON pictures (stored);
CREATE TABLE events (id INTEGER PRIMARY KEY, stream TEXT NOT NULL, type TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX events_by_stream ON events (stream);
CREATE TABLE positions (stream TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
INSERT INTO facts VALUES ('journal', lower(hex(randomblob(8))));
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""
type _FileId = tuple[int, int] | None


def get_default_state_directory() -> Path:
    return user_data_path("streamseg", appauthor=False)


@contextmanager
def open_read_only(directory: Path) -> Iterator[sqlite3.Connection]:
    """Open a read-only connection, which needs no directory lock."""
    path = directory / FILE_NAME
    if not path.is_file():
        raise UsageError(f"{directory} contains no streamseg state")
    with open_file_read_only(path) as connection:
        yield connection


@contextmanager
def open_file_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            _validate_format(connection, path)
            yield connection
    except (sqlite3.Error, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{path} is damaged or unreadable: {error}") from None


def open_for_writing(directory: Path | None) -> sqlite3.Connection:
    """Open and migrate the database, in memory if `directory` is None. The caller holds the directory lock.

    An existing database is validated on a read-only connection, so an invalid one is never modified.
    """
    if directory is None:
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        connection.executescript(_VERSION_1_SCHEMA)
        migrate_journal(connection)
        return connection
    path = directory / FILE_NAME
    if path.exists() and path.stat().st_size:
        with open_read_only(directory) as connection:
            check_integrity(connection)
    else:
        _create_database(path)
    try:
        with ExitStack() as stack:
            connection = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            # Keep the WAL files on close, so that the journal can be reopened on a full disk.
            connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
            connection.executescript(_PRAGMAS)
            migrate_journal(connection)
            stack.pop_all()
    except sqlite3.Error as error:
        raise UsageError(f"cannot write to {path}: {error}") from None
    return connection


def check_integrity(connection: sqlite3.Connection) -> None:
    # `quick_check` visits pages in descending order, which defeats read-ahead; this scan ascends.
    with suppress(sqlite3.DatabaseError):  # the check describes the damage
        connection.execute("SELECT count(*) FROM events NOT INDEXED").fetchall()
    (check_result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if check_result != "ok":
        raise sqlite3.DatabaseError(check_result.splitlines()[-1])


def list_database_files(path: Path) -> list[Path]:
    """Return `path`, its WAL file and its shared-memory file."""
    return [path, Path(f"{path}-wal"), Path(f"{path}-shm")]


@contextmanager
def copy_database(connection: sqlite3.Connection, path: Path) -> Iterator[Path]:
    """Copy every table to a temporary path, and yield it. It replaces `path` unless the block raises.

    The copy and SQLite's auxiliary files are in a temporary directory, which is locked while it is in use.
    """
    parent = path.resolve().parent
    _remove_abandoned_copies(parent)
    try:
        with (
            TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=parent, ignore_cleanup_errors=True) as directory,
            lock_directory(Path(directory)),
            write_atomically(path, Path(directory)) as temporary_path,
        ):
            temporary_path.touch(0o600)
            # One read transaction. An incremental backup would restart at every concurrent write.
            connection.execute("VACUUM INTO ?", (str(temporary_path),))
            yield temporary_path
    except (sqlite3.OperationalError, OSError) as error:
        raise UsageError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def _remove_abandoned_copies(parent: Path) -> None:
    """Remove the temporary directories of killed processes. A copy is created only under the lock."""
    for directory in {path.parent for path in parent.glob(f"{_TEMPORARY_PREFIX}*/.streamseg-*")}:
        with suppress(UsageError):  # locked, or another user's
            with lock_directory(directory):
                pass  # Windows cannot remove an open lock file
            rmtree(directory, ignore_errors=True)


def is_database_copy(path: Path) -> bool:
    """Whether `path` is an output of `copy_database`: a journal that is not in WAL mode."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header[18:20] == b"\1\1" and int.from_bytes(header[68:]) == _APPLICATION_ID


def _create_database(path: Path) -> None:
    """Create the file atomically, so that a crash cannot leave an invalid database."""
    if (wal_path := Path(f"{path}-wal")).exists() and wal_path.stat().st_size:
        raise UsageError(
            f"{path} is missing or empty, but its WAL file is not; restore it, or remove {wal_path}"
        )
    try:
        with write_atomically(path) as temporary_path, closing(sqlite3.connect(temporary_path)) as connection:
            connection.executescript(_VERSION_1_SCHEMA)
            migrate_journal(connection)
            connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise UsageError(f"cannot write to {path}: {error}") from None


def _validate_format(connection: sqlite3.Connection, path: Path) -> None:
    application_id, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if application_id != _APPLICATION_ID:
        raise UsageError(f"{path} is not a streamseg journal")
    if version > VERSION:
        raise UsageError(f"{path} has format version {version}, newer than this streamseg's {VERSION}")


class OpenDatabase:
    """A writer's lock and connections. The database is in memory if `directory` is None. Not thread-safe."""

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
