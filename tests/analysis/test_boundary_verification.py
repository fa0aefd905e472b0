"""Boundaries that the network alone gets wrong, on encoded video."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from streamseg import analyze
from streamseg.analysis.shots.slides import is_slide_change
from streamseg.media.synthetic import encode_video
from tests.support.events import filter_events, get_boundary_frames
from tests.support.video import generate_shots

SLIDES = [
    ["Annual report", "Revenue grew in spring", "Costs were level"],
    ["Open problems", "Two servers are too old", "Backups take all night", "The office is small"],
    ["Schedule", "Order the new hardware", "Move in September"],
    ["Summary of risks", "Prices may rise again", "Few people applied", "Rent is due"],
]
LIGHT_GAINS = 0.9 * np.eye(3) + 0.1


def render_slide(lines, background="white", color="black"):
    image = Image.new("RGB", (320, 180), background)
    for row, line in enumerate(lines):
        position = (35, 35 + 22 * row) if row else (20, 15)
        ImageDraw.Draw(image).text(position, line, color, font_size=12 if row else 18)
    return np.asarray(image)


@pytest.fixture
def analyze_frames(tmp_path):
    def analyze_frames(frames, fps=25, **encoding):
        encode_video(tmp_path / "video.mp4", frames, fps, **encoding)
        return list(analyze(tmp_path / "video.mp4"))

    return analyze_frames


@pytest.mark.parametrize("colors", [("white", "black"), ("navy", "white"), ("tan", "saddlebrown")])
def test_each_slide_is_a_shot(analyze_frames, colors):
    frames = [frame for lines in SLIDES for frame in [render_slide(lines, *colors)] * 35]
    assert get_boundary_frames(analyze_frames(frames)) == [35, 70, 105]


def test_added_text_is_not_a_slide_change():
    empty, first, second = (
        np.asarray(Image.fromarray(render_slide(lines)).convert("F").resize((128, 72)))
        for lines in (SLIDES[1][:1], SLIDES[1], SLIDES[3])
    )
    assert is_slide_change(first, second)
    assert not is_slide_change(empty, first)


@pytest.mark.parametrize("content", ["scenes", "slides"])
def test_one_frame_per_image_is_cut_without_delay(analyze_frames, content):
    frames = generate_shots([1] * 4) if content == "scenes" else [render_slide(lines) for lines in SLIDES]
    starts = filter_events(analyze_frames(frames, times=[0, 4, 6, 13]), "shot.start")[1:]
    assert [(start.frame, start.seen_frame) for start in starts] == [(1, 1), (2, 2), (3, 3)]


def test_one_shot_at_one_frame_a_second_has_no_cut(analyze_frames):
    assert get_boundary_frames(analyze_frames(generate_shots([150])[::25], fps=1)) == []


@pytest.mark.parametrize(
    ("gains", "period"), [(LIGHT_GAINS, 11), (np.array([[1.4], [0.3]]), 2)], ids=["colored", "strobe"]
)
def test_changing_light_neither_adds_nor_hides_a_cut(analyze_frames, gains, period):
    frames = [
        np.clip(frame * gains[index // period % len(gains)], 0, 255).astype(np.uint8)
        for index, frame in enumerate(generate_shots([44, 20], scenes=[2, 3]))
    ]
    assert get_boundary_frames(analyze_frames(frames)) == [44]


def test_a_title_card_on_black_is_a_shot(analyze_frames):
    card = render_slide(["", "", "                      Chapter 2"], "black", "white")
    frames = generate_shots([30, 30])
    assert get_boundary_frames(analyze_frames(frames[:30] + [card] * 26 + frames[30:])) == [30, 56]


@pytest.mark.parametrize("weights", [(1, 1), (0.3, 0.6, 0.9, 1)])
def test_a_white_flash_between_two_shots_is_one_cut_at_its_end(analyze_frames, weights):
    frames = generate_shots([44, 20], scenes=[0, 1])
    for index, weight in enumerate(weights, 44 - len(weights)):
        frames[index] = (frames[index] * (1.0 - weight) + 255 * weight).astype(np.uint8)
    assert get_boundary_frames(analyze_frames(frames)) == [44]
