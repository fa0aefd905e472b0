import asyncio
import random
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest
import zmq

from streamseg import Gap, InputError, Publisher, UsageError, subscribe
from streamseg.core.events import ConditionEnd, ConditionStart, FramePosition
from streamseg.core.state import StreamState
from streamseg.storage.journal.entries import RetentionPolicy
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.transport import connection
from tests.support.delivery import find_free_endpoint, kill_repeatedly, receive_events
from tests.support.event_load import serve_events
from tests.support.servers import find_free_port


@pytest.fixture
def endpoint():
    return find_free_endpoint()


def test_waiting_subscriber_receives_all_events_of_a_short_lived_publisher(endpoint):
    with subscribe(endpoint, endpoint) as subscription:
        sent = []
        for _ in range(2):  # no gap is reported after a clean shutdown
            with serve_events(endpoint) as publish:
                sent += publish(5000)
        assert receive_events(subscription, 10_000) == sent
        assert subscription.receive(0.2) is None


def test_late_subscriber_starts_at_the_current_time_or_the_oldest_event(endpoint):
    with serve_events(endpoint) as publish:
        earlier = publish(2500)
        time.sleep(0.3)
        with subscribe(endpoint) as from_now, subscribe(endpoint, from_start=True) as from_start:
            later = publish(30)  # before either can have connected
            assert receive_events(from_now, 30) == later
            assert receive_events(from_start, 2530) == earlier + later


def test_cursor_resumes_after_any_event_with_filters(endpoint):
    rng = random.Random(0)
    with serve_events(endpoint) as publish:
        expected, received, cursor = [e for e in publish(6000) if e.stream == "cam1"], [], None
        while len(received) < len(expected):
            with subscribe(endpoint, streams="cam1", from_start=True, cursor=cursor) as subscription:
                received += receive_events(
                    subscription, min(rng.randint(1, 500), len(expected) - len(received))
                )
                cursor = subscription.cursor
        assert received == expected
        with subscribe(endpoint, types=["shot.end"], from_start=True) as subscription:
            assert subscription.receive(0.3) is None


def test_publishers_with_different_replay_endpoints_are_merged(tmp_path, endpoint):
    local = f"ipc://{tmp_path}/events"
    with (
        serve_events(endpoint, replay=find_free_endpoint()) as publish_first,
        serve_events(local) as publish_second,
    ):
        first, second = publish_first(100), publish_second(100)
        with subscribe([endpoint, local], from_start=True) as subscription:
            received = receive_events(subscription, 200)
    assert [e for e in received if e in first] == first
    assert [e for e in received if e in second] == second


def test_event_with_an_unknown_condition_is_delivered(endpoint):
    state = StreamState()
    sent = [
        state.create_event("door", event_type, FramePosition(frame, frame / 25), condition="smoke")
        for frame, event_type in enumerate((ConditionStart, ConditionEnd))
    ]
    with subscribe(endpoint) as subscription, Publisher(endpoint) as publisher:
        publisher.write(sent)
        received = receive_events(subscription, 2)
    assert received == sent
    assert [event.condition for event in received] == ["smoke", "smoke"]


def test_asyncio_cancellation_loses_no_event(endpoint):
    async def main(publish):
        sent, received = [], []
        async with subscribe(endpoint) as subscription:
            for _ in range(50):
                sent += publish(3)
                with suppress(TimeoutError):
                    received.append(await asyncio.wait_for(anext(subscription), 0.001))
            async with asyncio.timeout(30):
                async for event in subscription:
                    received.append(event)
                    if event == sent[-1]:
                        break
        assert received == sent
        assert [event async for event in subscription] == []

    with serve_events(endpoint) as publish:
        asyncio.run(main(publish))


@pytest.mark.parametrize("limit", ["in memory", "by size", "by age"])
def test_removed_events_are_reported_as_a_gap(tmp_path, endpoint, limit):
    with closing(StateStore(tmp_path)) as state:
        retention = RetentionPolicy(90, 1) if limit == "by size" else RetentionPolicy(2 / 86_400, 1000)
        event_log = (
            EventLog(max_uncommitted_count=3000) if limit == "in memory" else EventLog(state, retention)
        )
        with serve_events(endpoint, event_log) as publish:
            with subscribe(endpoint) as subscription:
                assert publish(5) == receive_events(subscription, 5)
                cursor = subscription.cursor
            sent = [event for _ in range(20) for event in publish(500)]
            time.sleep(2.1 if limit == "by age" else 0)
            sent += publish(2500)
            with subscribe(endpoint, cursor=cursor) as subscription:
                gap, *rest = iter(lambda: subscription.receive(1), None)
    assert gap == Gap(reason="removed", endpoint=endpoint)
    assert 2000 < len(rest) < len(sent)
    assert rest == sent[-len(rest) :]


