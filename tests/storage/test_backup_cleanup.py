"""The temporary files of a backup that fails or is killed."""

import resource
import signal
import sys

import pytest

from streamseg.storage.journal.backup import create_backup
from streamseg.storage.journal.database import copy_database, open_read_only
from tests.support.cli import run_streamseg
from tests.support.stored_events import execute_sql, store_events

MAX_FILE_BYTES = 1 << 20
# Python ignores SIGXFSZ. With the default action, the kernel kills the process in the middle of the copy.
KILLED_COMMAND = [
    sys.executable,
    "-c",
    "import runpy, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
    "runpy.run_module('streamseg', run_name='__main__')",
]


@pytest.fixture
def state(tmp_path):
    store_events(tmp_path / "state", 3)
    execute_sql(tmp_path / "state", "CREATE TABLE padding AS SELECT zeroblob(?)", 8 * MAX_FILE_BYTES)
    (tmp_path / "backups").mkdir()
    return tmp_path / "state"


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def list_backup_directory(tmp_path):
    return sorted(path.name for path in (tmp_path / "backups").iterdir())


def test_a_failed_backup_leaves_no_file(state, tmp_path):
    result = run_streamseg("backup", tmp_path / "backups/1.db", "--state", state, preexec_fn=limit_file_size)
    assert (result.returncode, "cannot write" in result.stderr) == (2, True)
    assert list_backup_directory(tmp_path) == []


def test_the_next_backup_removes_the_files_of_a_killed_one(state, tmp_path):
    arguments = ("backup", tmp_path / "backups/1.db", "--state", state)
    assert (
        run_streamseg(*arguments, command=KILLED_COMMAND, preexec_fn=limit_file_size).returncode
        == -signal.SIGXFSZ
    )
    assert list_backup_directory(tmp_path)
    create_backup(state, tmp_path / "backups/2.db")
    assert list_backup_directory(tmp_path) == ["2.db"]


def test_a_backup_keeps_the_files_of_a_running_one(state, tmp_path):
    with open_read_only(state) as connection, copy_database(connection, tmp_path / "backups/1.db"):
        create_backup(state, tmp_path / "backups/2.db")
    assert list_backup_directory(tmp_path) == ["1.db", "2.db"]
