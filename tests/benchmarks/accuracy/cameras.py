"""Scores on fixed cameras, whose recordings are looped. Each is a (numerator, denominator) pair."""

from itertools import islice

import av
import numpy as np

import streamseg
from tests.benchmarks.accuracy.truth import read_truth
from tests.support.video import write_video

MAX_WIDTH = 640
LEAD_SECONDS = 20  # of the normal view, before the recording
HOLD_SECONDS = 75
MIN_GAP_SECONDS = 4  # of empty view before an entry
MARGIN_SECONDS = 2  # around a visit, which is not scored as empty
MAX_ALERT_DELAY_SECONDS = 3
MAX_FAULT_DELAY_SECONDS = 10
TAMPERING_CONDITIONS = {"covered", "defocused", "moved", "blinded"}


def read_frames(video, frame_count=None):
    """Return the RGB frames, at most MAX_WIDTH wide, and the frame rate."""
    with av.open(video) as container:
        stream = container.streams.video[0]
        width = min(stream.width, MAX_WIDTH) // 2 * 2
        height = stream.height * width // stream.width // 2 * 2
        frames = islice(container.decode(stream), frame_count)
        images = [frame.to_ndarray(width=width, height=height, format="rgb24") for frame in frames]
        return images, round(float(stream.average_rate))


def create_looped_indices(start, end, length):
    """Return `length` indices that run forwards and backwards over range(start, end)."""
    return np.pad(np.arange(start, end), (0, length), mode="reflect")[:length]


def analyze_case(case_path, frames, indices, fps):
    """Encode `frames` in the order of `indices`, and return the (start, end) events of each condition."""
    write_video(case_path, (frames[index] for index in indices), fps)
    open_starts, incidents = {}, []
    for event in streamseg.analyze(case_path, profile="camera"):
        if event.type == "condition.start":
            open_starts[event.condition] = event
        elif event.type == "condition.end":
            incidents.append((open_starts.pop(event.condition), event))
    return incidents


def create_mask(ranges, length):
    mask = np.zeros(length, bool)
    for first, last in ranges:
        mask[max(first, 0) : last + 1] = True
    return mask


def count_alerts(video, case_path):
    truth = read_truth(video)
    frames, fps = read_frames(video, truth.get("frame_count"))
    occupied = create_mask(truth["occupied"], len(frames))
    present = occupied | create_mask(truth.get("unknown", []), len(frames))
    empty_count = present.argmax() * 3 // 4 if present.any() else len(frames)
    lead, pause = (create_looped_indices(0, empty_count, seconds * fps) for seconds in (LEAD_SECONDS, 3))
    forwards = np.arange(len(frames))
    indices = np.concatenate([lead[::-1], forwards, forwards[::-1], pause, pause[::-1], forwards])
    incidents = analyze_case(case_path, frames, indices, fps)

    occupied, present_frames = occupied[indices], np.flatnonzero(present[indices])
    entries = present_frames[np.diff(present_frames, prepend=0) > MIN_GAP_SECONDS * fps]
    margin = MARGIN_SECONDS * fps
    empty = ~create_mask([(0, len(lead)), *((f - margin, f + margin) for f in present_frames)], len(indices))
    alerts = [(start, end) for start, end in incidents if start.condition == "activity"]
    active = create_mask([(start.frame, end.frame - 1) for start, end in alerts], len(indices))
    max_delay = MAX_ALERT_DELAY_SECONDS * fps
    alerted_count = sum(
        any(start.frame >= entry - fps and start.seen_frame <= entry + max_delay for start, _ in alerts)
        for entry in entries
    )
    fault_count = sum(start.condition not in {"activity", "lighting"} for start, _ in incidents)
    return {
        "Entries alerted": (alerted_count, len(entries)),
        "False alerts per video": (fault_count + sum(empty[start.frame] for start, _ in alerts), 1),
        "Active while empty, in seconds": (active[empty].sum() / fps, empty.sum() / fps),
        "Active while occupied, in seconds": (active[occupied].sum() / fps, occupied.sum() / fps),
    }


def score_alerts(videos, case_path):
    counts = [count_alerts(video, case_path) for video in videos]
    return {name: np.sum([count[name] for count in counts], axis=0) for name in counts[0]}


def score_tampering(videos, case_path):
    reported_count = held_count = 0
    for video in videos:
        truth, (frames, fps) = read_truth(video), read_frames(video)
        first, complete = truth["tamper_start"], truth["tamper_complete"]
        lead = first - 1 - create_looped_indices(0, first, LEAD_SECONDS * fps)[::-1]
        hold = create_looped_indices(complete, len(frames), HOLD_SECONDS * fps)
        indices = np.concatenate([lead, np.arange(first, complete), hold])
        incidents = analyze_case(case_path, frames, indices, fps)
        faults = [(start, end) for start, end in incidents if start.condition in TAMPERING_CONDITIONS]
        deadline = len(indices) - len(hold) + MAX_FAULT_DELAY_SECONDS * fps
        if faults and len(lead) <= faults[0][0].seen_frame <= deadline:
            reported_count += 1
            held_count += faults[-1][1].reason == "stream_end"
    return {
        "Reported in time": (reported_count, len(videos)),
        "Reported, and open at the end": (held_count, len(videos)),
    }
