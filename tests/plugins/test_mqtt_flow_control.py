"""The MQTT sink against a broker that enforces its Receive Maximum, which Mosquitto does not at QoS 1."""

import select
import socket
from contextlib import closing, suppress

import pytest
from streamseg_plugins.mqtt import Mqtt

from tests.support.event_builder import make_event
from tests.support.relays import serve_tcp

_CONNECT = 1
_PUBLISH = 3
_IDLE_SECONDS = 0.01


class StrictBroker:
    """Acknowledges only when the client pauses. Each connection but the last is closed instead."""

    def __init__(self, *receive_maximums):
        self._receive_maximums = list(receive_maximums)
        self.topics, self.violation_count, self.peak_count = [], 0, 0

    def handle_connection(self, client):
        is_last = len(self._receive_maximums) == 1
        receive_maximum = self._receive_maximums[0] if is_last else self._receive_maximums.pop(0)
        unacknowledged = []
        while True:
            if unacknowledged and not select.select([client], [], [], _IDLE_SECONDS)[0]:
                if not is_last:
                    return
                self.peak_count = max(self.peak_count, len(unacknowledged))
                self.topics += [topic for topic, _ in unacknowledged]
                client.sendall(b"".join(b"\x40\x02" + message_id for _, message_id in unacknowledged))
                unacknowledged = []
            packet_type, body = read_packet(client)
            if packet_type == _CONNECT:
                client.sendall(b"\x20\x06\x00\x00\x03\x21" + receive_maximum.to_bytes(2))
            elif packet_type == _PUBLISH:
                topic_end = 2 + int.from_bytes(body[:2])
                unacknowledged.append((body[2:topic_end].decode(), body[topic_end : topic_end + 2]))
                if len(unacknowledged) > receive_maximum:
                    self.violation_count += 1
                    return


def read_packet(client):
    if not (header := client.recv(1)):
        raise ConnectionResetError
    length = 0
    for shift in range(0, 28, 7):
        byte = int.from_bytes(client.recv(1))
        length |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return header[0] >> 4, client.recv(length, socket.MSG_WAITALL) if length else b""


@pytest.mark.parametrize("receive_maximums", [(1,), (10,), (15, 3)], ids=["1", "10", "reconnection"])
def test_events_arrive_in_order_within_the_receive_maximum(receive_maximums):
    broker, streams = StrictBroker(*receive_maximums), ["door", "hall"]
    with serve_tcp(broker.handle_connection) as port, closing(Mqtt(port=port)) as sink:
        for stream in streams:
            event = make_event("condition.start", 0, stream, condition="covered")
            with suppress(OSError):  # the worker retries, too
                sink.send(event)
            sink.send(event)
    assert broker.violation_count == 0
    assert broker.peak_count >= min(2, receive_maximums[-1])
    assert [topic for topic in broker.topics if "/events/" in topic] == [
        f"streamseg/{stream}/events/condition.start" for stream in streams
    ]
