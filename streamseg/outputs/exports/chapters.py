"""WebVTT and FFmpeg's metadata: one cue or chapter per shot, or per condition.

`offset_seconds` is the time of the first frame in a player; event times count from that frame.
"""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from streamseg.core.timecode import format_clock_time
from streamseg.outputs.exports.shots import ShotList, get_condition_label


class Chapter(NamedTuple):
    title: str
    start: float
    end: float


def iter_shot_chapters(shots: ShotList) -> Iterator[Chapter]:
    """An outage extends the preceding shot."""
    for shot, next_shot in pairwise(chain(shots, [None])):
        assert shot
        yield Chapter(shot.title, shot.start.time, next_shot.start.time if next_shot else shot.end.time)


def iter_condition_chapters(shots: ShotList) -> Iterator[Chapter]:
    for condition in shots.conditions:
        if condition.start.time < condition.end.time:
            yield Chapter(get_condition_label(condition), condition.start.time, condition.end.time)


def render_webvtt(chapters: Iterable[Chapter], offset_seconds: float) -> Iterator[str]:
    yield "WEBVTT\n"
    for number, chapter in enumerate(chapters, 1):
        # Rounded up, so that seeking to a cue's start shows a frame of that shot.
        start, end = (
            format_clock_time(-(-microseconds // 1000) / 1000)
            for microseconds in _convert_to_microseconds(chapter, offset_seconds)
        )
        yield f"\n{number}\n{start} --> {end}\n{html.escape(chapter.title, quote=False)}\n"


def render_ffmetadata(chapters: Iterable[Chapter], offset_seconds: float) -> Iterator[str]:
    yield ";FFMETADATA1\n"
    for chapter in chapters:
        start, end = _convert_to_microseconds(chapter, offset_seconds)
        title = re.sub(r"[=;#\\]", r"\\\g<0>", chapter.title)
        # FFmpeg joins the next line to one that ends in a backslash, even an escaped one.
        title += " " if title.endswith("\\") else ""
        yield f"\n[CHAPTER]\nTIMEBASE=1/1000000\nSTART={start}\nEND={end}\ntitle={title}\n"


def _convert_to_microseconds(chapter: Chapter, offset_seconds: float) -> tuple[int, int]:
    return round((chapter.start + offset_seconds) * 1e6), round((chapter.end + offset_seconds) * 1e6)
