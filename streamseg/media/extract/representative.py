"""Selecting a representative frame for each shot."""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

import numpy as np

from streamseg.core.sources import Source
from streamseg.imaging.jpeg import convert_to_display_rgb
from streamseg.media.extract.frame_index import FrameIndexEntry, build_frame_index, decode_entries
from streamseg.media.extract.frames import TIME_TOLERANCE_SECONDS, DisplayFrame, iter_frames

_CANDIDATE_FRACTIONS = (0.3, 0.4, 0.5, 0.6, 0.7)  # the candidates' positions, as fractions of the shot
_MARGIN_FRACTION = 0.2
_MAX_MARGIN_SECONDS = 1.0
# The cost, in decoded packets, that is added for a frame near the shot's start or end.
_MARGIN_PENALTY_AFTER_CUT = 1
_MARGIN_PENALTY = 12


class ShotInterval(NamedTuple):
    """The start and end of a shot in seconds, excluding the transition at its end."""

    start: float
    end: float
    after_cut: bool


def select_representative_frames(
    source: Source, intervals: Sequence[ShotInterval], thread_count: int, *, quick: bool
) -> Generator[tuple[int, DisplayFrame]]:
    """Yield each interval's index and its most typical frame.

    With `quick`, the frame is the one that needs the fewest packets, and is decoded approximately.
    """
    missing = dict(enumerate(intervals))
    if entries := build_frame_index(source):
        times, selected = [entry.time for entry in entries], list[FrameIndexEntry]()
        for interval in intervals:
            first, end = (
                bisect_left(times, time - TIME_TOLERANCE_SECONDS) for time in (interval.start, interval.end)
            )
            if shot_entries := entries[first:end]:
                samples = {
                    shot_entries[int(fraction * len(shot_entries))] for fraction in _CANDIDATE_FRACTIONS
                }
                selected += [_select_cheapest_entry(shot_entries, interval)] if quick else samples
        for index, current in _select_per_interval(
            decode_entries(source, selected, thread_count, is_approximate=quick), intervals
        ):
            missing.pop(index, None)
            yield index, current
    if missing:
        with closing(iter_frames(source, thread_count, is_approximate=quick)) as frames:
            candidates = _sample_frames(
                frames, list(missing.values()), (0.5,) if quick else _CANDIDATE_FRACTIONS
            )
            yield from _select_per_interval(candidates, intervals)


def _select_per_interval(
    frames: Iterator[DisplayFrame], intervals: Sequence[ShotInterval]
) -> Iterator[tuple[int, DisplayFrame]]:
    starts = [interval.start - TIME_TOLERANCE_SECONDS for interval in intervals]
    for index, candidates in groupby(frames, lambda current: bisect_right(starts, current.time) - 1):
        yield index, _select_nearest_to_median(list(candidates))


def _select_cheapest_entry(entries: Sequence[FrameIndexEntry], interval: ShotInterval) -> FrameIndexEntry:
    margin = min(_MARGIN_FRACTION * (interval.end - interval.start), _MAX_MARGIN_SECONDS)
    penalty = _MARGIN_PENALTY_AFTER_CUT if interval.after_cut else _MARGIN_PENALTY
    middle = (interval.start + interval.end) / 2

    def compute_cost(entry: FrameIndexEntry) -> tuple[int, float]:
        is_in_margin = not interval.start + margin <= entry.time < interval.end - margin
        return entry.last_packet - entry.first_packet + penalty * is_in_margin, abs(entry.time - middle)

    return min(entries, key=compute_cost)


def _sample_frames(
    frames: Iterator[DisplayFrame], intervals: Sequence[ShotInterval], fractions: Sequence[float]
) -> Generator[DisplayFrame]:
    """Yield the frames that are displayed at these `fractions` of each interval."""
    current, following = next(frames, None), next(frames, None)
    for start, end, _ in intervals:
        for fraction in fractions:
            while following and following.time <= start + fraction * (end - start) + TIME_TOLERANCE_SECONDS:
                current, following = following, next(frames, None)
            if current and current.time >= start - TIME_TOLERANCE_SECONDS:
                yield current


def _select_nearest_to_median(candidates: list[DisplayFrame]) -> DisplayFrame:
    """The candidate nearest to the per-pixel median, which excludes flashes and brief occlusions."""
    if len(candidates) < 3:
        return candidates[0]
    images = [convert_to_display_rgb(current.frame.reformat(32, 32), 0, 1) for current in candidates]
    return candidates[int(np.abs(images - np.median(images, axis=0)).sum(axis=(1, 2, 3)).argmin())]