def test_replaced_journal_is_reported_as_a_gap(tmp_path, endpoint):
    with subscribe(endpoint) as subscription:
        sent = []
        for name in ("old", "new"):
            with (
                closing(StateStore(tmp_path / name)) as state,
                serve_events(endpoint, EventLog(state)) as publish,
            ):
                sent.append(publish(3))
        assert receive_events(subscription, 7) == [
            *sent[0],
            Gap(reason="replaced", endpoint=endpoint),
            *sent[1],
        ]


def test_dropped_connections_lose_no_event(endpoint):
    proxy_port, rng = find_free_port(), random.Random(1)

    def copy_bytes(source, destination, remaining_bytes):
        with suppress(OSError):
            while remaining_bytes > 0 and (data := source.recv(min(remaining_bytes, 65536))):
                destination.sendall(data)
                remaining_bytes -= len(data)
        for peer in (source, destination):
            with suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)
        source.close()
        limit_reached.append(remaining_bytes == 0)

    def run_proxy(listener, port):
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for sockets in ((client, server), (server, client)):
                    threading.Thread(
                        target=copy_bytes, args=(*sockets, rng.randint(300_000, 700_000)), daemon=True
                    ).start()

    limit_reached = []
    with ExitStack() as stack:
        publish = stack.enter_context(serve_events(endpoint))
        for port_offset in (0, 1):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", proxy_port + port_offset)))
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            port = int(endpoint.rpartition(":")[2]) + port_offset
            threading.Thread(target=run_proxy, args=(listener, port), daemon=True).start()
        subscription = stack.enter_context(subscribe(f"tcp://127.0.0.1:{proxy_port}"))
        assert publish(5000) == receive_events(subscription, 5000)
    assert any(limit_reached)


def test_killed_publisher_loses_no_event(tmp_path):
    assert kill_repeatedly(tmp_path, kill_count=5, seed=0) > 1000


def test_unresponsive_publisher_is_reported(endpoint, monkeypatch, caplog):
    monkeypatch.setattr(connection, "SILENCE_TIMEOUT_SECONDS", 3.0)  # twice the timeout of a lost request
    with subscribe(endpoint) as subscription:
        with serve_events(endpoint):
            assert subscription.receive(4) is None
            assert subscription.silent == []
        assert subscription.receive(4) is None
        assert subscription.silent == [endpoint]
    assert caplog.text.count("no answer") == 1


def test_malformed_requests_and_stalled_clients_do_not_affect_subscribers(endpoint):
    replay = find_free_endpoint()
    with serve_events(endpoint, replay=replay) as publish, zmq.Context() as context:
        context.linger = 0
        sent = publish(3000)
        with context.socket(zmq.REQ) as invalid_client, context.socket(zmq.DEALER) as stalled_client:
            stalled_client.rcvhwm = 1
            for client in (invalid_client, stalled_client):
                client.connect(replay)
            for _ in range(200):
                stalled_client.send(b"{}")
            for request in (
                b"",
                b"\xff",
                b"[]",
                b'{"after": -1}',
                b'{"after": 1e99}',
                b'{"x":' + b"[" * 200_000,
            ):
                invalid_client.send(request)
                assert invalid_client.poll(10_000)
                assert "bad request" in invalid_client.recv_json()["error"]
            with subscribe(endpoint, from_start=True) as subscription:
                assert receive_events(subscription, 3000) == sent


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"types": "shot"}, "no event type"), ({"cursor": "7"}, "cursor"), ({"key": "a.key"}, "both")],
)
def test_invalid_arguments_are_rejected_immediately(endpoint, options, cause):
    with pytest.raises(InputError, match=cause):
        subscribe(endpoint, **options)
    with pytest.raises(UsageError, match="tcp://HOST:PORT"):
        subscribe("localhost:5557")
