"""OpenTimelineIO's JSON: a video track, and an audio track if a source has audio."""

import json
from collections.abc import Iterator
from typing import Any

from streamseg.outputs.exports.conditions import Condition
from streamseg.outputs.exports.shots import get_condition_label
from streamseg.outputs.exports.timeline import Clip, Media, Timeline

_TIMESTAMP_TOLERANCE_SECONDS = 0.0011  # Matroska rounds timestamps to milliseconds


def render_otio(timeline: Timeline) -> Iterator[str]:
    """Each clip is at its own source's frame rate."""
    is_aligned: dict[Media, bool] = {}
    for clip in timeline.iter_clips():
        is_aligned[clip.media] = is_aligned.get(clip.media, True) and _is_frame_aligned(clip)
    track_names = {"Video": "Shots"}
    if any(media.audio_channels for media in is_aligned):
        track_names["Audio"] = "Audio"
    tracks = [
        _build_object("Track.1", name=name, kind=kind, children=[]) for kind, name in track_names.items()
    ]
    rate = float(next(iter(is_aligned)).timecodes.rate)
    document = _build_object(
        "Timeline.1",
        name=timeline.title,
        global_start_time=_build_object("RationalTime.1", rate=rate, value=0.0),
        tracks=_build_object("Stack.1", name="tracks", children=tracks),
    )
    # The tracks' children are the document's last arrays, and are serialized one at a time.
    head, *tails = json.dumps(document, ensure_ascii=False).rsplit("[]", len(tracks))
    yield head
    for kind, tail in zip(track_names, tails, strict=True):
        yield "["
        for index, clip in enumerate(timeline.iter_clips()):
            item = _build_item(clip, kind, is_aligned[clip.media])
            yield (", " if index else "") + json.dumps(item, ensure_ascii=False)
        yield f"]{tail}"
    yield "\n"


def _is_frame_aligned(clip: Clip) -> bool:
    rate = float(clip.media.timecodes.rate)
    return all(
        abs(time - round(time * rate) / rate) < _TIMESTAMP_TOLERANCE_SECONDS
        for time in (clip.start_time, clip.end_time)
    )


def _build_item(clip: Clip, track_kind: str, is_frame_aligned: bool) -> dict[str, Any]:
    media = clip.media
    rate, origin = float(media.timecodes.rate), media.timecodes.origin

    def build_time_range(start: float, end: float) -> dict[str, Any]:
        # Fractional frame values preserve the timestamps of variable-frame-rate video.
        first, last = (round(time * rate, 0 if is_frame_aligned else 6) for time in (start, end))
        return _build_object(
            "TimeRange.1",
            start_time=_build_object("RationalTime.1", rate=rate, value=origin + first),
            duration=_build_object("RationalTime.1", rate=rate, value=round(last - first, 6)),
        )

    def build_marker(condition: Condition) -> dict[str, Any]:
        fields = {"condition": condition.name, "zone": condition.zone, "reason": condition.reason}
        return _build_object(
            "Marker.2",
            name=get_condition_label(condition),
            color="RED",
            marked_range=build_time_range(condition.start.time, condition.end.time),
            metadata={"streamseg": fields},
        )

    source_range = build_time_range(clip.start_time, clip.end_time)
    if track_kind == "Audio" and not media.audio_channels:
        return _build_object("Gap.1", name="", source_range=source_range)
    reference = _build_object(
        "ExternalReference.1",
        name=media.name,
        target_url=media.url,
        available_range=None if media.duration is None else build_time_range(0.0, media.duration),
    )
    return _build_object(
        "Clip.2",
        name=clip.label,
        source_range=source_range,
        media_references={"DEFAULT_MEDIA": reference},
        active_media_reference_key="DEFAULT_MEDIA",
        metadata={"streamseg": clip.metadata, "cmx_3600": {"reel": media.reel}},
        markers=[build_marker(condition) for condition in clip.conditions if track_kind == "Video"],
    )


def _build_object(schema: str, **fields: Any) -> dict[str, Any]:
    return {"OTIO_SCHEMA": schema, **fields}
