"""Reports colour bars, from their first frame to one past their last."""

from streamseg.analysis.detectors.debounce import Debouncer
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.stage import BarsState, FrameResults, FrameStage, Results
from streamseg.core.events import FramePosition
from streamseg.imaging.color_bars import has_color_bars
from streamseg.imaging.downscaling import Corruption, FrameSample

_ONSET_SECONDS = 2.0
_RELEASE_SECONDS = 1.0


class BarsStage(FrameStage):
    name = "conditions"

    def __init__(self, emitter: EventEmitter) -> None:
        super().__init__(emitter)
        self._debouncer = Debouncer("bars", _ONSET_SECONDS, _RELEASE_SECONDS)
        self._state = BarsState()

    @property
    def max_latency(self) -> float:
        return _ONSET_SECONDS + 0.5  # the frame that confirms them may follow skipped ones

    def process_frame(self, results: FrameResults) -> None:
        image, state = results.sample.image, self._state
        if image.corruption is not Corruption.BROKEN:
            is_visible = has_color_bars(image.luma, image.chroma)
            if is_visible != state.is_visible:
                state = BarsState(is_visible, _find_transition(results.sample, is_visible), state.is_open)
            if changes := self._debouncer.update(is_visible, results.position, state.transition):
                results.conditions += tuple(changes)
                state = state._replace(is_open=self._debouncer.start is not None)
        results.bars = self._state = state

    def interrupt(self, end: Results) -> None:
        is_open = self._debouncer.start is not None
        self._state = BarsState(is_open, None, is_open)
        self._debouncer.interrupt()

    def flush(self, end: Results) -> None:
        if transition := not self._state.is_visible and self._state.transition:
            end.conditions += tuple(self._debouncer.close(transition))
        self._debouncer.close(end.position)  # the condition stage ends what is still open
        self.interrupt(end)


def _find_transition(sample: FrameSample, is_visible: bool) -> FramePosition:
    """Return the first frame, of `sample` and those skipped before it, that has the state `is_visible`."""
    transition = sample.position
    images = sample.fetch() if sample.skipped and sample.fetch else ()
    for position, image in zip(reversed(sample.skipped), reversed(images), strict=False):
        if has_color_bars(image.luma, image.chroma) != is_visible:
            break
        transition = position
    return transition
