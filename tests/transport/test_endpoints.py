import asyncio
import socket
import tempfile
from contextlib import closing
from pathlib import Path
from unicodedata import normalize

import pytest

from streamseg import UsageError, subscribe
from streamseg.core.events import encode_json
from streamseg.core.tags import EventBatch
from streamseg.storage.journal.event_log import EventLog
from streamseg.transport.keys import CurveAccess, generate_key_files, read_key_pair
from streamseg.transport.server import EventServer
from tests.support.cli import open_plain_subscriber, run_streamseg, write_three_shots
from tests.support.delivery import find_free_endpoint, receive_events
from tests.support.event_builder import make_event
from tests.support.event_load import serve_events


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as directory:  # `tmp_path` can exceed the length limit of a socket
        yield Path(directory) / "feed"


@pytest.mark.parametrize("suffix", ["", ".replay"])
def test_ipc_endpoint_on_a_regular_file_is_refused(tmp_path, socket_path, suffix):
    (file_path := socket_path.with_suffix(suffix)).write_text("notes")
    result = run_streamseg("run", write_three_shots(tmp_path / "tv.mp4"), "--publish", f"ipc://{socket_path}")
    assert (result.returncode, result.stderr.count("\n"), "not a socket" in result.stderr) == (2, 1, True)
    assert file_path.read_text() == "notes"


def test_stale_ipc_socket_is_reused_and_a_live_one_is_refused(socket_path):
    endpoint = f"ipc://{socket_path}"
    with socket.socket(socket.AF_UNIX) as stale_socket:
        stale_socket.bind(str(socket_path))
    with serve_events(endpoint) as publish:
        for publish_endpoint, replay in ((endpoint, None), (f"{endpoint}2", f"{endpoint}.replay")):
            with pytest.raises(UsageError, match="in use"):
                EventServer(publish_endpoint, EventLog(), replay=replay)
        with subscribe(endpoint, from_start=True) as subscription:
            assert publish(3) == receive_events(subscription, 3)


def test_keys_need_no_event_loop(tmp_path, monkeypatch):
    monkeypatch.delattr(asyncio.selector_events.BaseSelectorEventLoop, "add_reader")  # as on Windows
    (server_key, server_public), (client_key, _) = (generate_key_files(tmp_path / name) for name in "ab")
    access = CurveAccess(read_key_pair(server_key)[1], frozenset([read_key_pair(client_key)[0]]))
    endpoint = find_free_endpoint()
    with (
        serve_events(endpoint, access=access) as publish,
        subscribe(endpoint, from_start=True, key=client_key, server_key=server_public) as subscription,
    ):
        assert publish(3) == receive_events(subscription, 3)


def test_unicode_streams_reach_plain_and_filtered_subscribers():
    endpoint, event_log, names = find_free_endpoint(), EventLog(), ["Tür", "門", "Über", "𠮷"]
    with (
        closing(EventServer(endpoint, event_log)),
        open_plain_subscriber(endpoint) as plain_socket,
        subscribe(endpoint, from_start=True, streams=[normalize("NFD", "Tür"), "門"]) as subscription,
    ):
        plain_socket.subscribe(b"$/heartbeat")
        assert plain_socket.poll(30_000)  # a heartbeat shows that the earlier subscription is active
        events = event_log.append(
            [EventBatch(name, [make_event("stream.down", 0, name, reason="timeout")]) for name in names]
        )
        messages = []
        for _ in range(20):
            if len(messages) < len(events) and (message := plain_socket.recv_multipart())[0][:1] != b"$":
                messages.append(message)
        assert messages == [[f"{event.stream}/stream.down".encode(), encode_json(event)] for event in events]
        assert receive_events(subscription, 2) == events[:2]
