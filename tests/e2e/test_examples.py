"""Each example, run as its header comment describes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import av
import pytest

from tests.support.cli import parse_events, run_streamseg, start_streamseg, write_three_shots
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.transport_stream import CUEI, create_splice_insert, insert_cues

EXAMPLES = Path(__file__).parents[2] / "examples"
GUIDE = EXAMPLES.parent / "docs/guides/pipelines.md"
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


def write_program(ffmpeg, path, options):
    """6 s of video, whose audio is silent from 2 s on."""
    graph = "testsrc2=s=64x36:d=6;aevalsrc='0.1*sin(2764*t)*lt(t,2)':d=6"
    command = [
        ffmpeg,
        "-v",
        "error",
        "-filter_complex",
        graph,
        "-c:v",
        "libx264",
        "-bf",
        "0",
        *options.split(),
    ]
    subprocess.run([*command, path], check=True)
    return path


def assert_silence_start(events):
    start = next(event for event in events if event["type"] == "condition.start")
    assert (start["condition"], start["time"]) == ("silence", pytest.approx(2, abs=0.15))


def test_ffmpeg_pipes_audio_that_mpegts_cannot_hold(ffmpeg, tmp_path):
    path = write_program(ffmpeg, tmp_path / "a.mov", "-c:a pcm_s16le")
    assert_silence_start(
        parse_events(run_streamseg(path, "--json", "--silence-after", 1, command=PIPE).stdout)
    )


@pytest.mark.parametrize(("document", "program_info"), [("example", CUEI), ("guide", b"")])
def test_srt_pipe_carries_cues_and_audio(ffmpeg, tmp_path, document, program_info):
    path = write_program(ffmpeg, tmp_path / "a.ts", "-c:a aac -output_ts_offset 5000")
    with av.open(path) as container:
        sections = {25: create_splice_insert(7, container.streams.video[0].start_time + 3 * 90_000)}
    path.write_bytes(insert_cues(path.read_bytes(), 1, 0x100, sections, program_info=program_info))
    address = f"srt://{HOST}:{find_free_port()}"
    url, command = f"{address}?connect_timeout=20000", PIPE
    if document == "guide":
        (line,) = re.findall(r"^ffmpeg .*srt://.*", GUIDE.read_text(), re.MULTILINE)
        command = ["bash", "-c", line.replace("srt://encoder:9000", '"$0"') + ' "$@"']
    # SRT discards undelivered data when the sender closes, so the sender stays open for 3 s after the file.
    sender = [
        ffmpeg,
        *[
            "-nostdin",
            "-v",
            "error",
            "-follow",
            "1",
            "-rw_timeout",
            "3000000",
            "-probesize",
            "32",
            "-f",
            "data",
            "-i",
        ],
        path,
    ]
    with start_streamseg(
        *["-map", "0", "-c", "copy", "-f", "data"], f"{address}?mode=listener", command=sender
    ):
        events = parse_events(run_streamseg(url, "--json", "--silence-after", 1, command=command).stdout)
    assert [(event["id"], event["splice_time"]) for event in events if event["type"] == "cue"] == [(7, 3)]
    assert_silence_start(events)
