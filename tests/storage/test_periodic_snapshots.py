import time
from contextlib import closing

import pytest

from streamseg.core.changes import PeriodicThumbnail
from streamseg.core.tags import EventBatch
from streamseg.storage.incidents.periodic_thumbnails import list_periodic_snapshots
from streamseg.storage.journal.entries import RetentionPolicy
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore


@pytest.mark.parametrize(
    ("age_days", "megabytes", "expected"), [(1, 100, [(25, 1.0)]), (3, 100, []), (0.1, 0.01, [])]
)
def test_retention_applies_to_a_stream_without_events(tmp_path, age_days, megabytes, expected):
    with closing(StateStore(tmp_path / "state")) as store:
        EventLog(store).append([EventBatch("door", [], [PeriodicThumbnail(25, 1.0, bytes(200_000))])])
        now_offset = int((time.time() + age_days * 86_400) * 1e6)
        store.remove_expired(RetentionPolicy(days=2, megabytes=megabytes), now_offset)
        assert store.read(list_periodic_snapshots, "door", -1) == expected
