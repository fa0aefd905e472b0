"""How long a network source may deliver no frame before it counts as stalled."""

import time

from streamseg.core.settings import Settings
from streamseg.core.sources import Source
from streamseg.media.demux.container import MAX_HLS_LEAD_SECONDS

MAX_KEYFRAME_WAIT_SECONDS = 120.0
"""How long a connection may deliver video packets without a keyframe before its first frame."""


class FrameTimeouts:
    """A timeout of None means no limit. Files and pipes have none."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self._seconds = settings.timeout if source.is_network else None
        self.first_frame_seconds = None if settings.start else self._seconds and 2 * self._seconds
        """Covers connecting and probing. Reading up to `start` has no limit."""

    def get_next_frame_seconds(self, video_seconds: float, hls_opened_at: float | None) -> float | None:
        """The timeout after `video_seconds` of video. HLS adds the time that it is ahead of real time."""
        if not self._seconds or hls_opened_at is None:
            return self._seconds
        lead_seconds = video_seconds - (time.monotonic() - hls_opened_at)
        return self._seconds + min(max(0.0, lead_seconds), MAX_HLS_LEAD_SECONDS)
