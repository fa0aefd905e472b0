"""Detail thumbnails and snapshots from the source reader."""

from io import BytesIO
from itertools import groupby

import numpy as np
import pytest
from PIL import Image

from streamseg.imaging.downscaling import DetailRequest
from streamseg.media.buffer import WeightedBuffer
from tests.support.media import read_samples, run_ffmpeg
from tests.support.video import generate_shots, write_video

REQUEST = DetailRequest(320, 180, interval=0.6)  # 15 frames, which does not divide a GOP
FRAME_COUNT = 160


@pytest.fixture(scope="module")
def frames():
    return generate_shots([FRAME_COUNT], size=(320, 180))


@pytest.fixture(scope="module")
def video(frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("detail") / "video.mp4", frames)


def list_detail_frames(samples):
    return [sample.position.frame for sample in samples if sample.image.detail]


def list_first_frames_of_intervals(samples):
    frame_numbers = (sample.position.frame for sample in samples)
    return [next(group) for _, group in groupby(frame_numbers, lambda frame: frame // 15)]


def test_no_detail_without_a_request(video):
    assert list_detail_frames(read_samples(video)) == []


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("suffix", [".mp4", ".ts", ".h264"])
def test_first_frame_of_each_interval_has_detail(video, tmp_path, suffix, threads):
    remuxed = run_ffmpeg(video, "-c copy", tmp_path / f"remuxed{suffix}")
    samples = read_samples(remuxed, detail=REQUEST, threads=threads)
    assert list_detail_frames(samples) == list(range(0, FRAME_COUNT, 15))


@pytest.mark.parametrize("arguments", [{}, {"profile": "camera"}, {"profile": "camera", "is_live": True}])
def test_detail_goes_to_an_analysed_frame_when_frames_are_skipped(video, monkeypatch, arguments):
    samples = read_samples(video, detail=REQUEST, **arguments)
    assert len(samples) < FRAME_COUNT
    assert list_detail_frames(samples) == list_first_frames_of_intervals(samples)


def test_zero_interval_selects_every_frame_and_leaves_thumbnails_unchanged(video, frames):
    samples = read_samples(video, detail=REQUEST._replace(interval=0), decode_all=True)
    for sample, expected, frame in zip(samples, read_samples(video, decode_all=True), frames, strict=True):
        assert np.array_equal(sample.image.luma, expected.image.luma)
        assert abs(sample.image.detail.luma - frame @ [0.299, 0.587, 0.114]).mean() < 4


def test_reduced_resolution_decoding_keeps_the_requested_resolution(tmp_path):
    stripes = np.zeros((720, 1280, 3), np.uint8)
    stripes[:, ::2] = 255
    video = write_video(tmp_path / "stripes.avi", [stripes] * 2, codec="mjpeg", pix_fmt="yuvj420p")
    luma = read_samples(video, detail=DetailRequest(1280, 720, 1))[0].image.detail.luma
    assert luma[:, ::2].mean() - luma[:, 1::2].mean() > 200


def test_buffer_weights_include_detail_bytes(video, monkeypatch):
    weights, put = [], WeightedBuffer.put

    def record_weight(buffer, item, weight, is_urgent):
        weights.append(weight)
        put(buffer, item, weight, is_urgent)

    monkeypatch.setattr(WeightedBuffer, "put", record_weight)
    weights_per_byte = []
    for request in (None, DetailRequest(640, 360, 0.6)):
        weights.clear()
        thumbnails = [sample.image for sample in read_samples(video, detail=request)]
        thumbnails += [thumbnail.detail for thumbnail in thumbnails if thumbnail.detail]
        weights_per_byte.append(sum(weights) / sum(t.luma.nbytes + t.chroma.nbytes for t in thumbnails))
    assert weights_per_byte[1] == pytest.approx(weights_per_byte[0], rel=0.1)


def test_on_snapshot_is_called_once_per_second(video):
    encoders = []
    read_samples(video, on_snapshot=encoders.append)
    assert len(encoders) == 7
    assert Image.open(BytesIO(encoders[-1]())).size == (320, 180)
