"""A search result, as the command, the exports and the HTTP API present it."""

from typing import Any, NamedTuple

from streamseg.core.tags import ShotRecord, SourceFormat


class IncidentReference(NamedTuple):
    id: str
    condition: str
    zone: str | None


class SearchResult(NamedTuple):
    """`name` is that of the shot's tag. `clip_time` is the start of the query's shot that matched.

    With an `incident`, `shot` has only the source and the interval of that incident.
    """

    rank: int
    distance: float
    shot: ShotRecord
    name: str | None
    source_format: SourceFormat
    clip_time: float | None
    label: str | None = None
    incident: IncidentReference | None = None

    def to_dict(self) -> dict[str, Any]:
        shot, timecodes = self.shot, self.source_format.timecodes
        incident, condition, zone = self.incident or (None, None, None)
        return {
            "rank": self.rank,
            "distance": round(self.distance, 4),
            "source": shot.source,
            "stream": shot.stream,
            "start_time": shot.start_time,
            "end_time": shot.end_time,
            "start_frame": shot.start_frame,
            "end_frame": shot.end_frame,
            "start_timecode": timecodes.format(shot.start_time),
            "end_timecode": timecodes.format(shot.end_time),
            "frame_rate": f"{timecodes.rate.numerator}/{timecodes.rate.denominator}",
            "pts": shot.pts,
            "utc": shot.utc,
            "tag": shot.tag,
            "name": self.name,
            "clip_time": self.clip_time,
            "label": self.label,
            "shot": None if incident else shot.shot,
            "incident": incident,
            "condition": condition,
            "zone": zone,
        }
