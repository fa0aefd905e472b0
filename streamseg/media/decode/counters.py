"""Counts of decoding errors, shed frames and keyframes."""

from streamseg.core.stats import StreamStats


class DecodeCounters:
    """One connection's counts. Errors and shed frames are also added to `stats`, which spans connections."""

    def __init__(self, stats: StreamStats) -> None:
        self._stats = stats
        self.shed_count = 0
        self.trailing_count = 0
        """The packets after a recording's last frame that failed to decode."""
        self.keyframe_count = 0
        """The keyframe packets that a live stream's decoder has received."""

    def add_errors(self, count: int) -> None:
        self._stats.decode_errors += count

    def add_shed_frame(self) -> None:
        self.shed_count += 1
        self._stats.frames_shed += 1
