"""Measurements of streams and sinks. Workers write them; progress bars, metrics and the web API read them."""

from collections import defaultdict
from dataclasses import dataclass, field

lazy from streamseg.core.zones import Zone


@dataclass(slots=True)
class StreamStats:
    name: str
    live: bool = False
    up: bool = False
    finished: bool = False
    failure: str | None = None
    duration: float | None = None
    """Seconds of video to read, if the source reports a duration."""
    position: float = 0.0
    """Seconds of video analysed."""
    last_frame_utc: float | None = None
    delay: float = 0.0
    """Seconds from the newest analysed frame's arrival to the end of its analysis; live streams only."""
    frames_read: int = 0
    frames_shed: int = 0
    decode_errors: int = 0
    reconnections: int = 0
    clips_dropped: int = 0
    labels_shed: int = 0
    background_backlog: int = 0
    windows_coarsened: int = 0
    busy_since: float | None = None
    """The monotonic time at which processing of the current frame began; None while idle."""
    zones: dict[str, Zone] = field(default_factory=dict)
    """The configured zones, by name."""
    stage_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


@dataclass(slots=True)
class SinkStats:
    name: str
    up: bool = True
    waiting_since: float | None = None
    """The Unix time at which the event being sent was stored; None while idle."""
