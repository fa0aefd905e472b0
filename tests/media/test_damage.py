"""Captures that are cut off, or that have lost packets."""

import random
import socket
import threading
import time

import pytest

from streamseg import analyze, shots
from streamseg.core.settings import Settings
from streamseg.core.sources import parse_source
from streamseg.workflows.learn import learn_codebook
from streamseg.workflows.search import describe_clip
from tests.support.events import analyze_until_failure, assert_coherent, filter_events, get_boundary_frames
from tests.support.servers import HOST, find_free_port
from tests.support.video import generate_shots, write_video

PACKET_BYTES = 188
LENGTHS = [40, 33, 47, 28, 52, 36, 44, 31, 39, 45]
CUTS = [sum(LENGTHS[:count]) for count in range(1, len(LENGTHS))]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("capture") / "clean.ts"
    options = {"bf": "2", "qmin": "1", "b": "2M"}
    return write_video(
        path, generate_shots(LENGTHS), codec="mpeg2video", gop=15, options=options
    ).read_bytes()


def drop_packets(data, rate, start_fraction=0.05, end_fraction=0.95):
    rng, offsets = random.Random(1), range(0, len(data), PACKET_BYTES)
    return b"".join(
        data[offset : offset + PACKET_BYTES]
        for offset in offsets
        if not (start_fraction < offset / len(data) < end_fraction and rng.random() < rate)
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_partial_first_or_last_picture_is_no_damage(capture, tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "cut_off.ts"
    path.write_bytes(capture[rng.randrange(len(capture) // 20) : -rng.randrange(1, len(capture) // 20)])
    events = list(analyze(path))
    assert (events[-1].reason, filter_events(events, "stream.damage")) == ("finished", [])
    assert len(get_boundary_frames(events)) == len(CUTS)


def test_poor_reception_keeps_the_cuts(capture, tmp_path):
    (path := tmp_path / "poor.ts").write_bytes(drop_packets(capture, 1 / 150))
    events, _ = analyze_until_failure(path)
    assert_coherent(events)
    times = [start.time for start in filter_events(events, "shot.start")[1:]]
    assert times == pytest.approx([cut / 25 for cut in CUTS], abs=0.05)


def test_damage_is_reported_with_its_times(capture, tmp_path):
    (path := tmp_path / "burst.ts").write_bytes(drop_packets(capture, 1 / 10, 0.5, 0.52))
    events, message = analyze_until_failure(path)
    [damage] = filter_events(events, "stream.damage")
    assert 6 < damage.start_time < damage.time < min(10, damage.start_time + 1.5)
    assert message.endswith(
        f"{damage.errors} decoding errors from {damage.start_time:.1f} s to {damage.time:.1f} s"
    )


def test_shots_learn_and_search_use_what_was_read_of_a_damaged_file(capture, tmp_path, caplog):
    (path := tmp_path / "burst.ts").write_bytes(drop_packets(capture, 1 / 10, 0.5, 0.52))
    assert len(shots(path)) == len(LENGTHS)
    assert caplog.text.count("using the part that was read") == 1
    assert len(describe_clip(parse_source(path), Settings())) == len(LENGTHS)
    codebook, _ = learn_codebook([str(path)], Settings())
    assert len(codebook.shots) == len(LENGTHS)


def test_poor_reception_over_udp_is_no_codec_change(capture):
    data, port, is_done = drop_packets(capture, 1 / 40), find_free_port(), threading.Event()
    datagram_bytes = 7 * PACKET_BYTES

    def send_datagrams():
        start_time, seconds_per_byte = time.monotonic(), sum(LENGTHS) / 25 / len(data)
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for offset in range(0, len(data), datagram_bytes):
                if is_done.wait(start_time + offset * seconds_per_byte - time.monotonic()):
                    return
                sender.sendto(data[offset : offset + datagram_bytes], (HOST, port))

    events = analyze(f"udp://{HOST}:{port}", timeout=3)
    threading.Thread(target=send_datagrams).start()
    try:
        first = next(event for event in events if event.type in ("stream.down", "stream.damage"))
    finally:
        is_done.set()
        events.close()
    assert first.type == "stream.damage"
    assert first.time - first.start_time > 4
