"""The stage that recognises known clips."""

from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.references.library import ReferenceLibrary
from streamseg.analysis.references.matcher import ReferenceMatcher
from streamseg.analysis.stage import FrameResults, FrameStage, Results


class ReferenceStage(FrameStage):
    name = "tagging"

    def __init__(self, emitter: EventEmitter, library: ReferenceLibrary) -> None:
        super().__init__(emitter)
        self._matcher = ReferenceMatcher(library, emitter)

    def process_frame(self, results: FrameResults) -> None:
        self._matcher.process_frame(results.frame, results.sample.skipped)
        results.airing_edges = self._matcher.take_edges()

    def interrupt(self, end: Results) -> None:
        self._matcher.flush(end.position)
        end.airing_edges = self._matcher.take_edges()
