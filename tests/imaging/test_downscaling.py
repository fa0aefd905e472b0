import av
import numpy as np
import pytest

from streamseg.imaging.downscaling import Downscaler
from streamseg.imaging.hog import compute_hog
from streamseg.imaging.resample import resample_image
from tests.support.video import generate_shots


@pytest.fixture(scope="module")
def rgb():
    return generate_shots([1], size=(640, 360))[0]


def test_array_is_downscaled_to_block_means(rgb):
    luma = (rgb @ [0.299, 0.587, 0.114]).reshape(72, 5, 128, 5).mean(axis=(1, 3))
    np.testing.assert_allclose(Downscaler().downscale_array(rgb, "rgb24").luma, luma, atol=0.01)


@pytest.mark.parametrize(
    "format",
    [
        "yuv420p",
        "yuvj422p",
        "yuv444p12le",
        "yuva420p",
        "yuv420p10be",
        "yuv410p",
        "nv12",
        "nv21",
        "p010le",
        "yuyv422",
        "bgra",
        "gbrp",
        "rgb48le",
    ],
)
def test_every_pixel_format_gives_the_same_thumbnail(rgb, format):
    expected = Downscaler().downscale_array(rgb, "rgb24")
    thumbnail = Downscaler().downscale_frame(av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=format))
    assert abs(thumbnail.luma - expected.luma).mean() < 1.5
    assert abs(thumbnail.chroma - expected.chroma).mean() < 2


def test_rotated_frame_is_made_upright(rgb):
    rotated = av.VideoFrame.from_ndarray(np.rot90(rgb, -1).copy(), "rgb24").reformat(format="yuv420p")
    assert (
        abs(
            Downscaler().downscale_frame(rotated, 90).luma - Downscaler().downscale_array(rgb, "rgb24").luma
        ).mean()
        < 1
    )


def test_resampling_takes_area_means():
    image, out = np.random.default_rng(0).random((14, 20), np.float32), np.empty((4, 6), np.float32)
    resample_image(image, 2.0, 3.0, out)
    upsampled = image[2:-2, 3:-3].repeat(4, axis=0).repeat(6, axis=1)
    np.testing.assert_allclose(out, upsampled.reshape(4, 10, 6, 14).mean(axis=(1, 3)), rtol=1e-5)


def test_hog_matches_numpy_reference():
    image = np.random.default_rng(0).random((42, 62), np.float32).cumsum(axis=1)
    dy, dx = image[2:, 1:-1] - image[:-2, 1:-1], image[1:-1, 2:] - image[1:-1, :-2]
    bin_position = np.arctan2(dy, dx) % np.pi / np.pi * 4
    weights = np.clip(1 - abs((bin_position[..., None] - np.arange(4) + 2) % 4 - 2), 0, 1)
    expected = (np.hypot(dy, dx)[..., None] * weights).reshape(2, 20, 3, 20, 4).mean(axis=(1, 3))
    np.testing.assert_allclose(compute_hog(image, 2, 3, 4), expected, atol=0.01 * expected.max())
