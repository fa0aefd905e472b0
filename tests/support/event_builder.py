"""Builds events of any type, for tests of the code that consumes them."""

import json

from streamseg.core.events import decode_event


def make_event(event_type, time, stream="tv", **fields):
    """Return a decoded event at `time`, an integer number of seconds into a 25 fps stream."""
    common = {"v": 1, "epoch": "e", "seq": 0, "frame": time * 25, "seen_frame": 0, "time": time}
    return decode_event(json.dumps({"type": event_type, "stream": stream, **common, **fields}))
