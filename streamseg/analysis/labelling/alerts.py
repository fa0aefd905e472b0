"""Emits the `condition.label` events of each `activity`, and records its embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from streamseg.analysis.detectors.activity.detector import MovingObject
from streamseg.analysis.emitter import EventEmitter
from streamseg.analysis.labelling.attempts import AttemptScheduler
from streamseg.analysis.labelling.crop import crop_object
from streamseg.analysis.labelling.inference_queue import Priority
from streamseg.analysis.labelling.requests import (
    Classifier,
    Inference,
    InferenceRequests,
    format_label_fields,
)
from streamseg.core.changes import Embedding, IncidentKey
from streamseg.core.detector import ConditionChange
from streamseg.core.events import ConditionLabel, Region
from streamseg.imaging.downscaling import Float32Array
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.source_frame import SourceFrame

_CONDITION = "activity"


@dataclass(slots=True)
class _Incident:
    start: ConditionChange
    scheduler: AttemptScheduler
    postponed_attempt: tuple[SourceFrame, MovingObject] | None
    """The newest view of the object, until the first attempt."""
    labels: set[str | None] = field(default_factory=set)
    """Those of its verified results."""
    has_unverified_result: bool = False


class AlertLabeller:
    """Without a `classifier`, incidents are only embedded."""

    def __init__(
        self,
        emitter: EventEmitter,
        requests: InferenceRequests,
        classifier: Classifier | None,
    ) -> None:
        self._emitter, self._requests, self._classifier = emitter, requests, classifier
        self._incidents: dict[str | None, _Incident] = {}
        self._source: SourceFrame | None = None
        self._time = 0.0
        self._inferences: dict[Region, Inference] = {}  # of `_source`: zones and the whole view share them

    def observe_frame(self, frame: AnalysisFrame, source: SourceFrame | None) -> None:
        self._time = frame.position.time
        self._requests.apply_ready(self._time)
        if source:
            self._source, self._inferences = source, {}

    def start_incident(self, start: ConditionChange) -> bool:
        """Return whether a `condition.label` follows."""
        if start.condition != _CONDITION or not self._source:
            return False
        attempt = self._source, MovingObject(-1, start.region or (0, 0, 1, 1))
        self._incidents[start.zone] = _Incident(start, AttemptScheduler(self._time), attempt)
        return self._classifier is not None

    def update_incidents(self, objects_by_zone: Mapping[str | None, Sequence[MovingObject]]) -> None:
        """Call it after the conditions of the newest frame."""
        if not self._source:
            return
        for zone, incident in self._incidents.items():
            if incident.labels and not self._classifier:
                continue
            objects = objects_by_zone.get(zone, ())
            if incident.postponed_attempt and objects:
                incident.postponed_attempt = self._source, objects[0]
            if selected := incident.scheduler.select_object(objects, self._time):
                self._start_attempt(incident, self._source, selected)
            elif incident.postponed_attempt and incident.scheduler.is_overdue(self._time):
                self._start_attempt(incident, *incident.postponed_attempt)

    def end_incident(self, end: ConditionChange) -> None:
        """Call it before the end is emitted."""
        if end.condition == _CONDITION and (incident := self._incidents.pop(end.zone, None)):
            self._complete_incident(incident)

    def flush(self) -> None:
        for incident in self._incidents.values():
            self._complete_incident(incident)

    def _complete_incident(self, incident: _Incident) -> None:
        if incident.postponed_attempt:
            self._start_attempt(incident, *incident.postponed_attempt)
        self._requests.apply_pending(incident)

    def _start_attempt(self, incident: _Incident, source: SourceFrame, moving_object: MovingObject) -> None:
        incident.postponed_attempt, region = None, moving_object.region
        incident.scheduler.record_attempt(moving_object, self._time)
        inferences = self._inferences if source is self._source else {}
        if region not in inferences or inferences[region].future.cancelled():
            create_image = partial(crop_object, source, region)
            inferences[region] = self._requests.start_inference(create_image, Priority.ALERT)
        apply_result = partial(self._apply_vector, incident, moving_object.id)
        self._requests.add_callback(inferences[region], incident, apply_result)

    def _apply_vector(self, incident: _Incident, object_id: int, vector: Float32Array | None) -> None:
        classification = None
        if vector is None:
            # Also after a verified result, because this object may be the one that a sink's rule requires.
            is_new = not (incident.has_unverified_result or incident.scheduler.is_labelled(object_id))
            incident.has_unverified_result |= is_new
        else:
            classification = self._classifier(vector) if self._classifier else None
            if label := classification and classification.label:
                incident.scheduler.mark_labelled(object_id)
            is_new = not incident.labels or (label is not None and label not in incident.labels)
            if is_new and not any(incident.labels):  # the first labelled crop replaces an unlabelled one
                self._record_embedding(incident.start, vector)
            incident.labels.add(label)
        if is_new and self._classifier:
            # `StreamState.append_event` fills in `incident`, which contains the start's `seq`.
            fields = {"zone": incident.start.zone, "incident": "", **format_label_fields(classification)}
            self._emitter.emit(ConditionLabel, incident.start.position, condition=_CONDITION, **fields)

    def _record_embedding(self, start: ConditionChange, vector: Float32Array) -> None:
        key = IncidentKey(start.condition, start.zone, start.position.frame)
        self._emitter.record_change(Embedding(self._requests.model.name, vector, incident=key))
