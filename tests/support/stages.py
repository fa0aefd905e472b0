"""The inputs of a single stage."""

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.stage import FrameResults
from streamseg.core.state import StreamState
from streamseg.imaging.black import is_black
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import Letterbox


def create_emitter():
    return EventEmitter("stream", "stream", StreamState(), records_changes=False)


def create_results(sample):
    frame = AnalysisFrame(sample.position, sample.image, Letterbox())
    return FrameResults(sample.position, frame=frame, sample=sample, is_black=is_black(sample.image))
