"""The shipped detector, on generated scenes of a kind that it was not trained on."""

import numpy as np
import pytest

from streamseg import Segmenter
from streamseg.analysis.shots.boundaries import MAX_DETECTOR_LATENCY_SECONDS
from streamseg.analysis.shots.corruption import MAX_HOLD_SECONDS
from streamseg.analysis.shots.stage import BoundaryStage
from streamseg.core.events import FramePosition
from streamseg.imaging.downscaling import Corruption, Downscaler, FrameSample
from streamseg.imaging.letterbox import Letterbox, LetterboxTracker
from tests.support.events import assert_coherent, filter_events, get_boundary_frames, run_segmenter
from tests.support.stages import create_results
from tests.support.video import generate_shots

BLACK = np.zeros((180, 320, 3), np.uint8)


@pytest.fixture(scope="module")
def shot_a():
    return generate_shots([80], scenes=[0])


@pytest.fixture(scope="module")
def shot_b():
    return generate_shots([80], scenes=[1])


def detect_boundaries(frames, **settings):
    events = run_segmenter(frames, **settings)
    assert_coherent(events)
    return filter_events(events, "shot.start")[1:]


def apply_gains(frames, gains):
    return [np.clip(frame * gain, 0, 255).astype(np.uint8) for frame, gain in zip(frames, gains, strict=True)]


def blend_frames(transition, old, new, progress):
    if transition == "wipe":
        return np.where(np.arange(320)[:, None] < progress * 320, new, old)
    if transition == "fade":
        return (old * max(0.0, 1 - 2 * progress) + new * max(0.0, 2 * progress - 1)).astype(np.uint8)
    return (old * (1 - progress) + new * progress).astype(np.uint8)


def run_detector(samples):
    """Return (boundary, position of the newest frame when it was reported) pairs."""
    batch = list(map(create_results, samples))
    BoundaryStage(0.5, is_resumed=False).process_batch(batch)
    return [(boundary, results.position) for results in batch for boundary in results.boundaries][1:]


def downscale_frames(frames):
    downscaler = Downscaler()
    return [downscaler.downscale_array(frame, "rgb24") for frame in frames]


def make_samples(thumbnails):
    return [FrameSample(FramePosition(i, i / 25), thumbnail) for i, thumbnail in enumerate(thumbnails)]


def test_a_cut_is_returned_within_six_calls(shot_a, shot_b):
    segmenter = Segmenter()
    events_by_call = [segmenter.push(frame, i / 25) for i, frame in enumerate(shot_a + shot_b[:6])]
    (cut,) = filter_events([event for events in events_by_call[80:] for event in events], "shot.start")
    assert (cut.frame, cut.transition, cut.transition_frames, cut.timecode) == (80, "cut", 0, "00:00:03:05")
    assert cut.confidence > 0.9


@pytest.mark.parametrize("transition", ["dissolve", "fade", "wipe"])
@pytest.mark.parametrize("length", [10, 28])
def test_a_gradual_transition_has_its_type_and_length(shot_a, shot_b, transition, length):
    transition_frames = [
        blend_frames(transition, shot_a[50 + i], shot_b[i], (i + 1) / (length + 1)) for i in range(length)
    ]
    (start,) = detect_boundaries(shot_a[:50] + transition_frames + shot_b[length:])
    assert start.transition == transition
    assert abs(start.frame - 50 - length) <= 3
    assert abs(start.transition_frames - length) <= 4
    assert start.seen_frame - start.frame <= 25


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_flash_is_not_a_boundary_and_does_not_mask_a_cut(shot_a, shot_b, length):
    frames = shot_a + shot_b
    for index in (30, 78 - length):
        frames[index : index + length] = [BLACK + 255] * length
    assert [start.frame for start in detect_boundaries(frames)] == [80]


def test_lighting_changes_captions_and_whip_pans_are_not_boundaries(shot_a):
    assert not detect_boundaries(apply_gains(shot_a, np.interp(range(80), [30, 36], [1, 0.55])))
    captioned = [frame.copy() for frame in shot_a]
    for frame in captioned[30:60]:
        frame[135:165, 20:280] = (20, 30, 200)
    assert not detect_boundaries(captioned)
    wide = generate_shots([60], size=(640, 180))
    x_offsets = np.interp(range(60), [25, 35], [0, 300]).astype(int)
    assert not detect_boundaries(
        [frame[:, x_offset : x_offset + 320] for frame, x_offset in zip(wide, x_offsets, strict=True)]
    )


def test_letterbox_logo_and_ticker_do_not_affect_cuts_or_tags(shot_a, shot_b):
    ticker = np.random.default_rng(0).integers(0, 255, (12, 400, 1), np.uint8).repeat(4, axis=1)
    overlaid = [np.pad(frame, ((30, 30), (0, 0), (0, 0))) for frame in shot_a + shot_b + shot_a[::-1]]
    for i, frame in enumerate(overlaid):
        frame[40:55, 280:310], frame[198:210] = 235, ticker[:, 2 * i : 2 * i + 320]
    events = run_segmenter(overlaid)
    assert get_boundary_frames(events) == [80, 160]
    first, second, third = (end.tag for end in filter_events(events, "shot.end"))
    assert first == third != second


