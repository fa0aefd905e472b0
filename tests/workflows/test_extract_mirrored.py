"""Stills and clips of video whose display matrix mirrors it."""

import av
import numpy as np
import pytest
from PIL import Image

from streamseg import analyze
from streamseg.outputs.exports.excerpts import list_shot_excerpts
from streamseg.outputs.exports.shots import ShotList
from streamseg.workflows.extract import write_clips, write_stills


def read_display_matrix(path):
    with av.open(path) as container:
        return container.streams.video[0].codec_context.coded_side_data.get("display_matrix")


@pytest.mark.parametrize(
    ("rotation", "hflip", "vflip", "expected_corner"),
    [
        (0, True, False, (0, -1)),
        (0, False, True, (-1, 0)),
        (90, True, False, (-1, -1)),
        (90, False, True, (0, 0)),
    ],
)
def test_stills_and_clips_are_mirrored_like_the_video(tmp_path, rotation, hflip, vflip, expected_corner):
    video, still, clip = tmp_path / "a.mp4", tmp_path / "still.png", tmp_path / "clip.mp4"
    image = np.full((72, 128, 3), 60, np.uint8)
    image[:24, :24] = 255  # the top left corner as coded
    with av.open(video, "w") as output:
        stream = output.add_stream("libx264", 25, width=128, height=72)
        stream.set_display_rotation(rotation, hflip=hflip, vflip=vflip)
        for _ in range(10):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        output.mux(stream.encode(None))
    events = list(analyze(video))
    shots = ShotList("a", lambda: iter(events), video)
    (excerpt,) = list_shot_excerpts(shots)
    assert [*write_stills(shots, {still: excerpt}), *write_clips(shots, {clip: excerpt}, 18)] == [still, clip]
    with Image.open(still) as opened:
        luma = np.asarray(opened.convert("L"))
    assert luma.shape == ((128, 72) if rotation else (72, 128)) and luma[expected_corner] > 200
    assert read_display_matrix(clip) == read_display_matrix(video)
