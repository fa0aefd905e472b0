"""A multiplex whose program 7 has cues, silence and bars, and whose program 3 has none of them."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from streamseg import analyze
from tests.support.cli import run_streamseg
from tests.support.events import filter_events
from tests.support.transport_stream import (
    PACKET_BYTES,
    create_section,
    create_splice_insert,
    create_time_signal,
    insert_cues,
)
from tests.support.waiting import wait_until

DURATION_SECONDS = 20
FPS = 25
TICKS_PER_FRAME = 3600
FILTER_GRAPH = (
    "testsrc2=s=128x72:d=20[a];sine=440:d=20,asetnsamples=1152[b];"
    "testsrc=s=256x144:d=9[x];smptebars=s=256x144:d=4[y];testsrc2=s=256x144:d=7[z];[x][y][z]concat=3[c];"
    "aevalsrc='0.1*sin(2764*t)*not(between(t,9,13))':d=20:s=48000,asetnsamples=1152[d]"
)


@pytest.fixture(scope="module")
def multiplex(tmp_path_factory):
    """The path, and the PTS of program 7's first frame."""
    path = tmp_path_factory.mktemp("chain") / "mux.ts"
    options = "-map [a] -map [b] -map [c] -map [d] -c:v libx264 -preset veryfast -pix_fmt yuv420p -g 25"
    options += " -c:a mp2 -b:a 64k -output_ts_offset 5000 -program program_num=3:title=One:st=0:st=1"
    options += " -program program_num=7:title=Two:st=2:st=3"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-filter_complex", FILTER_GRAPH, *options.split(), path], check=True
    )
    with av.open(path) as container:
        first_pts = container.streams.video[1].start_time
    out = create_splice_insert(41, first_pts + 225 * TICKS_PER_FRAME - 500, seconds=4, adjustment=500)
    sections = {
        50: create_section(0),
        190: out,
        200: out,
        210: out[:-1] + bytes([out[-1] ^ 1]),
        300: create_time_signal(first_pts + 325 * TICKS_PER_FRAME, (42, 0x35, None)),
        340: create_splice_insert(43, is_cancelled=True),
        360: create_splice_insert(44),
    }
    path.write_bytes(insert_cues(path.read_bytes(), 7, 0x102, sections))
    return path, first_pts


def summarize_signals(events):
    return sorted(
        (event.type, str(event.id) if event.type == "cue" else event.condition, event.pts)
        for event in events
        if event.type == "cue" or getattr(event, "condition", None) in ("silence", "bars")
    )


def test_cues_of_the_selected_program(multiplex):
    path, first_pts = multiplex
    out, back, cancellation, immediate = filter_events(analyze(path, program=7), "cue")
    assert (out.id, out.direction, out.duration, out.pts) == (41, "out", 4, first_pts + 225 * TICKS_PER_FRAME)
    assert (out.splice_time, out.frame) == (pytest.approx(9), pytest.approx(190, abs=5))
    assert (back.command, back.id, back.direction, back.splice_time) == ("time_signal", 42, "in", 13)
    assert (cancellation.id, cancellation.cancelled, cancellation.immediate) == (43, True, False)
    assert (immediate.immediate, immediate.frame) == (True, pytest.approx(360, abs=5))
    assert immediate.pts == first_pts + immediate.frame * TICKS_PER_FRAME


def test_default_is_the_first_program(multiplex):
    events = list(analyze(multiplex[0], silence_after=2))
    assert (events[0].program, events[0].width) == (3, 128)
    assert summarize_signals(events) == []


def test_commands_name_the_programs(multiplex):
    path = multiplex[0]
    assert "program 3 of 3 (One), 7 (Two)" in run_streamseg("check", path).stdout
    table = run_streamseg("run", path, "--program", "7").stdout
    assert "program 7 of 3, 7" in table
    assert f"splice_insert 41, out, at PTS {multiplex[1] + 225 * TICKS_PER_FRAME}, for 4 s" in table
    result = run_streamseg("check", path, "--program", "5", "--json")
    assert json.loads(result.stdout)["reason"] == "has no program 5 with video; its programs are 3, 7"


def test_stills_and_clips_are_of_the_selected_program(multiplex, tmp_path):
    for command in ("stills", "split"):
        arguments = "--program", "7", "--start", "10", "--end", "12", "-o", tmp_path / command
        assert run_streamseg(command, multiplex[0], *arguments).returncode == 0
    with Image.open(next((tmp_path / "stills").iterdir())) as image:
        assert image.size == (256, 144)
    with av.open(next((tmp_path / "split").iterdir())) as clip:
        assert (clip.streams.video[0].cctx.width, len(clip.streams.audio)) == (256, 1)
        assert max(np.abs(frame.to_ndarray()).max() for frame in clip.decode(audio=0)) < 1e-3


def find_free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_bound(port):
    wait_until(lambda: f"0100007F:{port:04X} " in Path("/proc/net/udp").read_text(), 60)


def test_receivers_that_join_at_different_times_agree_on_pts(multiplex):
    path, first_pts = multiplex
    data, size = path.read_bytes(), 7 * PACKET_BYTES
    ports = []

    def receive_events(port):
        url = f"udp://127.0.0.1:{port}?localaddr=127.0.0.1"
        events = []
        for event in analyze(url, program=7, silence_after=2, timeout=3):
            if event.type == "stream.down" and events:
                return events
            events += [] if event.type == "stream.down" else [event]

    with ThreadPoolExecutor(2) as pool, socket.socket(type=socket.SOCK_DGRAM) as sender:
        futures = []
        for offset in range(0, len(data), size):
            if offset >= len(futures) * len(data) * 0.17 and len(futures) < 2:
                ports.append(find_free_udp_port())
                futures.append(pool.submit(receive_events, ports[-1]))
                wait_until_bound(ports[-1])
            for port in ports:
                sender.sendto(data[offset : offset + size], ("127.0.0.1", port))
            time.sleep(DURATION_SECONDS / 8 * size / len(data))
        early, late = (future.result() for future in futures)

    assert late[0].pts - early[0].pts >= FPS * TICKS_PER_FRAME
    assert summarize_signals(early) == summarize_signals(late)
    frames = {
        (kind, name): (pts - first_pts) / TICKS_PER_FRAME for kind, name, pts in summarize_signals(late)
    }
    assert (frames["cue", "41"], frames["cue", "42"]) == (225, 325)
    for condition in ("silence", "bars"):
        assert frames["condition.start", condition] == pytest.approx(225, abs=2)
        assert frames["condition.end", condition] == pytest.approx(325, abs=2)
    for events in (early, late):
        cuts = [event.pts for event in filter_events(events, "shot.start")[1:]]
        assert cuts == [first_pts + frame * TICKS_PER_FRAME for frame in (225, 325)]
