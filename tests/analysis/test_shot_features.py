"""What reaches a descriptor: overlays and ignored regions filled, decoded pixels, and the right frames."""

import numpy as np
import pytest

from streamseg import FramePosition, analyze
from streamseg.analysis import assembly, frame_requests
from streamseg.analysis.jobs import INLINE_RUNNER
from streamseg.analysis.tagging.features import ShotFeatures
from streamseg.analysis.tagging.overlays import OverlayDetector
from streamseg.imaging.downscaling import Downscaler
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.inpainting import fill_regions
from streamseg.imaging.letterbox import Letterbox
from streamseg.media.synthetic import Scene
from tests.support.events import get_boundary_frames, run_segmenter
from tests.support.video import generate_shots, write_video

BAND = np.s_[135:165, 20:300]
MAGENTA = (255, 0, 255)


class RecordingDescriptor:
    """Its vector is the mean colour."""

    name, radius, interval, slow = "recording", 10.0, 0.5, False

    def __init__(self, size=(64, 36)):
        self.size, self.images = size, []

    def describe(self, image):
        self.images.append(image)
        return image.mean(axis=(0, 1), dtype=np.float32)


def install_descriptor(monkeypatch, *size):
    descriptor = RecordingDescriptor(*size)
    for module in (frame_requests, assembly):
        monkeypatch.setattr(module, "load_descriptor", lambda _: descriptor)
    return descriptor


def create_frame(image, number=0):
    thumbnail = Downscaler().downscale_array(np.ascontiguousarray(image), "rgb24")
    return AnalysisFrame(FramePosition(number, number / 25), thumbnail, Letterbox())


def draw_lower_third(image):
    image = image.copy()
    image[BAND] = MAGENTA
    for left in range(30, 200, 16):
        image[142:158, left : left + 8] = 255
    return image


def measure_magenta_fraction(image):
    return (abs(image.astype(int) - MAGENTA).max(axis=2) < 50).mean()


def train_detector(images):
    detector = OverlayDetector()
    for image in images:
        detector.add_shot(create_frame(image))
    return detector


def find_bounding_region(detector, image):
    regions = np.array(detector.find_regions(create_frame(image)))
    return (*regions[:, :2].min(axis=0), *regions[:, 2:].max(axis=0))


def render_scenes(seeds):
    return [Scene(seed).render_frame(0) for seed in seeds]


def test_a_lower_third_is_filled_from_the_third_shot(monkeypatch):
    descriptor = install_descriptor(monkeypatch)
    run_segmenter([draw_lower_third(frame) for frame in generate_shots([30] * 5)])
    fractions = [measure_magenta_fraction(image) for image in descriptor.images]
    assert fractions[0] > 0.05
    assert max(fractions[-7:]) == 0


def test_an_overlay_is_masked_only_in_frames_that_display_it():
    *scenes, new_scene = render_scenes(range(5))
    detector = train_detector(map(draw_lower_third, scenes))
    assert detector.find_regions(create_frame(new_scene)) == ()
    for scene in scenes:
        detector.add_shot(create_frame(scene))
    region = find_bounding_region(detector, draw_lower_third(new_scene))
    assert region == pytest.approx((20 / 320, 135 / 180, 300 / 320, 165 / 180), abs=0.04)


def test_a_ticker_with_changing_text_is_masked():
    images, rng = render_scenes(range(6)), np.random.default_rng(0)
    for image in images:
        image[155:] = 235
        image[162:174] = (235 * (rng.random(80) > 0.4)).repeat(4)[:, None]
    region = find_bounding_region(train_detector(images), images[-1])
    assert region == pytest.approx((0, 155 / 180, 1, 1), abs=0.04)


