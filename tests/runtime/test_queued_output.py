import threading
from types import SimpleNamespace

from streamseg.runtime.queued_output import MAX_QUEUED_EVENTS, QueuedOutput


def test_overflow_drops_the_oldest_events_and_logs_their_count(caplog):
    write_started, reader_resumed, received, failures = threading.Event(), threading.Event(), [], []

    def write_blocking(events):
        write_started.set()
        reader_resumed.wait()
        received.extend(events)

    output = QueuedOutput(SimpleNamespace(write=write_blocking), failures.append)
    output.write([0])
    write_started.wait()
    for number in range(1, MAX_QUEUED_EVENTS + 8):
        output.write([number])
    reader_resumed.set()
    output.close()
    assert (received, failures) == ([0, *range(8, MAX_QUEUED_EVENTS + 8)], [])
    stall_message, recovery_message = caplog.messages
    assert "is not being read" in stall_message and "missed 7 events" in recovery_message


def test_closed_pipe_is_reported_without_a_message():
    def write_to_closed_pipe(events):
        raise BrokenPipeError

    failures = []
    output = QueuedOutput(SimpleNamespace(write=write_to_closed_pipe), failures.append)
    output.write([0])
    output.close()
    assert failures == [None]