def test_letterbox_changes_are_tracked(shot_a):
    tracker, downscaler = LetterboxTracker(), Downscaler()
    letterbox, pillarbox = (
        np.pad(shot_a[0], ((30, 30), (0, 0), (0, 0))),
        np.pad(shot_a[0], ((0, 0), (160, 160), (0, 0))),
    )
    frames = [letterbox] * 10 + [BLACK] * 10 + [shot_a[0]] + [pillarbox] * 10
    letterboxes = [
        tracker.update(downscaler.downscale_array(frame, "rgb24").luma, i / 25)
        for i, frame in enumerate(frames)
    ]
    assert [letterboxes[i] for i in (0, 19, 20, 30)] == [
        Letterbox(9, 0),
        Letterbox(9, 0),
        Letterbox(0, 0),
        Letterbox(0, 32),
    ]


@pytest.mark.parametrize("length", [50, 250])
def test_long_black_is_a_shot_with_a_condition(shot_a, shot_b, length):
    events = run_segmenter(shot_a + [BLACK] * length + shot_b)
    assert_coherent(events)
    assert [(e.frame, e.transition) for e in filter_events(events, "shot.start")[1:]] == [
        (80, "cut"),
        (80 + length, "cut"),
    ]
    conditions = [(e.type, e.frame, e.condition) for e in events if e.type.startswith("condition")]
    assert conditions == [("condition.start", 80, "black"), ("condition.end", 80 + length, "black")]


@pytest.mark.parametrize("black_length", [5, 45])
def test_short_black_is_part_of_one_fade(shot_a, shot_b, black_length):
    fade_out, fade_in = np.interp(range(80), [64, 80], [1, 0]), np.interp(range(80), [-1, 15], [0, 1])
    events = run_segmenter(
        apply_gains(shot_a, fade_out) + [BLACK] * black_length + apply_gains(shot_b, fade_in)
    )
    (fade,) = filter_events(events, "shot.start")[1:]
    assert fade.transition == "fade"
    assert abs(fade.frame - 95 - black_length) <= 3
    assert abs(fade.transition_frames - 30 - black_length) <= 6
    assert not filter_events(events, "condition.start")
    assert [start.transition for start in detect_boundaries(shot_a + [BLACK] * black_length + shot_b)] == [
        "fade"
    ]


def test_black_at_either_end_opens_and_closes_its_condition(shot_a):
    events = run_segmenter([BLACK] * 400 + shot_a + [BLACK] * 400)
    assert_coherent(events)
    assert get_boundary_frames(events) == [400, 480]
    assert [e.frame for e in events if e.type.startswith("condition")] == [0, 400, 480, 880]


def test_very_short_shots_are_kept_unless_min_shot_is_raised():
    frames = generate_shots([40, 5, 6, 40])
    assert get_boundary_frames(run_segmenter(frames)) == [40, 45, 51]
    assert get_boundary_frames(run_segmenter(frames, min_shot=0.4)) == [40, 51]


def test_sensitivity_is_a_threshold_on_confidence():
    # Drop progressively more frames, to make jump cuts of increasing size.
    frames = [frame for i, frame in enumerate(generate_shots([400])) if i % 50 >= i // 12]
    strict, lenient = detect_boundaries(frames, sensitivity=0.02), detect_boundaries(frames, sensitivity=0.98)
    assert len(strict) < len(lenient)
    assert all(start.confidence >= 0.98 for start in strict)


@pytest.mark.parametrize("cut", [77, 78, 79, 80])
def test_skipped_frames_are_fetched_only_to_locate_a_cut(shot_a, shot_b, cut):
    thumbnails, samples, fetched = downscale_frames(shot_a[:cut] + shot_b), [], []
    for frame in range(0, len(thumbnails), 4):
        gap = range(max(0, frame - 3), frame)

        def fetch(gap=gap):
            fetched.extend(gap)
            return [thumbnails[i] for i in gap]

        skipped = [FramePosition(i, i / 25) for i in gap]
        samples.append(FrameSample(FramePosition(frame, frame / 25), thumbnails[frame], skipped, fetch))
    ((boundary, newest),) = run_detector(samples)
    assert boundary.position.frame == cut
    assert newest.frame - cut <= 6
    assert 0 < len(fetched) <= 9


def test_long_black_is_reported_within_the_detector_latency(shot_a):
    ((boundary, newest),) = run_detector(make_samples(downscale_frames(shot_a + [BLACK] * 100)))
    assert boundary.position.frame == 80
    assert 1.9 < newest.time - boundary.position.time <= MAX_DETECTOR_LATENCY_SECONDS


def test_a_cut_during_persistent_corruption_is_reported_within_the_maximum_latency(shot_a, shot_b):
    corrupt = [
        item._replace(corruption=Corruption.INHERITED)
        for item in downscale_frames((shot_b + shot_b[::-1]) * 3)
    ]
    corrupt[0] = corrupt[0]._replace(corruption=Corruption.BROKEN)
    ((boundary, newest),) = run_detector(make_samples(downscale_frames(shot_a) + corrupt))
    assert boundary.position.frame == 80
    assert (
        MAX_DETECTOR_LATENCY_SECONDS
        < newest.time - boundary.position.time
        <= MAX_DETECTOR_LATENCY_SECONDS + MAX_HOLD_SECONDS
    )
