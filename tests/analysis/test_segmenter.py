import threading
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from streamseg import InputError, Segmenter, analyze
from streamseg.core.events import decode_event, encode_json
from tests.support.events import (
    assert_coherent,
    filter_events,
    get_boundary_frames,
    run_segmenter,
    strip_epoch,
)
from tests.support.video import generate_shots, write_video

CUTS = [41, 93, 130, 181]


@pytest.fixture(scope="module")
def frames():
    return generate_shots([41, 52, 37, 51, 44], scenes=[0, 1, 0, 2, 1])


@pytest.fixture(scope="module")
def video(frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "program.mp4", frames)


def test_a_file_gives_its_cuts_and_returning_scenes_share_a_tag(video):
    events = list(analyze(video, window=3))
    assert_coherent(events)
    assert get_boundary_frames(events) == CUTS
    tags = [event.tag for event in filter_events(events, "shot.end")]
    assert [tags.index(tag) for tag in tags] == [0, 1, 0, 3, 1]
    assert len(filter_events(events, "window.segments")) > 1
    assert [decode_event(encode_json(event)) for event in events] == events


def test_a_file_gives_the_same_events_twice(video):
    assert strip_epoch(analyze(video, window=3)) == strip_epoch(analyze(video, window=3))


def test_pushed_frames_give_the_same_cuts(frames, video):
    with av.open(video) as container:
        assert get_boundary_frames(run_segmenter(container.decode(video=0))) == CUTS
    assert get_boundary_frames(run_segmenter(frames)) == CUTS
    assert get_boundary_frames(run_segmenter(frame[..., 1] for frame in frames)) == CUTS


def test_bgr_frames_give_the_events_of_rgb_ones(frames):
    segmenter = Segmenter()
    events = [
        e for i, frame in enumerate(frames) for e in segmenter.push(frame[..., ::-1], i / 25, format="bgr24")
    ]
    assert strip_epoch(events + segmenter.flush()) == strip_epoch(run_segmenter(frames))


def test_a_running_shot_is_tagged_within_a_second(frames):
    events = run_segmenter(frames)
    first = {event.shot: event for event in reversed(filter_events(events, "shot.tag"))}
    assert all(not event.final and event.seen_frame - event.frame <= 25 for event in first.values())
    assert first[2].tag == filter_events(events, "shot.end")[0].tag


def test_frames_may_be_skipped_and_unevenly_spaced(frames):
    kept = [i for i in range(len(frames)) if i % 7 in (0, 1, 4) or i in CUTS]
    segmenter = Segmenter()
    events = [e for i in kept for e in segmenter.push(frames[i], 100 + i / 25, index=i)] + segmenter.flush()
    assert_coherent(events)
    assert [(e.frame, e.time) for e in filter_events(events, "shot.start")] == [
        (i, i / 25) for i in [0, *CUTS]
    ]


def test_pushing_after_a_flush_resumes(frames):
    segmenter = Segmenter()
    events = (
        [e for frame in frames[:20] for e in segmenter.push(frame)] + segmenter.flush() + segmenter.flush()
    )
    events += [e for frame in frames[20:40] for e in segmenter.push(frame)] + segmenter.flush()
    assert_coherent(events)
    assert [(e.frame, e.transition) for e in filter_events(events, "shot.start")] == [
        (0, "start"),
        (20, "resume"),
    ]


def test_a_live_segmenter_does_not_wait_for_background_jobs(frames):
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(release.wait, 60)
        segmenter = Segmenter(executor=pool, wait=False, window=2)
        events = [e for i, frame in enumerate(frames) for e in segmenter.push(frame, i / 25)]
        release.set()
        assert get_boundary_frames(events) == CUTS
        assert not filter_events(events, "window.segments")
        assert_coherent(events + segmenter.flush())


def test_one_frame_is_a_shot_and_none_is_nothing(frames):
    assert_coherent(run_segmenter(frames[:1]))
    assert Segmenter().flush() == []


@pytest.mark.parametrize(
    ("frame", "time", "cause"),
    [
        ("picture", 0, "NumPy array"),
        (np.zeros((9, 9, 3)), 0, "uint8"),
        (np.zeros((0, 9, 3), np.uint8), 0, "uint8"),
        (np.zeros((3, 9, 9), np.uint8), 0, "height, width"),
        (np.broadcast_to(np.uint8(0), (40_000, 40_000, 3)), 0, "over the limit of 67,108,864"),
        (np.zeros((9, 9, 3), np.uint8), float("nan"), "finite"),
    ],
)
def test_a_bad_frame_is_refused_and_costs_nothing(frames, frame, time, cause):
    segmenter = Segmenter()
    with pytest.raises(InputError, match=cause):
        segmenter.push(frame, time)
    assert segmenter.push(frames[0], 0)[0].frame == 0


@pytest.mark.parametrize("setting", [{"start": 100}, {"live": True}, {"timeout": 3}])
def test_a_source_setting_is_refused(setting):
    with pytest.raises(InputError, match=f"cannot apply {next(iter(setting))}"):
        Segmenter(**setting)


def test_only_the_documented_members_are_public():
    public_names = {name for name in dir(Segmenter()) if not name.startswith("_")}
    assert public_names == {"push", "flush", "count_timecode", "end"}


def test_a_bad_setting_is_named():
    with pytest.raises(InputError, match="window"):
        Segmenter(window=-1)
    with pytest.raises(InputError, match="profil"):
        analyze("any.mp4", profil="camera")


def test_a_timestamp_jump_gives_the_events_of_a_spliced_transport_stream(frames, tmp_path):
    times = [index / 25 + 60 * (index >= 100) for index in range(len(frames))]
    video = write_video(tmp_path / "jump.ts", frames, times=times, options={"bf": "0"})
    segmenter = Segmenter()
    with av.open(video) as container:
        events = [event for frame in container.decode(video=0) for event in segmenter.push(frame)]
    events += segmenter.flush()
    expected = [event for event in analyze(video) if event.type not in ("stream.up", "stream.end")]
    assert [(e.type, e.frame, e.time) for e in events] == [(e.type, e.frame, e.time) for e in expected]
    [discontinuity] = filter_events(events, "stream.discontinuity")
    assert (discontinuity.frame, discontinuity.jump) == (100, pytest.approx(60))


def test_a_pause_before_the_last_frame_is_counted_once(frames):
    segmenter = Segmenter(allows_pauses=True)
    for index, frame in enumerate(frames[:11]):
        segmenter.push(frame, index / 25 + 60 * (index == 10))
    assert filter_events(segmenter.flush(), "shot.end")[-1].time == pytest.approx(60.44)


@pytest.mark.parametrize(
    ("times", "indices"), [([0, 30, 60, 90], [None] * 4), ([0, 0.04, 0.08, 40], [0, 1, 2, 1000])]
)
def test_sparse_frames_keep_their_times(frames, times, indices):
    segmenter = Segmenter()
    events = [
        e for t, index in zip(times, indices, strict=True) for e in segmenter.push(frames[0], t, index=index)
    ]
    assert not filter_events(events, "stream.discontinuity")
    assert segmenter.end.time > times[-1]
