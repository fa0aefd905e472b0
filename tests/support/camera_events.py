"""Builds a live camera's events, and stores them in a journal."""

from contextlib import closing

from streamseg.core.events import encode_json
from streamseg.storage.journal.database import open_for_writing
from streamseg.storage.journal.entries import JournalEntry, append_entries
from tests.support.event_builder import make_event

START_UTC = 1_700_000_000
_DEFAULT_FIELDS = {
    "stream.up": {
        **{"source": "rtsp://door", "codec": "h264", "pixel_format": "yuv420p", "width": 640, "height": 360},
        **{"fps": 25, "frame_rate": "25/1", "start_timecode": "00:00:00:00"},
    },
    "stream.down": {"reason": "timeout"},
    "shot.start": {"shot": 0, "timecode": "", "transition": "start", "transition_frames": 0, "confidence": 1},
    "shot.tag": {"shot": 0, "timecode": "", "tag": "t1", "name": None, "final": False}
    | {"membership": 1, "distance": 0},
    "shot.end": {"shot": 0, "timecode": "", "start_frame": 0, "start_time": 0, "tag": "t1", "name": None},
    "condition.start": {"condition": "activity"},
    "condition.end": {"condition": "activity", "reason": "cleared"},
}


def build_camera_events(rows):
    """Each row is (type, time) or (type, time, fields)."""
    return [
        make_event(
            event_type,
            time,
            "door",
            seq=seq,
            utc=START_UTC + time,
            **_DEFAULT_FIELDS.get(event_type, {}) | dict(*fields),
        )
        for seq, (event_type, time, *fields) in enumerate(rows)
    ]


def store_camera_events(directory, events, delays=frozendict()):
    """Each event is stored at its `utc` plus `delays[seq]` seconds, but after the previous event."""
    offset, entries = 0, []
    for event in events:
        offset = max(offset + 1, int((event.utc + delays.get(event.seq, 0)) * 1e6))
        entries.append(JournalEntry(offset, event.stream, event.type, encode_json(event)))
    with closing(open_for_writing(directory)) as connection, connection:
        append_entries(connection, entries)
