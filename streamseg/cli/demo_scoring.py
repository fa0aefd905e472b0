"""Scoring of the events and metrics of `streamseg demo` against the ground truth."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

lazy from streamseg.core.events import Event, ShotEnd, WindowSegments

MIN_SEGMENT_ACCURACY = 0.9


class Interval(NamedTuple):
    """A half-open range of frame indices, labelled with a set-up, scene, tag or segment label."""

    start: int
    end: int
    label: str | None

    @property
    def midpoint(self) -> int:
        return (self.start + self.end) // 2

    def count_overlapping_frames(self, other: Interval) -> int:
        return max(0, min(self.end, other.end) - max(self.start, other.start))

    def __str__(self) -> str:
        return f"{self.start}-{self.end} {self.label or '?'}"


class CheckResult(NamedTuple):
    passed: bool
    description: str


def collect_shots(events: Sequence[Event]) -> list[Interval]:
    return [
        Interval(event.start_frame, event.frame, event.tag) for event in events if isinstance(event, ShotEnd)
    ]


def collect_segments(events: Sequence[Event]) -> list[Interval]:
    """Return the segments of all windows, merging adjacent segments that have the same label."""
    intervals: list[Interval] = []
    windows = (event for event in events if isinstance(event, WindowSegments))
    for segment in (segment for window in windows for segment in window.segments):
        start = segment.start_frame
        if intervals and (intervals[-1].end, intervals[-1].label) == (start, segment.label):
            start = intervals.pop().start
        intervals.append(Interval(start, segment.end_frame, segment.label))
    return intervals


def score_run(
    true_shots: Sequence[Interval],
    true_scenes: Sequence[Interval],
    events: Sequence[Event],
    metrics: dict[str, float],
) -> list[CheckResult]:
    """Compare shots and tags with `true_shots`, segments with `true_scenes`, and `metrics` with counts."""
    shots = collect_shots(events)
    accuracy = _compute_accuracy(true_scenes, collect_segments(events))
    return [
        CheckResult(
            [shot[:2] for shot in shots] == [shot[:2] for shot in true_shots], "every cut is frame-accurate"
        ),
        CheckResult(_compute_accuracy(true_shots, shots) == 1, "each set-up has exactly one, unique tag"),
        CheckResult(
            accuracy >= MIN_SEGMENT_ACCURACY,
            f"segments match the scenes on {accuracy:.0%} of frames (minimum {MIN_SEGMENT_ACCURACY:.0%})",
        ),
        CheckResult(metrics["streamseg_frames_read_total"] == true_shots[-1].end, "every frame was read"),
        CheckResult(metrics["streamseg_events_total"] == len(events), "every published event was received"),
    ]


def _compute_accuracy(expected: Sequence[Interval], actual: Sequence[Interval]) -> float:
    """Return the fraction of correct frames under a greedy one-to-one label matching by overlap."""
    overlaps: Counter[tuple[str | None, str]] = Counter()
    for reference in expected:
        for interval in actual:
            if interval.label is not None:
                overlaps[reference.label, interval.label] += reference.count_overlapping_frames(interval)
    matching: dict[str | None, str] = {}
    for (expected_label, actual_label), _ in overlaps.most_common():
        if actual_label not in matching.values():
            matching.setdefault(expected_label, actual_label)
    return sum(overlaps[pair] for pair in matching.items()) / expected[-1].end
