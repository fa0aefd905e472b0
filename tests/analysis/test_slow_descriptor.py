import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamseg import Segmenter, StreamsegError, analyze
from streamseg.analysis import assembly, frame_requests
from streamseg.analysis.tagging.builtin_descriptor import BUILTIN_DESCRIPTOR
from tests.support.events import assert_coherent, filter_events, get_boundary_frames, run_segmenter
from tests.support.video import generate_shots, write_video


class BlockedDescriptor:
    name, size, radius, interval, slow = "blocked", BUILTIN_DESCRIPTOR.size, 0.8, 0.5, True

    def __init__(self):
        self.released, self.has_timed_out = threading.Event(), False

    def describe(self, image):
        # An assertion here would only be logged, like any failed background job.
        self.has_timed_out = self.has_timed_out or not self.released.wait(30)
        return BUILTIN_DESCRIPTOR.describe(image)


def test_a_blocked_descriptor_does_not_block_a_live_stream(monkeypatch):
    descriptor = BlockedDescriptor()
    for module in (frame_requests, assembly):
        monkeypatch.setattr(module, "load_descriptor", lambda _: descriptor)
    with ThreadPoolExecutor(1) as pool:
        segmenter = Segmenter(executor=pool, wait=False)
        events = [event for frame in generate_shots([40, 40, 40]) for event in segmenter.push(frame)]
        descriptor.released.set()
        pool.submit(int).result()
        events += segmenter.flush()
    assert not descriptor.has_timed_out
    assert_coherent(events)
    assert get_boundary_frames(events) == [40, 80]
    assert [end.tag for end in filter_events(events, "shot.end")] == [None, None, "t1"]


class FailingDescriptor:
    name, size, radius, interval = "failing", BUILTIN_DESCRIPTOR.size, 0.8, 0.2

    def __init__(self, failing_calls, slow=False):
        self.failing_calls, self.slow, self.call_count = failing_calls, slow, 0

    def describe(self, image):
        self.call_count += 1
        if self.call_count in self.failing_calls:
            raise RuntimeError("out of memory")
        return BUILTIN_DESCRIPTOR.describe(image)


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("first_failure", [1, 4])
def test_a_descriptor_that_keeps_raising_fails_the_stream(monkeypatch, tmp_path, first_failure, slow):
    descriptor = FailingDescriptor(range(first_failure, 1000), slow)
    for module in (frame_requests, assembly):
        monkeypatch.setattr(module, "load_descriptor", lambda _: descriptor)
    events = []
    with pytest.raises(StreamsegError, match=r"the descriptor failing failed: .*out of memory"):
        events.extend(analyze(write_video(tmp_path / "tv.mp4", generate_shots([40, 40]))))
    assert (events[-1].type, events[-1].reason) == ("stream.end", "failed")
    assert "out of memory" in events[-1].detail
    assert len(filter_events(events, "shot.start")) == len(filter_events(events, "shot.end"))


def test_an_isolated_descriptor_failure_costs_no_tag(monkeypatch):
    for module in (frame_requests, assembly):
        monkeypatch.setattr(module, "load_descriptor", lambda _: FailingDescriptor({3, 4, 9}))
    assert [end.tag for end in filter_events(run_segmenter(generate_shots([40, 40])), "shot.end")] == [
        "t1",
        "t2",
    ]


def test_a_live_flush_labels_its_window_without_the_occupied_pool():
    released = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        blocker = pool.submit(released.wait, 30)
        segmenter = Segmenter(executor=pool, wait=False)
        events = [
            event for frame in generate_shots([40]) for event in segmenter.push(frame)
        ] + segmenter.flush()
        assert not blocker.done()
        released.set()
    assert [segment.label for segment in filter_events(events, "window.segments")[0].segments] == ["s1"]
