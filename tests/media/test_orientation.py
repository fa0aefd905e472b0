"""Mirrored and lossless video."""

from io import BytesIO

import av
import numpy as np
import pytest
from PIL import Image

from streamseg import analyze
from streamseg.imaging.downscaling import DetailRequest
from tests.support.events import get_boundary_frames
from tests.support.media import read_samples
from tests.support.video import generate_shots


def write_frames(path, images, codec, pixel_format, rotation=None, **flips):
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, 25, options={"strict": "-1"})
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = images[0].shape[:2], pixel_format
        if rotation is not None:
            stream.set_display_rotation(rotation, **flips)
        for image in images:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        output.mux(stream.encode())
    return path


def compute_quadrant_means(image):
    return [quadrant.mean() for half in np.array_split(image, 2) for quadrant in np.array_split(half, 2, 1)]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("flip", ["hflip", "vflip"])
def test_mirrored_video_is_upright_in_thumbnails_and_snapshots(tmp_path, rotation, flip):
    upright = np.kron([[30, 90], [150, 210]], np.ones((48, 80))).astype(np.uint8)[..., None].repeat(3, 2)
    stored = np.rot90(np.flip(upright, int(flip == "hflip")), -rotation // 90)
    video = write_frames(tmp_path / "video.mp4", [stored] * 3, "libx264", "yuv420p", rotation, **{flip: True})
    encoders = []
    thumbnail = read_samples(video, detail=DetailRequest(160, 96, 0), on_snapshot=encoders.append)[0].image
    snapshot = np.asarray(Image.open(BytesIO(encoders[0]())))
    assert snapshot.shape == upright.shape
    for image in (thumbnail.luma, thumbnail.detail.luma, snapshot):
        assert compute_quadrant_means(image) == pytest.approx([30, 90, 150, 210], abs=6)


@pytest.mark.parametrize("pixel_format", ["yuvj420p", "bgr24"])
def test_lossless_jpeg_is_read(tmp_path, pixel_format):
    # Large enough for a lossy JPEG to be decoded at a reduced resolution.
    images = [image.repeat(4, 0).repeat(4, 1) for image in generate_shots([14, 8], size=(192, 108))]
    video = write_frames(tmp_path / "video.avi", images, "ljpeg", pixel_format)
    assert get_boundary_frames(list(analyze(video))) == [14]
