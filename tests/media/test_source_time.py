"""`pts`, `source_utc` and discontinuities, against values that are read from or written to the raw bytes."""

import csv
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice, pairwise
from pathlib import Path

import av
import pytest

from streamseg import Segmenter, Settings, analyze
from streamseg.core.sources import parse_source
from streamseg.core.stats import StreamStats
from streamseg.core.timeline import START_POSITION
from streamseg.media.reader import SourceReader
from streamseg.outputs.exports.scene_list import render_scene_list
from streamseg.outputs.exports.shots import ShotList
from streamseg.storage.tags.library import read_library
from tests.support.cli import run_streamseg
from tests.support.http_origin import HttpOrigin, create_hls_files
from tests.support.media import read_samples, run_ffmpeg
from tests.support.rtsp_origin import TICKS_PER_FRAME, build_interleaved_packets, serve_rtsp
from tests.support.servers import HOST, MediaServer, find_free_port
from tests.support.video import generate_shots, write_video

MODULUS, FRAME_COUNT, CUT_FRAMES = 2**33, 100, (30, 70)
FIRST_UTC = 1_700_000_000
PES_HEADER = re.compile(rb"\x00\x00\x01\xe0..[\x80-\x8f][\x80\xc0].(.{5})", re.DOTALL)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("source_time") / "video.mp4"
    return write_video(path, generate_shots([30, 40, 30], size=(160, 90)), gop=25, options={"bf": "2"})


def get_offset_option(first_pts):
    return f"-output_ts_offset {first_pts / 90000:.6f}"


def write_transport_stream(video, path, first_pts):
    return run_ffmpeg(video, f"-c copy -mpegts_copyts 1 {get_offset_option(first_pts)}", path)


def read_pes_timestamps(data):
    """The PTS fields of the video, in display order."""
    fields = [int.from_bytes(field) for field in PES_HEADER.findall(data)]
    values = [(f >> 33 & 7) << 30 | (f >> 17 & 0x7FFF) << 15 | f >> 1 & 0x7FFF for f in fields]
    return sorted(values, key=lambda value: (value - values[0]) % MODULUS)


def list_positions(samples):
    return [position for sample in samples for position in (*sample.skipped, sample.position)]


def select_events(events, event_type):
    return [event for event in events if event.type == event_type]


@contextmanager
def open_live_reader(url):
    reader = SourceReader(parse_source(url), Settings(timeout=20), StreamStats("a"), threads=1, is_live=True)
    with closing(reader):
        yield reader


def iter_live_samples(reader):
    assert reader.wait_for_first_frame()
    return reader.iter_samples(START_POSITION)


def assert_receivers_agree(first_samples, second_samples):
    """Frames with equal `pts` have equal pixels, although their frame numbers differ."""
    first_by_pts = {sample.position.pts: sample for sample in first_samples}
    pairs = [(first_by_pts[s.position.pts], s) for s in second_samples if s.position.pts in first_by_pts]
    assert len(pairs) >= 10
    for first, second in pairs:
        assert first.position.frame != second.position.frame
        assert first.position.source_utc == pytest.approx(second.position.source_utc, abs=1e-3)
        assert (first.image.luma == second.image.luma).all()


@pytest.mark.parametrize("frames_before_wrap", [50, FRAME_COUNT])
def test_events_carry_the_sent_pts_and_a_wrap_is_no_discontinuity(video, tmp_path, frames_before_wrap):
    path = write_transport_stream(video, tmp_path / "a.ts", MODULUS - frames_before_wrap * TICKS_PER_FRAME)
    expected = read_pes_timestamps(path.read_bytes())
    assert (expected[-1] < expected[0]) == (frames_before_wrap < FRAME_COUNT)
    expected.append((expected[-1] + TICKS_PER_FRAME) % MODULUS)
    events = list(analyze(path))
    assert [event.pts for event in events] == [expected[event.frame] for event in events]
    assert (events[0].time_base, events[-1].frame) == ("1/90000", FRAME_COUNT)
    assert not select_events(events, "stream.discontinuity")
    for segment in select_events(events, "window.segments")[0].segments:
        assert (segment.start_pts, segment.end_pts) == (
            expected[segment.start_frame],
            expected[segment.end_frame],
        )
    rows = csv.DictReader(render_scene_list([ShotList("a", lambda: iter(events), None)]))
    edges = [expected[frame] for frame in (0, *CUT_FRAMES, FRAME_COUNT)]
    assert [(int(row["Start PTS"]), int(row["End PTS"])) for row in rows] == list(pairwise(edges))


