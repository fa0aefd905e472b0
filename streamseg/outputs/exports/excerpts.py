"""The parts of a video that `split` and `stills` write: one excerpt per shot, activity or label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamseg.outputs.exports.shots import Shot, ShotList

type Interval = tuple[float, float]

_MAX_LABEL_LENGTH = 40


class Excerpt(NamedTuple):
    """One output file. A clip has all `intervals`, in seconds; a still is taken from `still_interval`."""

    name: str
    intervals: list[Interval]
    still_interval: Interval


def list_shot_excerpts(shot_list: ShotList, padding: float = 0.0) -> list[Excerpt]:
    shots = list(shot_list)
    return [
        Excerpt(
            f"{shot.number:04}",
            join_intervals([(shot.start.time, shot.end.time)], padding),
            _trim_transition(shot, next_shot),
        )
        for shot, next_shot in zip(shots, [*shots[1:], None], strict=True)
    ]


def list_activity_excerpts(shot_list: ShotList, padding: float, max_gap: float) -> list[Excerpt]:
    """Activity in any zone counts, and simultaneous activity gives one excerpt."""
    intervals = [
        (condition.start.time, condition.end.time)
        for condition in shot_list.conditions
        if condition.name == "activity" and condition.start.time < condition.end.time
    ]
    return [
        Excerpt(f"{number:04}-activity", join_intervals(group, padding, max_gap), _find_longest(group))
        for number, group in enumerate(_group_intervals(intervals, 2 * padding + max_gap), 1)
    ]


def list_label_excerpts(shot_list: ShotList, padding: float, max_gap: float) -> list[Excerpt]:
    """Labels are numbered by their first appearance. Those with the same name give one excerpt."""
    intervals_by_label = defaultdict[str, list[Interval]](list)
    for segment in shot_list.iter_segments():
        if label := segment.name or segment.label:
            intervals_by_label[label].append((segment.start_time, segment.end_time))
    return [
        Excerpt(
            f"{number:04}-{re.sub(r'[^\w-]+', '_', label)[:_MAX_LABEL_LENGTH]}",
            join_intervals(intervals, padding, max_gap),
            _find_longest(join_intervals(intervals)),
        )
        for number, (label, intervals) in enumerate(intervals_by_label.items(), 1)
    ]


def concatenate_excerpts(excerpts: Sequence[Excerpt], name: str) -> Excerpt:
    intervals = join_intervals(interval for excerpt in excerpts for interval in excerpt.intervals)
    return Excerpt(name, intervals, excerpts[0].still_interval)


def join_intervals(
    intervals: Iterable[Interval], padding: float = 0.0, max_gap: float = 0.0
) -> list[Interval]:
    """Extend each interval by `padding` on both sides, and merge those at most `max_gap` apart."""
    return [
        (max(0.0, group[0][0] - padding), max(end for _, end in group) + padding)
        for group in _group_intervals(intervals, 2 * padding + max_gap)
    ]


def _group_intervals(intervals: Iterable[Interval], max_gap: float) -> list[list[Interval]]:
    groups: list[list[Interval]] = []
    group_end = 0.0
    for start, end in sorted(intervals):
        if not groups or start > group_end + max_gap:
            groups.append([])
        groups[-1].append((start, end))
        group_end = max(group_end, end)
    return groups


def _find_longest(intervals: Iterable[Interval]) -> Interval:
    return max(intervals, key=lambda interval: interval[1] - interval[0])


def _trim_transition(shot: Shot, next_shot: Shot | None) -> Interval:
    """The interval of `shot` without the transition into `next_shot`, which occupies its last frames."""
    transition_frame_count = (
        next_shot.start_event.transition_frames if next_shot and next_shot.start_event else 0
    )
    frame_count = shot.end.frame - shot.start.frame
    seconds = (shot.end.time - shot.start.time) * max(1, frame_count - transition_frame_count) / frame_count
    return shot.start.time, shot.start.time + seconds
