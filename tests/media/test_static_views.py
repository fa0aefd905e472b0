"""Nothing is missed between two keyframes of a picture that otherwise stands still."""

import av
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from streamseg import analyze
from streamseg.media.synthetic import Scene, encode_video
from tests.support.events import analyze_until_failure, assert_coherent, get_boundary_frames
from tests.support.media import read_samples

FPS, GOP, SIZE = 10, 20, (640, 360)
RNG = np.random.default_rng(0)
TEXTURE = gaussian_filter(RNG.normal(0, 50, (SIZE[1], SIZE[0], 1)), (1, 1, 0))
NOISE = RNG.normal(0, 1, (7, SIZE[1], SIZE[0], 1))
VIEWS = [
    [
        (Scene(seed, SIZE).render_frame(0) // 2 + 60 + np.roll(TEXTURE, 99 * seed) + noise).astype(np.uint8)
        for noise in NOISE
    ]
    for seed in range(2)
]
OPTIONS = {"crf": "28", "bf": "0"}


def list_conditions(events):
    return [(event.condition, event.frame) for event in events if event.type.startswith("condition.")]


def render_visit(index, visit):
    """A noise-free view, and a visitor 3% of its height."""
    image = VIEWS[0][0].copy()
    if index in visit:
        left = 100 + index - visit.start
        image[200:211, left : left + 4] //= 4
    return image


def test_a_small_visitor_between_two_keyframes_is_reported(tmp_path):
    visit, path = range(163, 178), tmp_path / "camera.mp4"
    encode_video(path, (render_visit(index, visit) for index in range(220)), FPS, gop=GOP, options=OPTIONS)
    assert list_conditions(analyze(path, profile="camera", freeze_after=600)) == [
        ("activity", pytest.approx(frame, abs=3)) for frame in (visit.start, visit.stop)
    ]


def test_every_gop_of_an_idle_camera_is_analysed(tmp_path):
    frames = (VIEWS[0][index % 7] for index in range(300))
    encode_video(path := tmp_path / "camera.mp4", frames, FPS, gop=GOP, options=OPTIONS)
    times = [sample.position.time for sample in read_samples(path, profile="camera")]
    assert np.diff(times).max() == pytest.approx(0.2)


def test_static_shots_keep_their_exact_cuts(tmp_path):
    cuts = [147, 200, 243, 248]  # within a GOP, at a keyframe, and a cutaway between two keyframes

    def render_lecture(index):
        image = VIEWS[np.searchsorted(cuts, index, "right") % 2][index % 7].copy()
        left = 300 + round(12 * np.sin(index / 3))
        image[150:230, left : left + 40] = 30
        return image

    path = tmp_path / "lecture.mp4"
    encode_video(path, map(render_lecture, range(280)), FPS, gop=GOP, options={"crf": "26"})
    events = list(analyze(path))
    assert_coherent(events)
    assert (get_boundary_frames(events), list_conditions(events)) == (cuts, [])


def test_small_motion_between_two_keyframes_ends_a_freeze_in_edited_video(tmp_path):
    visit, path = range(163, 178), tmp_path / "slide.mp4"
    encode_video(path, (render_visit(index, visit) for index in range(200)), FPS, gop=GOP, options=OPTIONS)
    conditions = list_conditions(analyze(path, freeze_after=5))
    assert conditions == [("frozen", 0), ("frozen", pytest.approx(visit.start, abs=3))]


def test_packets_without_a_frame_are_counted(tmp_path):
    """FFmpeg outputs no frame for the first packets after a lost keyframe."""
    frames = (VIEWS[0][index % 7] for index in range(200))
    encode_video(path := tmp_path / "camera.ts", frames, FPS, gop=GOP, options=OPTIONS)
    with av.open(path) as container:
        offsets = [packet.pos for packet in container.demux(video=0) if packet.size]
    content = path.read_bytes()
    path.write_bytes(content[: offsets[7 * GOP]] + content[offsets[7 * GOP + 1] :])
    events, message = analyze_until_failure(path, profile="camera")
    assert ("damaged" in message, events[-1].frame) == (True, 199)
