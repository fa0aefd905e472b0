"""The thumbnails of a report."""

import base64
import re
from io import BytesIO

import numpy as np
from PIL import Image

from tests.support.cli import run_streamseg
from tests.support.video import generate_shots, write_video


def test_a_shot_whose_only_keyframe_is_black_gets_a_thumbnail_of_its_content(tmp_path):
    frames = generate_shots([100])
    video = write_video(tmp_path / "film.mp4", [np.zeros_like(frames[0]), *frames], gop=250)
    assert run_streamseg("run", video, "--export", tmp_path / "report.html").returncode == 0
    [encoded_jpeg] = re.findall(r"/9j/[A-Za-z0-9+/=]{200,}", (tmp_path / "report.html").read_text())
    thumbnail = np.asarray(Image.open(BytesIO(base64.b64decode(encoded_jpeg))), int)
    assert min(np.abs(thumbnail - frame).mean() for frame in frames[30:71]) < 6
