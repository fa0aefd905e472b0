import numpy as np
import pytest
from PIL import Image

from streamseg.core.tag_summaries import TagSummary
from streamseg.outputs.tag_lists import render_contact_sheet
from tests.support.cli import run_streamseg
from tests.support.video import write_video


def render_caption(name):
    return render_contact_sheet([TagSummary("t1", name, 1, False)], [[]], {}, one_row_per_tag=False).tobytes()


@pytest.mark.parametrize("character", "\u2013ßłЖΩ")
def test_a_character_is_not_drawn_as_the_missing_glyph(character):
    assert render_caption(character) != render_caption("\U0010fffd")


def test_long_names_that_differ_at_the_end_look_different():
    name = "Studio am Hauptbahnhof, zweite Etage \u2013 Kamera 1"
    assert render_caption(name) != render_caption(f"{name}2")


def test_thumbnails_keep_the_aspect_ratio_of_their_stream(tmp_path):
    random = np.random.default_rng(0)
    videos = [
        write_video(tmp_path / f"{name}.mp4", [random.integers(150, 250, shape, np.uint8)] * 20)
        for name, shape in [("portrait", (320, 180, 3)), ("wide", (100, 400, 3))]
    ]
    assert run_streamseg("run", *videos, "--state", tmp_path / "state").returncode == 0
    assert (
        run_streamseg("tags", "sheet", tmp_path / "sheet.png", "--state", tmp_path / "state").returncode == 0
    )
    is_bright = np.asarray(Image.open(tmp_path / "sheet.png").convert("L")) > 100
    cells = [is_bright[8:134, left : left + 224] for left in range(8, is_bright.shape[1], 232)]
    assert {(cell.any(axis=0).sum(), cell.any(axis=1).sum()) for cell in cells} == {(71, 126), (224, 56)}
