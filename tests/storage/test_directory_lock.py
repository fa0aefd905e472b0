import sqlite3
import threading
from contextlib import closing

import pytest

from streamseg import UsageError
from streamseg.storage.journal.directory_lock import DirectoryLockedError
from streamseg.storage.state_store import StateStore


def test_directory_has_one_writer_until_any_thread_closes_it(tmp_path):
    store = StateStore(tmp_path)
    for _ in range(2):  # a failed attempt must not release the lock
        with pytest.raises(DirectoryLockedError, match="in use"):
            StateStore(tmp_path)
    thread = threading.Thread(target=store.close)
    thread.start()
    thread.join()
    with closing(StateStore(tmp_path)) as reopened:
        assert reopened.journal_id == store.journal_id


def test_leftover_sqlite_lock_file_is_reused(tmp_path):
    # Earlier releases locked the directory with this transaction, and left the file behind.
    with closing(sqlite3.connect(tmp_path / "lock")) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    assert (tmp_path / "lock").is_file()
    with closing(StateStore(tmp_path)), pytest.raises(DirectoryLockedError):
        StateStore(tmp_path)


@pytest.mark.parametrize("cause", ["state is a file", "lock is a directory"])
def test_unusable_directory_is_a_usage_error(tmp_path, cause):
    directory = tmp_path / "state"
    if cause == "state is a file":
        directory.touch()
    else:
        (directory / "lock").mkdir(parents=True)
    with pytest.raises(UsageError, match=r"cannot use the state directory .*: (File exists|Is a directory)"):
        StateStore(directory)
