"""Conditions, on a generated camera that is really encoded and decoded."""

import av
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from streamseg.analysis.detectors.block_statistics import compute_block_statistics
from streamseg.analysis.detectors.view_change import ViewChangeFilter, ViewChangeStage
from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.analysis.stage import Boundary
from streamseg.core.events import FramePosition
from streamseg.core.settings import Settings
from streamseg.errors import InputError
from streamseg.imaging.downscaling import Corruption, Downscaler, FrameSample
from streamseg.imaging.masks import IgnoreMask
from streamseg.media.synthetic import Scene, encode_video
from tests.support.stages import create_emitter, create_results

FPS = 10
RNG = np.random.default_rng(0)
NOISE = RNG.normal(0, 2.5, (17, 180, 320, 1)).astype(np.float32)
GRAIN = gaussian_filter(RNG.normal(0, 70, (180, 400, 1)), (1.2, 1.2, 0))
WIDE = (Scene(0, (400, 180)).render_frame(0) // 2 + 60 + GRAIN).astype(np.float32)
ROOM = WIDE[:, :320]
VIEWS = {
    "covered": np.full_like(ROOM, 60),
    "defocused": gaussian_filter(ROOM, (3, 3, 0)),
    "moved": WIDE[:, 60:380],
    "dimmed": 0.3 * ROOM,
    "infrared": ROOM[..., :1].repeat(3, axis=2),
}


def generate_frames(plan):
    """A room with a clock, for a list of (state happens, seconds)."""
    rng = np.random.default_rng(1)
    for index, state in enumerate(state for state, seconds in plan for _ in range(round(seconds * FPS))):
        if state != "frozen":
            image = VIEWS.get(state, ROOM) + NOISE[rng.integers(17)]
        if state == "black":
            image[:] = 0
        elif state == "visit":
            left = 200 + 3 * abs(index % 40 - 20)
            image[90:130, left : left + 14] = 10
        elif state == "rain":
            for row, column in rng.integers(0, (180, 320), (40, 2)):
                image[row : row + 14, column] += 70
        image[5:13, 280:312] = 255 * (index // FPS % 2)
        yield image.clip(0, 255).astype(np.uint8)


@pytest.fixture
def analyze_plan(tmp_path):
    def run(*plan, skips_frames=False, outage_at=None, corrupt_seconds=(), **settings):
        encode_video(
            tmp_path / "camera.mp4", generate_frames(plan), FPS, gop=2 * FPS - 3, options={"crf": "26"}
        )
        pipeline, downscaler, events = (
            AnalysisPipeline("camera", Settings(profile="camera").updated(**settings)),
            Downscaler(),
            [],
        )
        with av.open(tmp_path / "camera.mp4") as container:
            container.streams.video[0].codec_context.options = (
                {"skip_loop_filter": "all"} if skips_frames else {}
            )
            for index, frame in enumerate(container.decode(video=0)):
                if outage_at and index == outage_at * FPS:
                    events += pipeline.interrupt()
                if not skips_frames or frame.key_frame or index % 7 in (0, 2, 3):
                    corruption = Corruption.BROKEN if index // FPS in corrupt_seconds else Corruption.NONE
                    image = downscaler.downscale_frame(frame)._replace(
                        is_keyframe=frame.key_frame, corruption=corruption
                    )
                    events += pipeline.process_batch([FrameSample(FramePosition(index, index / FPS), image)])
        return events + pipeline.flush()

    return run


def list_condition_changes(events):
    """Each start and end, except those of `activity`, with its time."""
    changes = [e for e in events if e.type.startswith("condition") and e.condition != "activity"]
    return [(e.condition, e.type.split(".")[1], e.time) for e in changes]


def expect_condition(condition, start, end):
    return [
        (condition, "start", pytest.approx(start, abs=1.8)),
        (condition, "end", pytest.approx(end, abs=1.8)),
    ]


def list_transitions(events):
    return [event.transition for event in events if event.type == "shot.start"]


@pytest.mark.parametrize("skips_frames", [False, True])
@pytest.mark.parametrize("fault", ["covered", "defocused", "moved", "frozen", "black"])
def test_a_fault_has_one_start_and_one_end(analyze_plan, fault, skips_frames):
    assert list_condition_changes(
        analyze_plan(("room", 4), (fault, 10), ("room", 4), skips_frames=skips_frames)
    ) == expect_condition(fault, 4, 14)


@pytest.mark.parametrize("skips_frames", [False, True])
def test_a_still_room_with_a_clock_raises_nothing(analyze_plan, skips_frames):
    events = analyze_plan(("room", 20), skips_frames=skips_frames)
    assert (list_condition_changes(events), list_transitions(events)) == ([], ["start"])


@pytest.mark.parametrize("light", ["dimmed", "infrared"])
def test_switching_lights_are_one_condition_and_no_cut(analyze_plan, light):
    events = analyze_plan(*[("room", 3), (light, 3)] * 3)
    assert [(name, edge) for name, edge, _ in list_condition_changes(events)] == [
        ("lighting", "start"),
        ("lighting", "end"),
    ]
    assert list_transitions(events) == ["start"]


def test_black_does_not_confirm_a_cut_just_before_it():
    stage, downscaler = ViewChangeStage(create_emitter(), ViewChangeFilter(IgnoreMask(()))), Downscaler()
    batch = [
        create_results(
            FrameSample(FramePosition(index, index / FPS), downscaler.downscale_array(frame, "rgb24"))
        )
        for index, frame in enumerate(generate_frames([("still", 3), ("black", 0.2)]))
    ]
    batch[-1].boundaries = tuple(Boundary(FramePosition(at, at / FPS), "cut") for at in (27, 30))
    stage.process_batch(batch)
    assert [boundary.position.frame for boundary in batch[-1].boundaries] == [30]


def test_rain_is_no_fault(analyze_plan):
    assert list_condition_changes(analyze_plan(("room", 3), ("rain", 12))) == []


def test_ignore_does_not_hide_tampering(analyze_plan):
    events = analyze_plan(("room", 3), ("covered", 6), ignore=[[0, 0, 1, 0.9]])
    assert expect_condition("covered", 3, 9)[0] in list_condition_changes(events)


def test_a_lasting_view_becomes_the_reference(analyze_plan):
    events = analyze_plan(("room", 3), ("moved", 10), ("room", 5), settle_after=6)
    assert list_condition_changes(events) == expect_condition("moved", 3, 9) + expect_condition(
        "moved", 13, 18
    )
    assert [e.reason for e in events if e.type == "condition.end" and e.condition == "moved"] == [
        "settled",
        "stream_end",
    ]


@pytest.mark.parametrize("fault", ["covered", "frozen", "black"])
def test_a_condition_persists_through_an_outage(analyze_plan, fault):
    assert list_condition_changes(
        analyze_plan(("room", 3), (fault, 13), ("room", 4), outage_at=12)
    ) == expect_condition(fault, 3, 16)


@pytest.mark.parametrize(
    ("before", "after", "expected"), [("room", "moved", ("moved", 6, 12)), ("black", "room", ("black", 3, 6))]
)
def test_a_change_during_an_outage_is_detected(analyze_plan, before, after, expected):
    assert list_condition_changes(
        analyze_plan(("room", 3), (before, 3), (after, 6), outage_at=6)
    ) == expect_condition(*expected)


def test_corruption_is_not_tampering(analyze_plan):
    assert (
        list_condition_changes(
            analyze_plan(("room", 3), ("covered", 6), ("room", 3), corrupt_seconds=range(3, 9))
        )
        == []
    )


def test_broadcast_reports_a_freeze_and_no_tampering(analyze_plan):
    plan = ("visit", 2), ("moved", 2), ("visit", 2), ("frozen", 7), ("visit", 2)
    assert list_condition_changes(analyze_plan(*plan, profile="broadcast")) == []
    assert list_condition_changes(
        analyze_plan(*plan, profile="broadcast", freeze_after=5)
    ) == expect_condition("frozen", 6, 13)


@pytest.mark.parametrize("region", [[0.5, 0, 0.2, 1], [0, 0, 640, 360], [0, 0, 1]])
def test_a_bad_region_is_refused(region):
    with pytest.raises(InputError, match="ignore"):
        Settings().updated(ignore=[region])


def test_block_sums_match_numpy():
    now, reference = np.random.default_rng(2).uniform(0, 255, (2, 72, 128)).astype(np.float32)
    (ay, ax), (by, bx) = (2 * np.array(np.gradient(image)) for image in (now, reference))
    a, b = (sum(np.roll(p, s, axis) for s in (1, -1) for axis in (0, 1)) - 4 * p for p in (now, reference))
    maps = np.array([now, reference, ax**2 + ay**2, bx**2 + by**2, ax * bx + ay * by, a**2, b**2])
    maps = np.pad(maps[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    expected = np.nanmean(maps.reshape(7, 9, 8, 16, 8), axis=(2, 4)).reshape(7, 144)
    np.testing.assert_allclose(compute_block_statistics(now, reference), expected, rtol=1e-3, atol=0.1)
