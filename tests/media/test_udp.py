"""Several receivers of one UDP port, on the loopback interface."""

import itertools
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import av
import pytest

from streamseg import Settings, SourceError
from streamseg.core.sources import parse_source
from streamseg.media.demux.container import list_video_streams, open_container
from tests.support.mock_camera import write_camera_clip
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.udp import GROUP, transmit_file

PACKET_COUNT = 100


@pytest.fixture(scope="module")
def multiplex(tmp_path_factory):
    """Programs 1 and 2 have different frame sizes, and last 200 s."""
    directory, command = tmp_path_factory.mktemp("udp"), [require_program("ffmpeg"), "-v", "error"]
    for width in (160, 192):
        clip = write_camera_clip(directory / f"{width}.mp4", size=(width, 90))
        command += ["-stream_loop", "99", "-i", clip]
    options = "-map 0 -map 1 -c copy -program program_num=1:st=0 -program program_num=2:st=1"
    subprocess.run([*command, *options.split(), directory / "multiplex.ts"], check=True)
    return directory / "multiplex.ts"


def list_payloads(container, stream, count=None):
    return {packet.pts: bytes(packet) for packet in itertools.islice(container.demux(stream), count)}


@pytest.mark.parametrize("address", [HOST, GROUP])
def test_two_programs_on_one_port_both_get_every_packet(multiplex, address):
    port, barrier = find_free_port(), threading.Barrier(2, timeout=10)

    def receive_program(program):
        source = parse_source(f"udp://{address}:{port}?localaddr={HOST}")
        with open_container(source, Settings(program=program)) as container:
            barrier.wait()
            payloads = list_payloads(container, list_video_streams(container)[0], 4 * PACKET_COUNT)
            return list(payloads.items())[-PACKET_COUNT:]

    with transmit_file(multiplex, (address, port)), ThreadPoolExecutor() as executor:
        results = list(executor.map(receive_program, [1, 2]))
    for stream_index, received in enumerate(results):
        with av.open(multiplex) as container:
            sent = list(list_payloads(container, container.streams[stream_index]).items())
        first_index = sent.index(received[0])
        assert received == sent[first_index : first_index + PACKET_COUNT]


def test_port_of_another_socket_is_reported_and_can_be_used_later(multiplex):
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind((HOST, 0))
        address = other.getsockname()
        source = parse_source(f"udp://{HOST}:{address[1]}")
        with pytest.raises(SourceError, match="only one process can receive"), open_container(source):
            pass
    with transmit_file(multiplex, address), open_container(source, Settings(program=1)) as container:
        assert list_video_streams(container)[0].codec_context.width == 160
