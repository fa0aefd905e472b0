import subprocess

import pytest

from streamseg import UsageError
from streamseg.storage.journal.backup import create_backup, restore_backup
from streamseg.storage.journal.database import FILE_NAME
from tests.support.cli import run_streamseg
from tests.support.delivery import assert_contiguous, find_free_endpoint, read_journal
from tests.support.event_load import start_load_process
from tests.support.stored_events import execute_sql, store_events

JOURNAL_ID_SQL = "SELECT value FROM facts WHERE key = 'journal'"


def test_backup_during_writes_is_restored_after_a_crash(tmp_path):
    state, backup_path = tmp_path / "state", tmp_path / "backup.db"
    first_events = store_events(state, 100)
    execute_sql(state, "CREATE TABLE later AS SELECT 'value' AS name")
    journal_id = execute_sql(state, JOURNAL_ID_SQL)
    options = ("--state", state, "--json", "--rate", 500)
    with (
        (tmp_path / "events.jsonl").open("w") as output,
        start_load_process(find_free_endpoint(), *options, stdout=output) as process,
    ):
        while not (tmp_path / "events.jsonl").stat().st_size:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        assert run_streamseg("backup", backup_path, "--state", state).returncode == 0
        refused = run_streamseg("restore", backup_path, "--state", state)
        assert (refused.returncode, "in use" in refused.stderr) == (2, True)
    assert (state / f"{FILE_NAME}-wal").stat().st_size and backup_path.stat().st_mode & 0o077 == 0
    all_events = read_journal(state)
    result = run_streamseg("restore", backup_path, "--state", state)
    (previous_directory,) = state.glob("replaced-*")
    assert (result.returncode, str(previous_directory) in result.stdout) == (0, True)
    assert read_journal(previous_directory) == all_events
    restored = read_journal(state)
    assert len(first_events) < len(restored) < len(all_events) and restored == all_events[: len(restored)]
    assert_contiguous(restored)
    assert execute_sql(state, "PRAGMA integrity_check") == [("ok",)]
    assert execute_sql(state, "SELECT * FROM later") == [("value",)]
    assert execute_sql(state, JOURNAL_ID_SQL) != journal_id
    (new_event,) = store_events(state, 1)
    assert new_event.epoch != first_events[0].epoch and new_event.shot > 100


def test_backup_replaces_only_an_earlier_backup(tmp_path):
    state, backup_path, notes_path = tmp_path / "state", tmp_path / "backup.db", tmp_path / "notes.txt"
    events = []
    for _ in range(2):
        events += store_events(state, 3)
        create_backup(state, backup_path)
    assert restore_backup(backup_path, tmp_path / "new") is None
    notes_path.write_text("notes")
    for path in (notes_path, state / FILE_NAME, state / f"{FILE_NAME}-wal", tmp_path / "new" / FILE_NAME):
        with pytest.raises(UsageError, match="cannot write"):
            create_backup(state, path)
    assert notes_path.read_text() == "notes"
    assert read_journal(state) == read_journal(tmp_path / "new") == events


@pytest.mark.parametrize(("size", "cause"), [(None, "missing"), (0, "not a streamseg"), (9000, "damaged")])
def test_invalid_backup_leaves_the_journal_unchanged(tmp_path, size, cause):
    state, backup_path = tmp_path / "state", tmp_path / "backup.db"
    events = store_events(state, 3)
    if size is not None:
        create_backup(state, backup_path)
        backup_path.write_bytes(backup_path.read_bytes()[:size])
    with pytest.raises(UsageError, match=cause):
        restore_backup(backup_path, state)
    assert read_journal(state) == events
