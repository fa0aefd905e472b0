"""Reports colour bars, from their first frame to one past their last."""

from streamseg.analysis.detectors.debounce import Debouncer
from streamseg.core.detector import ConditionChange, DetectorFrame
from streamseg.core.events import FramePosition
from streamseg.imaging.colour_bars import has_colour_bars
from streamseg.imaging.downscaling import HEIGHT, WIDTH, FrameSample

_ONSET_SECONDS, _RELEASE_SECONDS = 2.0, 1.0


class BarsDetector:
    """Reports `bars`. `observe_sample` classifies every frame; `process_frame` only debounces the result."""

    interval = 0.18
    size = (WIDTH, HEIGHT)
    max_latency = _ONSET_SECONDS + 2 * interval

    def __init__(self) -> None:
        self._debouncer = Debouncer("bars", _ONSET_SECONDS, _RELEASE_SECONDS)
        self.is_visible = False
        self.transition: FramePosition | None = None
        """The frame at which `is_visible` last changed, unless an outage has followed."""

    @property
    def is_open(self) -> bool:
        return self._debouncer.start is not None

    def observe_sample(self, sample: FrameSample) -> None:
        is_visible = has_colour_bars(sample.thumbnail.luma, sample.thumbnail.chroma)
        if is_visible == self.is_visible:
            return
        self.is_visible, self.transition = is_visible, sample.position
        thumbnails = sample.fetch() if sample.skipped and sample.fetch else ()
        for position, thumbnail in zip(reversed(sample.skipped), reversed(thumbnails), strict=False):
            if has_colour_bars(thumbnail.luma, thumbnail.chroma) != is_visible:
                break
            self.transition = position

    def process_frame(self, frame: DetectorFrame) -> list[ConditionChange]:
        return self._debouncer.update(self.is_visible, frame.position, self.transition)

    def interrupt(self) -> None:
        self.is_visible, self.transition = self.is_open, None
        self._debouncer.interrupt()

    def flush(self, end: FramePosition) -> list[ConditionChange]:
        return self._debouncer.close(end if self.is_visible else self.transition or end)
