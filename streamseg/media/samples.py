"""Gives the decoder's outputs their positions, and attaches what the source reports between them."""

from collections import deque
from collections.abc import Iterable

from streamseg.core.events import FramePosition, StreamLoss
from streamseg.core.source_signals import SourceEvent, create_discontinuity
from streamseg.core.timeline import Timeline
from streamseg.imaging.downscaling import FrameSample
from streamseg.media.damage import DamageTracker
from streamseg.media.decode.output import DecoderOutput
from streamseg.media.demux.source_clock import SourceClock
from streamseg.media.trimming import TimeRange, Trimmer


class SampleBuilder:
    """Takes the outputs of one connection in display order. Positions count from `origin`."""

    def __init__(
        self, timeline: Timeline, clock: SourceClock, time_range: TimeRange, origin: FramePosition
    ) -> None:
        self._timeline, self._clock = timeline, clock
        self.trimmer, self.damage = Trimmer(time_range), DamageTracker()
        self.newest = origin
        """The position of the newest frame, also if it was trimmed."""
        self._previous_utc: float | None = None
        self._previous_timestamp: float | None = None
        self._discontinuities: deque[SourceEvent] = deque()
        timeline.set_origin(origin)
        timeline.wrap_seconds = clock.pts_format and clock.pts_format.wrap_seconds

    def create_samples(self, outputs: Iterable[DecoderOutput]) -> list[FrameSample]:
        samples = []
        for output in outputs:
            if (utc := output.utc) is not None:
                self._timeline.known_gap_seconds = max(output.lost_seconds, utc - (self._previous_utc or utc))
                self._previous_utc = utc
            # A frame that could not be decoded takes no time: the next timestamp includes its duration.
            is_timed = output.timestamp is not None and self._previous_timestamp is not None
            skipped = [
                self._assign_position(
                    self._previous_timestamp if timestamp is None and is_timed else timestamp, utc
                )
                for timestamp in output.skipped
            ]
            position = self._assign_position(output.timestamp, utc)
            untrimmed = FrameSample(
                position, output.image, skipped, output.fetch, output.source_frame, output.timestamp
            )
            for sample in self.trimmer.trim_sample(untrimmed):
                signals = self._take_signals(sample, output)
                samples.append(sample._replace(signals=tuple(signals)) if signals else sample)
            if self.trimmer.has_ended:
                break
        return samples

    def _assign_position(self, timestamp: float | None, utc: float | None) -> FramePosition:
        frame, time = self._timeline.advance(timestamp)
        pts, source_utc = self._clock.get_source_time(timestamp)
        position = FramePosition(frame, time, utc, pts, source_utc)
        if (jump := self._timeline.jump_seconds) and self._clock.pts_format:
            self._discontinuities.append(create_discontinuity(position, self.newest.pts, jump))
        self.newest, self._previous_timestamp = position, timestamp
        return position

    def _take_signals(self, sample: FrameSample, output: DecoderOutput) -> list[SourceEvent]:
        signals, position = [], sample.position
        while self._discontinuities and self._discontinuities[0].position.frame <= position.frame:
            discontinuity = self._discontinuities.popleft()
            if discontinuity.position.frame >= position.frame - len(sample.skipped):  # else it was trimmed
                signals.append(discontinuity)
        if output.lost_seconds:
            signals.append(SourceEvent(StreamLoss, position, {"duration": round(output.lost_seconds, 3)}))
        if damage := self.damage.observe_sample(sample, output.error_count):
            signals.append(damage)
        return signals