@pytest.mark.parametrize("jump_seconds", [-4, 3600])
def test_a_splice_is_a_discontinuity(video, tmp_path, jump_seconds):
    first, second = (
        write_transport_stream(video, tmp_path / f"{seconds}s{index}.ts", seconds * 90000).read_bytes()
        for index, seconds in enumerate((1000, 1004 + jump_seconds))
    )
    (path := tmp_path / "spliced.ts").write_bytes(first + second)
    expected = read_pes_timestamps(first) + read_pes_timestamps(second)
    *events, _ = analyze(path)
    (event,) = select_events(events, "stream.discontinuity")
    assert (event.frame, event.time, event.jump) == (FRAME_COUNT, 4, jump_seconds)
    assert (event.previous_pts, event.pts) == (expected[FRAME_COUNT - 1], expected[FRAME_COUNT])
    starts = select_events(events, "shot.start")
    assert [start.pts for start in starts] == [expected[frame] for frame in (0, 30, 70, 100, 130, 170)]
    first_position = read_samples(path, start="4.5")[0].position
    assert (first_position.frame, first_position.pts) == (113, expected[113])


def test_skipped_frames_have_pts(video, tmp_path):
    path = write_transport_stream(video, tmp_path / "a.ts", MODULUS - 50 * TICKS_PER_FRAME)
    samples = read_samples(path, profile="camera")
    assert any(sample.skipped for sample in samples)
    assert [position.pts for position in list_positions(samples)] == read_pes_timestamps(path.read_bytes())


def test_a_format_without_timestamps_has_null_pts(video, tmp_path):
    events = list(analyze(run_ffmpeg(video, "-c:v mjpeg", tmp_path / "a.mjpeg")))
    assert {event.pts for event in events} == {events[0].time_base} == {None}


def test_stored_shots_have_pts(video, tmp_path):
    path = write_transport_stream(video, tmp_path / "a.ts", 900_000)
    assert run_streamseg("run", path, "--state", tmp_path / "state").returncode == 0
    expected = read_pes_timestamps(path.read_bytes())
    shots = read_library(None, tmp_path / "state").shots
    assert [shot.pts for shot in shots] == [expected[frame] for frame in (0, *CUT_FRAMES)]


def test_a_segmenter_passes_on_the_pts_of_pyav_frames(video):
    segmenter = Segmenter()
    with av.open(video) as container:
        frames = list(container.decode(video=0))
    events = [event for frame in frames for event in segmenter.push(frame)] + segmenter.flush()
    expected = [frame.pts for frame in frames] + [frames[-1].pts + frames[-1].duration]
    assert [event.pts for event in events] == [expected[event.frame] for event in events]
    assert {event.pts for event in Segmenter().push(frames[0].to_ndarray(format="rgb24"))} == {None}


def test_udp_receivers_that_join_before_and_after_a_wrap_agree(video, tmp_path):
    looped = tmp_path / "looped.ffconcat"
    (tmp_path / "part.mp4").write_bytes(video.read_bytes())
    looped.write_text("ffconcat version 1.0\n" + "file part.mp4\n" * 30)
    data = write_transport_stream(looped, tmp_path / "a.ts", MODULUS - 200 * TICKS_PER_FRAME).read_bytes()
    expected, ports = read_pes_timestamps(data), [find_free_port(), find_free_port()]

    def receive_samples(port):
        with open_live_reader(f"udp://{HOST}:{port}") as reader:
            return list(islice(iter_live_samples(reader), 500 if port == ports[0] else 100))

    with ThreadPoolExecutor() as executor, socket.socket(type=socket.SOCK_DGRAM) as sender:
        futures = [executor.submit(receive_samples, port) for port in ports]
        while not all(f":{port:04X} " in Path("/proc/net/udp").read_text() for port in ports):
            assert not any(future.done() for future in futures)
            time.sleep(0.01)
        for offset in range(0, len(data), 1316):
            for port in ports if offset > len(data) // 10 else ports[:1]:
                sender.sendto(data[offset : offset + 1316], (HOST, port))
            time.sleep(0.004)
            if all(future.done() for future in futures):
                break
        first, second = (future.result() for future in futures)
    for positions in map(list_positions, (first, second)):
        start = expected.index(positions[0].pts)
        assert [position.pts for position in positions] == expected[start : start + len(positions)]
    assert first[0].position.pts > MODULUS // 2 > second[0].position.pts
    assert_receivers_agree(first, second)


