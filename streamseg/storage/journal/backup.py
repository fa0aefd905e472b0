"""Backup and restore of a state directory's whole database."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

import msgspec

from streamseg.core.state import generate_epoch
from streamseg.errors import UsageError
from streamseg.storage.files import require_writable
from streamseg.storage.journal.database import (
    FILE_NAME,
    check_integrity,
    copy_database,
    is_database_copy,
    list_database_files,
    open_file_read_only,
    open_read_only,
)
from streamseg.storage.journal.directory_lock import lock_directory
from streamseg.storage.tags.queries import read_stream_states


def create_backup(directory: Path, backup_path: Path) -> None:
    """Write a consistent copy, also during a run. `backup_path` may replace only an earlier backup."""
    require_writable(backup_path)
    if backup_path.resolve() in list_database_files((directory / FILE_NAME).resolve()):
        raise UsageError(f"cannot write {backup_path}: it belongs to the journal")
    if backup_path.exists() and not is_database_copy(backup_path):
        raise UsageError(f"cannot write {backup_path}: it exists, and is not a streamseg backup")
    with open_read_only(directory) as connection, copy_database(connection, backup_path):
        pass


def restore_backup(backup_path: Path, directory: Path) -> Path | None:
    """Install the backup. Return the subdirectory that holds the previous journal, if there was one."""
    if not backup_path.is_file():
        raise UsageError(f"cannot read {backup_path}: it is missing or not a regular file")
    path = directory / FILE_NAME
    if backup_path.resolve() == path.resolve():
        raise UsageError(f"{backup_path} is the journal of {directory}, not a backup")
    with open_file_read_only(backup_path) as connection:
        check_integrity(connection)
        with lock_directory(directory), copy_database(connection, path) as temporary_path:
            _assign_new_ids(temporary_path)
            return _move_previous_journal(path)


def _assign_new_ids(path: Path) -> None:
    """Subscribers may have received later events, whose offsets and sequence numbers must not be reused."""
    with closing(sqlite3.connect(path)) as connection:
        with connection:
            connection.execute("UPDATE facts SET value = ? WHERE key = 'journal'", (generate_epoch(),))
            for stream, state in read_stream_states(connection).items():
                state.start_new_epoch()
                connection.execute(
                    "UPDATE positions SET record = ? WHERE stream = ?", (msgspec.json.encode(state), stream)
                )
        connection.execute("PRAGMA journal_mode = WAL")


def _move_previous_journal(path: Path) -> Path | None:
    """SQLite would apply a leftover WAL file to the restored database, and corrupt it."""
    if not (old_paths := [old_path for old_path in list_database_files(path) if old_path.exists()]):
        return None
    subdirectory = Path(mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=path.parent))
    for old_path in old_paths:
        old_path.rename(subdirectory / old_path.name)
    return subdirectory
