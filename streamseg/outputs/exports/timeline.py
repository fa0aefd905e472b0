"""What EDL and OTIO files describe: clips of one or more sources, joined by cuts."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from unicodedata import normalize
from urllib.parse import quote

from streamseg.core.timecode import TimecodeFormat
from streamseg.outputs.exports.conditions import Condition
from streamseg.outputs.exports.shots import Shot, ShotList

_MAX_REEL_LENGTH = 8
_RESERVED_REELS = ("AX", "AUX", "BL", "BLK", "BLACK", "BARS")  # readers replace these by generated media


class Media(NamedTuple):
    """A clip's source. `duration` is in seconds, or None if it is unknown."""

    name: str
    url: str
    reel: str
    timecodes: TimecodeFormat
    audio_channels: int
    duration: float | None = None


class Clip(NamedTuple):
    """`start_time` and `end_time` are seconds in `media`. `conditions` are those that start in the clip."""

    media: Media
    start_time: float
    end_time: float
    label: str
    metadata: dict[str, Any]
    conditions: Sequence[Condition] = ()


class Timeline(NamedTuple):
    """`iter_clips` is called once for each pass, so that a long run's clips need not fit in memory."""

    title: str
    iter_clips: Callable[[], Iterable[Clip]]


def build_shot_timeline(shots: ShotList) -> Timeline:
    media = Media(
        name=shots.source_name,
        url=get_media_url(shots.up.source if shots.up else "", shots.video),
        reel=allocate_reel(shots.source_name, set()),
        timecodes=shots.timecodes,
        audio_channels=shots.up.audio_channels if shots.up else 0,
        duration=shots.end_time,
    )

    def iter_clips() -> Iterator[Clip]:
        for shot, _, started in shots.iter_with_conditions():
            yield Clip(media, shot.start.time, shot.end.time, shot.title, _build_metadata(shot), started)

    return Timeline(shots.stream, iter_clips)


def get_media_url(source: str, video: Path | None) -> str:
    return video.resolve().as_uri() if video else quote(source, safe="/:[]")


def allocate_reel(file_name: str, used_reels: set[str]) -> str:
    """Return a CMX 3600 reel name for `file_name` that is not in `used_reels`, and add it there."""
    stem = re.sub(r"[^A-Z0-9_]", "", normalize("NFKD", PurePath(file_name).stem).upper()) or "REEL"
    suffixes = chain([""], (f"_{number}" for number in count(2)))
    reels = (stem[: _MAX_REEL_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    reel = next(reel for reel in reels if reel not in used_reels and reel not in _RESERVED_REELS)
    used_reels.add(reel)
    return reel


def _build_metadata(shot: Shot) -> dict[str, Any]:
    return {
        "shot": shot.id,
        "start_frame": shot.start.frame,
        "end_frame": shot.end.frame,
        "tag": shot.tag,
        "name": shot.name,
        "transition": shot.start_event and shot.start_event.transition,
        **({"label": shot.label, "label_score": shot.label_score} if shot.label else {}),
    }
