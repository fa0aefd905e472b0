"""The demuxer delivers packets to consumers as well as to the video decoder."""

import av
import pytest

from tests.support.media import read_samples, run_ffmpeg
from tests.support.video import generate_shots, write_video

FRAME_COUNT = 75


class PacketRecorder:
    """Records the packets of the streams of `stream_types`, in one list per container."""

    def __init__(self, *stream_types):
        self.stream_types, self.packets, self.closed_count = stream_types, [], 0

    def open_container(self, container):
        self.packets.append([])
        return [stream for stream in container.streams if stream.type in self.stream_types]

    def consume_packet(self, packet):
        self.packets[-1].append((packet.stream_index, bytes(packet)))

    def close_container(self):
        self.closed_count += 1


def list_packets(video, *stream_types):
    with av.open(video) as container:
        packets = (packet for packet in container.demux() if packet.size)
        return [(p.stream_index, bytes(p)) for p in packets if p.stream.type in stream_types]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    directory = tmp_path_factory.mktemp("consumers")
    silent = write_video(directory / "silent.mp4", generate_shots([FRAME_COUNT], size=(192, 108)))
    return run_ffmpeg(silent, "-f lavfi -i sine=d=3 -c:v copy -c:a aac", directory / "audio.mp4")


@pytest.mark.parametrize("is_live", [False, True])
def test_each_consumer_receives_exactly_its_streams(video, is_live):
    consumers = [PacketRecorder("audio"), PacketRecorder("audio", "video"), PacketRecorder()]
    samples = read_samples(video, consumers=consumers, is_live=is_live)
    assert samples[-1].position.frame == FRAME_COUNT - 1
    assert len(consumers[0].packets[0]) > 100
    for consumer in consumers:
        assert consumer.packets == [list_packets(video, *consumer.stream_types)]
        assert consumer.closed_count == 1


def test_consumer_is_opened_for_each_concatenated_transport_stream(video, tmp_path):
    parts = [
        run_ffmpeg(video, f"-c copy -mpegts_start_pid {pid}", tmp_path / f"{pid}.ts") for pid in (256, 512)
    ]
    (concatenated := tmp_path / "concatenated.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    consumer = PacketRecorder("audio")
    assert len(read_samples(concatenated, consumers=[consumer], decode_all=True)) == 2 * FRAME_COUNT
    assert consumer.packets == [list_packets(part, "audio") for part in parts]
    assert consumer.closed_count == 2


def test_consumer_exception_is_raised_by_the_reader(video):
    class FailingConsumer(PacketRecorder):
        def consume_packet(self, packet):
            raise RuntimeError("consumer failed")

    consumer = FailingConsumer("audio")
    with pytest.raises(RuntimeError, match="consumer failed"):
        read_samples(video, consumers=[consumer])
    assert consumer.closed_count == 1
