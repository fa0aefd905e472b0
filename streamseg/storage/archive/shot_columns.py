"""The columns of the `shots` table that search scans.

One index covers them, so a scan reads consecutive pages and no record, and SQLite keeps it consistent with
every deletion.
"""

from streamseg.core.tags import ShotRecord
from streamseg.storage.archive.shot_codes import encode_layout, encode_shot

SEARCH_SCHEMA = (
    "ALTER TABLE shots ADD COLUMN layout TEXT",
    "ALTER TABLE shots ADD COLUMN start_utc REAL",
    "ALTER TABLE shots ADD COLUMN end_utc REAL",
    "ALTER TABLE shots ADD COLUMN code BLOB",
    "CREATE INDEX shots_by_layout ON shots (layout, stream, end_utc, start_utc, code)",
)


def compute_search_columns(shot: ShotRecord, stored_utc: float) -> tuple[str, float, float, bytes]:
    """Return the values of `layout`, `start_utc`, `end_utc` and `code`."""
    return encode_layout(shot), *compute_utc_range(shot, stored_utc), encode_shot(shot)


def compute_utc_range(shot: ShotRecord, stored_utc: float) -> tuple[float, float]:
    """A live shot is dated by its arrival, and a file's by `stored_utc`, as their events are."""
    if shot.utc is None:
        return stored_utc, stored_utc
    return shot.utc, shot.utc + shot.end_time - shot.start_time
