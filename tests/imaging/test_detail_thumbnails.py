import av
import numpy as np
import pytest

from streamseg.imaging.downscaling import Downscaler
from streamseg.imaging.frame import AnalysisFrame
from streamseg.imaging.letterbox import Letterbox
from streamseg.imaging.masks import IgnoreMask
from tests.support.video import generate_shots


@pytest.fixture(scope="module")
def stripes():
    """512 x 288 with one-pixel stripes, between black bars of 32 rows."""
    pixels = np.zeros((288, 512, 3), np.uint8)
    pixels[32:-32, ::2] = (255, 200, 100)
    return pixels


@pytest.fixture(scope="module")
def thumbnail(stripes):
    downscaler = Downscaler()
    detail = downscaler.downscale_array(stripes, "rgb24", (512, 288))
    return downscaler.downscale_array(stripes, "rgb24")._replace(detail=detail)


@pytest.mark.parametrize("size", [(320, 180), (225, 99)])
@pytest.mark.parametrize("format", ["yuv420p", "bgra"])
def test_rotated_frame_and_array_give_the_same_result_at_any_size(format, size):
    rgb, (width, height) = generate_shots([1], size=(640, 360))[0], size
    expected = Downscaler().downscale_array(rgb, "rgb24", size)
    frame = av.VideoFrame.from_ndarray(np.rot90(rgb, -1).copy(), "rgb24").reformat(format=format)
    actual = Downscaler().downscale_frame(frame, 90, size)
    assert (actual.luma.shape, actual.chroma.shape) == ((height, width), (2, height // 2, width // 2))
    assert abs(actual.luma - expected.luma).mean() < 1.5
    assert abs(actual.chroma - expected.chroma).mean() < 2


def test_large_sizes_read_the_detail_inside_the_letterbox(stripes, thumbnail):
    frame = AnalysisFrame(None, thumbnail, Letterbox(rows=8))
    expected = stripes[32:-32] @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(frame.resample_luma(224, 512), expected, atol=0.01)


def test_only_sizes_above_the_thumbnail_read_the_detail(thumbnail):
    detail = thumbnail.detail._replace(luma=thumbnail.detail.luma * 0, chroma=thumbnail.detail.chroma * 0)
    frame = AnalysisFrame(None, thumbnail._replace(detail=detail), Letterbox())
    assert frame.to_rgb(128, 72).any()
    assert not frame.to_rgb(129, 72).any()
    assert not frame.to_rgb(128, 73).any()


def test_ignored_regions_are_masked_in_the_detail(thumbnail):
    detail = IgnoreMask([(0, 0, 0.5, 1)]).apply(thumbnail).detail
    assert not detail.luma[:, :256].any() and not detail.chroma[..., :128].any()
    assert np.array_equal(detail.luma[:, 256:], thumbnail.detail.luma[:, 256:])
