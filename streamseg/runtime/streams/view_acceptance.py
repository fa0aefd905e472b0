"""Applies an operator's acceptance of a camera's view to a running pipeline or to the stored state."""

from streamseg.analysis.detectors.tampering_state import STATE_NAME, TamperingState
from streamseg.core.changes import DetectorState
from streamseg.core.tags import EventBatch
from streamseg.errors import UsageError
from streamseg.storage.state_store import StateStore
lazy from streamseg.analysis.pipeline import AnalysisPipeline


def create_acceptance_batch(store: StateStore, stream: str, pipeline: AnalysisPipeline | None) -> EventBatch:
    """Without a `pipeline`, the stream's next run ends the stored fault."""
    if pipeline:
        return EventBatch(stream, pipeline.accept_view(), pipeline.take_changes())
    if not (data := store.load_detector_states(stream).get(STATE_NAME)):
        raise UsageError(f"there is no live camera {stream[:80]!r} with a stored reference view")
    state = TamperingState(fault=TamperingState.decode(data).fault, is_accepted=True)
    return EventBatch(stream, [], [DetectorState(STATE_NAME, state.encode())])