def test_a_translucent_logo_is_masked():
    images = [scene // 2 for scene in render_scenes(range(6))]
    for image in images:
        for left in range(240, 300, 14):
            image[15:35, left : left + 6] += 110
    region = find_bounding_region(train_detector(images), images[-1])
    assert region == pytest.approx((240 / 320, 15 / 180, 302 / 320, 35 / 180), abs=0.04)


@pytest.mark.parametrize("footage", ["dialogue", "unrelated", "dark", "grey bars", "slides"])
def test_footage_without_overlays_is_not_masked(footage):
    images = render_scenes([0, 1] * 4 if footage == "dialogue" else range(8))
    for image in images:
        if footage == "dark":
            image //= 5
        elif footage == "grey bars":
            image[:24] = image[-24:] = 18
        elif footage == "slides":
            image[:50] = image[130:] = image[:, :80] = image[:, 240:] = 240
            image[10:30, 20:300:9] = 0
    detector = train_detector(images)
    assert [detector.find_regions(create_frame(image)) for image in images] == [()] * 8


@pytest.mark.parametrize("bar_height", [0, 20])
def test_ignored_pixels_do_not_reach_the_descriptor(monkeypatch, bar_height):
    images = []
    for color in (MAGENTA, (30, 255, 30)):
        descriptor, frames = install_descriptor(monkeypatch), generate_shots([20])
        for frame in frames:
            frame[:bar_height] = frame[180 - bar_height :] = 0
            frame[45:99, 32:96] = color
        run_segmenter(frames, ignore=[(0.1, 0.25, 0.3, 0.55)])
        images.append(descriptor.images)
    assert np.array_equal(*images)


def test_a_fill_reflects_the_nearest_pixels():
    image = np.arange(72, dtype=np.uint8)[:, None, None] + np.zeros((128, 3), np.uint8)
    filled = fill_regions(image, [(0, 0.5, 1, 0.75), (0, 0, 0.25, 1)], Letterbox())
    assert filled[34:56, 100, 0].tolist() == [34, 35, *range(34, 25, -1), *range(63, 54, -1), 54, 55]
    assert not np.isin(filled, range(36, 54)).any()
    assert not fill_regions(image, [(0, 0, 1, 1)], Letterbox()).any()


@pytest.mark.parametrize("source", ["file", "live", "push"])
@pytest.mark.parametrize("bar_height", [0, 45])
def test_a_large_descriptor_gets_decoded_pixels(monkeypatch, tmp_path, source, bar_height):
    descriptor = install_descriptor(monkeypatch, (160, 90))
    frames = [frame // 2 + 20 for frame in generate_shots([26, 8, 20], size=(640, 360))]
    for frame in frames:
        # The stripes are one descriptor pixel wide, so a thumbnail cannot resolve them.
        frame[:, np.arange(640) // 4 % 2 == 0] += 60
        frame[:bar_height] = frame[360 - bar_height :] = 0
    if source == "push":
        events = run_segmenter(frames)
    else:
        events = analyze(write_video(tmp_path / "video.mp4", frames), realtime=source == "live")
    assert get_boundary_frames(list(events)) == [26, 34]
    contrasts = [image[:, ::2].mean() - image[:, 1::2].mean() for image in descriptor.images]
    assert len(contrasts) >= 4
    assert min(contrasts) > 50


@pytest.mark.parametrize("is_reported", [True, False])
def test_a_held_boundary_separates_the_descriptions(is_reported):
    features = ShotFeatures(RecordingDescriptor(), INLINE_RUNNER, boundary_latency=3)
    boundary = FramePosition(1000, 40.0)
    for number in range(1250):
        level = 50 if number < 1000 else 100 if number < 1005 else 200
        frame = create_frame(np.full((18, 32, 3), level, np.uint8), number)
        features.process_frame(frame, boundary if number > 1006 else None)
        if number == 0:
            features.start_shot(frame.position)
    assert features.get_partial_sequence() == pytest.approx(50)
    if is_reported:
        assert features.finish_shot(boundary, 0) == pytest.approx(50)
        features.start_shot(boundary)
    sequence = features.finish_shot(FramePosition(1250, 50.0), 0)
    assert sequence[-1] == pytest.approx(200)
    if is_reported:
        assert 100 <= sequence[0, 0] < 190  # it includes the first five frames
    else:
        assert sequence[0] == pytest.approx(50)
