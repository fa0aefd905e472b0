"""Each example, run as its header comment describes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import parse_events, run_streamseg, start_streamseg, write_three_shots
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port

EXAMPLES = Path(__file__).parents[2] / "examples"
PIPE = [EXAMPLES / "ffmpeg_pipe.sh"]


@pytest.fixture
def clip(tmp_path):
    return write_three_shots(tmp_path / "clip.mp4")


@pytest.fixture
def ffmpeg(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return require_program("ffmpeg")


def parse_shot_start_frames(output):
    return [event["frame"] for event in parse_events(output) if event["type"] == "shot.start"]


@pytest.mark.parametrize("name", ["opencv_loop.py", "pyav_loop.py"])
def test_a_loop_prints_the_shots(name, clip):
    result = run_streamseg(clip, command=[sys.executable, EXAMPLES / name])
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [
        "frame 0 at 0.00 s: start",
        "frame 30 at 1.20 s: cut",
        "frame 55 at 2.20 s: cut",
    ]


def test_ffmpeg_pipes_a_file_in(ffmpeg, clip):
    result = run_streamseg(clip, "--json", command=PIPE)
    assert result.returncode == 0, result.stderr
    assert parse_shot_start_frames(result.stdout) == [0, 30, 55]


def test_ffmpeg_pipes_srt_in(ffmpeg, clip):
    url = f"srt://{HOST}:{find_free_port()}"
    sender = [ffmpeg, "-nostdin", "-v", "error", "-re", "-stream_loop", "1", "-i", clip]
    with start_streamseg(
        "-c", "copy", "-f", "mpegts", f"{url}?mode=listener", command=sender, stdout=subprocess.DEVNULL
    ):
        result = run_streamseg(f"{url}?connect_timeout=20000", "--json", command=PIPE)
    assert parse_shot_start_frames(result.stdout)[:3] == [0, 30, 55], result.stderr
