"""Helpers that produce, filter and check lists of events."""

import msgspec

from streamseg import Segmenter, SourceError, analyze


def filter_events(events, event_type):
    return [event for event in events if event.type == event_type]


def get_boundary_frames(events):
    return [event.frame for event in filter_events(events, "shot.start")[1:]]


def strip_epoch(events):
    return [msgspec.structs.replace(event, epoch="") for event in events]


def run_segmenter(frames, fps=25, **settings):
    segmenter = Segmenter(**settings)
    events = [event for index, frame in enumerate(frames) for event in segmenter.push(frame, index / fps)]
    return events + segmenter.flush()


def analyze_until_failure(source, **settings):
    """The events of a source that must fail, and the error's message."""
    events = []
    try:
        events.extend(analyze(source, **settings))
    except SourceError as error:
        return events, str(error)
    raise AssertionError(f"{source} was read without an error")


def assert_coherent(events):
    """The invariants of any stream: one sequence, and shots and segments that tile it."""
    assert [event.seq for event in events] == list(range(events[0].seq, events[0].seq + len(events)))
    starts, ends = filter_events(events, "shot.start"), filter_events(events, "shot.end")
    assert [(e.shot, e.frame, e.time) for e in starts] == [
        (e.shot, e.start_frame, e.start_time) for e in ends
    ]
    assert [e.frame for e in ends[:-1]] == [e.frame for e in starts[1:]]
    assert all(e.start_frame < e.frame and e.start_time < e.time for e in ends)
    assert [e.shot for e in filter_events(events, "shot.tag") if e.final] == [e.shot for e in ends]
    segments = [segment for event in filter_events(events, "window.segments") for segment in event.segments]
    assert [s.start_frame for s in segments] + [ends[-1].frame] == [starts[0].frame] + [
        s.end_frame for s in segments
    ]
    assert all(s.start_frame < s.end_frame and s.start_time < s.end_time for s in segments)


def get_frame_labels(events):
    """Each frame's segment label, from the window.segments events."""
    segments = [segment for event in filter_events(events, "window.segments") for segment in event.segments]
    return [segment.label for segment in segments for _ in range(segment.start_frame, segment.end_frame)]
