"""Colour bars from FFmpeg's generators, and their interaction with freezes."""

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

import streamseg
from streamseg.analysis.detectors.bars import BarsStage
from streamseg.core.events import FramePosition
from streamseg.imaging.color_bars import has_color_bars
from streamseg.imaging.downscaling import Downscaler, FrameSample
from tests.support.stages import create_emitter, create_results
from tests.support.video import generate_shots, write_video

PATTERNS = ["smptebars", "smptehdbars", "pal75bars", "pal100bars"]
SIZE = (320, 180)


def render_source(name, size=SIZE):
    with av.open(f"{name}=size={size[0]}x{size[1]}", format="lavfi") as container:
        return next(container.decode(video=0))


def render_image(name, size=SIZE, background=None):
    """An RGB image of SIZE, with the source centred on `background`."""
    canvas = Image.new("RGB", SIZE) if background is None else Image.fromarray(background)
    canvas.paste(render_source(name, size).to_image(), ((SIZE[0] - size[0]) // 2, (SIZE[1] - size[1]) // 2))
    return np.array(canvas)


def draw_overlays(array):
    image = Image.fromarray(array)
    draw = ImageDraw.Draw(image)
    draw.rectangle((50, 55, 270, 90), fill="black")
    draw.text((60, 58), "STUDIO 4 10:00:00", fill="white", font_size=22)
    draw.ellipse((245, 5, 300, 35), fill="red")
    return np.array(image)


def is_recognised(frame):
    if isinstance(frame, np.ndarray):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
    thumbnail = Downscaler().downscale_frame(frame)
    return has_color_bars(thumbnail.luma, thumbnail.chroma)


def list_conditions(events):
    return [(e.type, e.condition, e.frame) for e in events if e.type.startswith("condition.")]


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("size", [SIZE, (240, 180), (320, 136)])
@pytest.mark.parametrize("matrix", ["ITU601", "ITU709"])
def test_patterns_are_recognised_with_overlays_and_compression(tmp_path, name, size, matrix):
    image = av.VideoFrame.from_ndarray(draw_overlays(render_image(name, size)), "rgb24")
    with av.open(tmp_path / "bars.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "44"}, width=SIZE[0], height=SIZE[1])
        container.mux(stream.encode(image.reformat(format="yuv420p", dst_colorspace=matrix)))
        container.mux(stream.encode())
    with av.open(tmp_path / "bars.mp4") as container:
        assert is_recognised(next(container.decode(video=0)))


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("size", [(720, 576), (1920, 1080)])
def test_unconverted_patterns_are_recognised(name, size):
    assert is_recognised(render_source(name, size))


@pytest.mark.parametrize("name", ["testsrc", "testsrc2", "rgbtestsrc", "colorspectrum", "colorchart"])
def test_other_test_sources_are_not_bars(name):
    with av.open(name, format="lavfi") as container:
        assert not is_recognised(next(container.decode(video=0)))


def test_other_stripes_and_inset_bars_are_not_bars():
    bars, scene = render_image("pal75bars"), generate_shots([1])[0]
    images = {
        "mirrored": bars[:, ::-1],
        "reordered": bars[..., [1, 0, 2]],
        "horizontal": bars.transpose(1, 0, 2),
        "pastel": bars // 2 + 120,
        "repeated": np.hstack([bars, bars]),
        "band": np.vstack([bars[:30], scene[30:]]),
        "inset": render_image("smptebars", (200, 112), scene),
    }
    assert [name for name, image in images.items() if is_recognised(image)] == []


def test_transition_is_dated_to_a_skipped_frame():
    scene, bars = (
        Downscaler().downscale_array(image, "rgb24")
        for image in (generate_shots([1])[0], render_image("smptebars"))
    )
    positions = [FramePosition(frame, frame / 25) for frame in range(6)]
    batch = [
        create_results(FrameSample(positions[2], bars, positions[:2], lambda: [scene, bars])),
        create_results(FrameSample(positions[5], scene, positions[3:5], lambda: [scene, scene])),
    ]
    BarsStage(create_emitter()).process_batch(batch)
    assert [results.bars.transition for results in batch] == [positions[1], positions[3]]


def test_bars_between_freezes_are_dated_exactly_and_are_not_frozen(tmp_path):
    first, second = generate_shots([1, 1])
    frames = [first] * 63 + [draw_overlays(render_image("smptehdbars"))] * 84 + [second] * 60
    path = write_video(tmp_path / "bars.mp4", frames, options={"bf": "3", "qp": "24"})
    assert sorted(list_conditions(streamseg.analyze(path, freeze_after=2)), key=lambda c: c[::-1]) == [
        ("condition.start", "frozen", 0),
        ("condition.start", "bars", 63),
        ("condition.end", "frozen", 63),
        ("condition.end", "bars", 147),
        ("condition.start", "frozen", 147),
        ("condition.end", "frozen", 207),
    ]


@pytest.mark.parametrize(("profile", "frame_count"), [("broadcast", 25), ("camera", 75)])
def test_brief_bars_and_cameras_raise_no_bars(profile, frame_count):
    segmenter = streamseg.Segmenter(profile=profile)
    frames = [render_image("smptebars")] * frame_count + generate_shots([40])
    events = [event for frame in frames for event in segmenter.push(frame)] + segmenter.flush()
    assert "bars" not in {condition for _, condition, _ in list_conditions(events)}