def add_dates(playlist, seconds_by_segment):
    """Give the segments in `seconds_by_segment` a program date-time, counted from FIRST_UTC."""
    header, *segments = playlist.decode().split("#EXTINF")
    for index, segment in enumerate(segments):
        if index in seconds_by_segment:
            date = datetime.fromtimestamp(FIRST_UTC + seconds_by_segment[index], UTC).isoformat()
            header += f"#EXT-X-PROGRAM-DATE-TIME:{date}\n"
        header += f"#EXTINF{segment}"
    return header.encode()


@pytest.mark.parametrize("segment_type", ["mpegts", "fmp4"])
def test_hls_gives_pts_and_program_date_time_across_a_wrap(video, tmp_path, segment_type):
    offset_option = get_offset_option(MODULUS - 80 * TICKS_PER_FRAME)
    files = create_hls_files(video, tmp_path / "hls", f"{offset_option} -hls_segment_type {segment_type}")
    files["index.m3u8"] = add_dates(files["index.m3u8"], {0: 0, 3: 60})
    with av.open(video) as container:
        keyframes = [n for n, frame in enumerate(container.decode(video=0)) if frame.key_frame]
    with HttpOrigin(files) as origin:
        positions = list_positions(read_samples(f"{origin.url}/index.m3u8"))
    expected_seconds = [n / 25 if n < keyframes[3] else 60 + (n - keyframes[3]) / 25 for n in range(100)]
    assert [p.source_utc - FIRST_UTC for p in positions] == pytest.approx(expected_seconds, abs=1e-5)
    if segment_type == "mpegts":
        expected = read_pes_timestamps(b"".join(files[name] for name in sorted(files) if ".ts" in name))
        assert expected[-1] < expected[0]
        assert [position.pts for position in positions] == expected


def test_hls_dates_follow_a_discontinuity_that_repeats_timestamps(video, tmp_path):
    data = write_transport_stream(video, tmp_path / "a.ts", 900_000).read_bytes()
    segments = "#EXT-X-DISCONTINUITY\n".join(["#EXTINF:4,\na.ts\n"] * 3)
    playlist = add_dates(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n{segments}#EXT-X-ENDLIST\n".encode(), {0: 0, 1: 60}
    )
    with HttpOrigin({"a.ts": data, "index.m3u8": playlist}) as origin:
        events = list(analyze(f"{origin.url}/index.m3u8"))
        trimmed_up, *_ = analyze(f"{origin.url}/index.m3u8", start="7.6")
    first_pts = read_pes_timestamps(data)[0]
    assert [(e.frame, e.pts, e.source_utc) for e in select_events(events, "stream.discontinuity")] == [
        (100, first_pts, FIRST_UTC + 60),
        (200, first_pts, None),
    ]
    assert trimmed_up.source_utc - FIRST_UTC == pytest.approx(63.6)


def test_rtsp_gives_rtp_timestamps_from_the_first_sender_report(video, tmp_path):
    path, first_timestamp = write_transport_stream(video, tmp_path / "a.ts", 900_000), 2**32 - 200_000
    packets = list(build_interleaved_packets(path, first_timestamp, FIRST_UTC, {25, 62}))
    with serve_rtsp(packets) as url, open_live_reader(url) as reader:
        positions = list_positions(islice(iter_live_samples(reader), 90))[:90]
    assert {(position.pts, position.source_utc) for position in positions[:25]} == {(None, None)}
    for frame, position in enumerate(positions[25:], 25):
        assert position.pts == (first_timestamp + frame * TICKS_PER_FRAME) % 2**32
        assert position.source_utc - FIRST_UTC == pytest.approx(frame / 25, abs=1e-5)


def test_rtsp_receivers_of_a_media_server_agree(video, tmp_path):
    def receive_samples(url):
        with open_live_reader(url) as reader:
            return list(islice((s for s in iter_live_samples(reader) if s.position.pts is not None), 25))

    with MediaServer() as server, ThreadPoolExecutor() as executor:
        url = server.publish("a", run_ffmpeg(video, "-bf 0 -g 10", tmp_path / "a.mp4"))
        with open_live_reader(url) as reader:
            samples = iter_live_samples(reader)
            first = list(islice(samples, 15))
            second_future = executor.submit(receive_samples, url)
            while not second_future.done():
                first.append(next(samples))
            first += islice(samples, 10)
        second = second_future.result()
    assert_receivers_agree(first, second)
    assert second[0].position.source_utc == pytest.approx(second[0].position.utc, abs=30)
