"""Cues of a program whose PMT lacks the CUEI registration descriptor."""

import random
import subprocess
import sys
from contextlib import closing
from itertools import batched

import pytest

from streamseg import analyze
from streamseg.media.demux.cue_registration import register_cue_streams
from tests.support.cli import parse_events
from tests.support.events import filter_events
from tests.support.http_origin import HttpOrigin
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.transport_stream import (
    CUEI,
    PACKET_BYTES,
    create_descriptor,
    create_splice_insert,
    insert_cues,
)
from tests.support.udp import GROUP, transmit_file

FIRST_PTS = 126_000
SECTIONS = {10: create_splice_insert(77, FIRST_PTS + 180_000, seconds=30)}


@pytest.fixture(scope="module")
def plain_stream():
    options = "-v error -f lavfi -i testsrc2=s=64x36:d=3 -c:v libx264 -bf 0 -g 10 -f mpegts -"
    return subprocess.check_output([require_program("ffmpeg"), *options.split()])


def add_cue(data, **options):
    return insert_cues(data, 1, 0x100, SECTIONS, **{"program_info": b""} | options)


def assert_cue_and_frames(path, data):
    path.write_bytes(data)
    events = list(analyze(path))
    assert [(cue.id, cue.splice_time) for cue in filter_events(events, "cue")] == [(77, 2)]
    assert (events[-1].reason, events[-1].frame) == ("finished", 75)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stream_info": CUEI},
        {"program_info": CUEI + b"\x05\x04GA94"},
        {"has_adaptation_field": True},
        {"program_info": create_descriptor(0xF0, bytes(152))},
        {"program_info": create_descriptor(0xF0, bytes(250)) * 2},
    ],
    ids=["absent", "on_pid", "not_last", "adaptation_field", "full_packet", "three_packets"],
)
def test_file(plain_stream, tmp_path, options):
    assert_cue_and_frames(tmp_path / "a.ts", add_cue(plain_stream, **options))


@pytest.mark.parametrize(("prefix", "suffix"), [(bytes(4), b""), (b"", bytes(16))], ids=["192", "204"])
def test_other_packet_sizes(plain_stream, tmp_path, prefix, suffix):
    packets = batched(
        add_cue(plain_stream, stream_info=create_descriptor(0xF0, bytes(200))), PACKET_BYTES, strict=True
    )
    assert_cue_and_frames(tmp_path / "a.ts", b"".join(prefix + bytes(packet) + suffix for packet in packets))


def test_cues_that_ffmpeg_relabelled_as_private_data(plain_stream, tmp_path):
    options = "-v error -copyts -i - -map 0 -c copy -mpegts_copyts 1 -f mpegts -"
    source = add_cue(plain_stream, program_info=CUEI)
    remuxed = subprocess.check_output([require_program("ffmpeg"), *options.split()], input=source)
    assert_cue_and_frames(tmp_path / "a.ts", remuxed)


@pytest.mark.parametrize("address", [HOST, GROUP])
def test_udp(plain_stream, tmp_path, address):
    path, port = tmp_path / "a.ts", find_free_port()
    path.write_bytes(add_cue(plain_stream) * 200)  # repeated, as the receiver joins late
    with transmit_file(path, (address, port)):
        events = analyze(f"udp://{address}:{port}?localaddr={HOST}", program=1)
        with closing(events):
            event = next(event for event in events if event.type in ("cue", "stream.down"))
    assert (event.type, event.id) == ("cue", 77)


@pytest.mark.parametrize("name", ["a.ts", "a.m3u8"])
def test_http(plain_stream, name):
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n#EXT-X-ENDLIST\n"
    files = {"a.m3u8": playlist, "a.ts": lambda handler: handler.send_body(200, add_cue(plain_stream))}
    with HttpOrigin(files) as origin:
        events = analyze(f"{origin.url}/{name}", live=False)
        assert [cue.id for cue in filter_events(events, "cue")] == [77]


def test_pipe(plain_stream):
    command = [sys.executable, "-m", "streamseg", "run", "-", "--json"]
    events = parse_events(subprocess.check_output(command, input=add_cue(plain_stream)).decode())
    assert [event["id"] for event in events if event["type"] == "cue"] == [77]


@pytest.mark.parametrize("chunk_size", [1, 187, 1316])
def test_output_is_independent_of_chunk_size(plain_stream, chunk_size):
    chunks = map(bytes, batched(add_cue(plain_stream), chunk_size, strict=False))
    assert b"".join(register_cue_streams(chunks)) == add_cue(plain_stream, program_info=CUEI)


def test_other_data_is_unchanged(plain_stream):
    blu_ray = add_cue(plain_stream, program_info=b"\x05\x04HDMV")
    header_like = bytes(random.Random(0).choices(b"\x47\x40\x00\x10\x02\xb0\x86", k=200_000))
    for data in plain_stream, add_cue(plain_stream, program_info=CUEI), blu_ray, header_like:
        assert b"".join(register_cue_streams(map(bytes, batched(data, 1000, strict=False)))) == data
