"""The id and the HTTP path of an incident: one condition from its start to its end."""

from urllib.parse import quote

from streamseg.core.events import ConditionStart


def format_incident_id(start: ConditionStart) -> str:
    """The id is unique within the stream."""
    return f"{start.epoch}-{start.seq}"


def format_incident_path(stream: str, incident_id: str) -> str:
    return f"/api/streams/{quote(stream, safe='')}/incidents/{incident_id}"


def format_snapshot_path(stream: str, incident_id: str, kind: str = "start") -> str:
    return f"{format_incident_path(stream, incident_id)}/{kind}.jpg"
