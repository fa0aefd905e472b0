"""Helpers for the delivery tests and benchmark."""

import random
import subprocess
import threading
import time
from collections import defaultdict

from streamseg import subscribe
from streamseg.core.events import decode_event
from streamseg.storage.journal.database import open_read_only
from streamseg.storage.journal.entries import query_events
from tests.support.event_load import start_load_process
from tests.support.servers import find_free_port


def find_free_endpoint():
    return f"tcp://127.0.0.1:{find_free_port()}"


def receive_events(subscription, item_count):
    items = []
    while len(items) < item_count:
        items.append(subscription.receive(30))
        assert items[-1], f"only {len(items) - 1} of {item_count} items were received"
    return items


def read_journal(state_directory):
    with open_read_only(state_directory) as connection:
        return [event for _, event in query_events(connection, (), ())]


def assert_contiguous(events):
    """Assert that each stream has one epoch, and consecutive `seq` and `shot` numbers from 0."""
    streams = defaultdict(list)
    for event in events:
        streams[event.stream].append(event)
    for stream_events in streams.values():
        assert len({event.epoch for event in stream_events}) == 1
        assert [event.seq for event in stream_events] == list(range(len(stream_events)))
        shots = [event.shot for event in stream_events if event.type == "shot.start"]
        assert shots == list(range(len(shots)))


def kill_repeatedly(state_directory, kill_count, seed):
    """Assert that a subscriber and stdout match the journal across SIGKILLs. Return the event count."""
    endpoint, rng, printed, received = find_free_endpoint(), random.Random(seed), [], []
    with subscribe(endpoint) as subscription:
        for _ in range(kill_count):
            with start_load_process(
                endpoint, "--state", state_directory, "--json", "--rate", 10_000, stdout=subprocess.PIPE
            ) as process:
                lines = [process.stdout.readline()]
                threading.Timer(rng.uniform(0, 0.6), process.kill).start()
                printed += [decode_event(line) for line in (*lines, *process.stdout) if line.endswith(b"\n")]
            received += iter(lambda: subscription.receive(0), None)
        stored = read_journal(state_directory)
        with start_load_process(endpoint, "--state", state_directory, "--events", 0):
            received += receive_events(subscription, len(stored) - len(received))
            time.sleep(0.3)
            assert subscription.receive(0) is None
    assert received == stored
    assert printed and set(printed) <= set(stored)
    assert_contiguous(stored)
    return len(stored)
