"""A load generator: synthetic shot events through the real dispatcher, journal and sockets."""

import argparse
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from streamseg.core.events import FramePosition, ShotStart
from streamseg.core.state import StreamState
from streamseg.core.tags import EventBatch
from streamseg.outputs.json_lines import JsonLinesOutput
from streamseg.runtime.dispatcher import Dispatcher
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.transport.server import EventServer

STREAMS = ("cam1", "cam10", "tv")


class ShotGenerator:
    """Generates `shot.start` events, round-robin over STREAMS, continuing from the event log's states."""

    def __init__(self, event_log):
        self._states = {name: StreamState() for name in STREAMS} | event_log.copy_stream_states()
        self._batch_indices = count()

    def create_batch(self, size):
        name = STREAMS[next(self._batch_indices) % len(STREAMS)]
        state = self._states[name]
        fields = {"timecode": "00:00:00:00", "transition": "cut", "transition_frames": 0, "confidence": 1.0}
        events = []
        for _ in range(size):
            position = FramePosition(state.shot, state.shot / 25, time.time())
            events.append(state.create_event(name, ShotStart, position, shot=state.shot, **fields))
        return EventBatch(name, events)


@contextmanager
def serve_events(endpoint, event_log=None, **options):
    """Run a publisher in this process. Yield `publish(event_count)`, which returns the published events."""
    event_log = event_log or EventLog()
    generator = ShotGenerator(event_log)
    with closing(EventServer(endpoint, event_log, **options)) as publisher:

        def publish(event_count):
            sizes = [min(10, event_count - index) for index in range(0, event_count, 10)]
            events = event_log.append([generator.create_batch(size) for size in sizes])
            publisher.write(events)
            event_log.run_maintenance()
            return events

        yield publish


@contextmanager
def start_load_process(endpoint, *options, **popen_options):
    """Run `main` in a subprocess, which is killed on exit."""
    command = [sys.executable, "-m", __name__, endpoint, *map(str, options)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **popen_options) as process:
        try:
            yield process
        finally:
            process.kill()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("endpoint")
    parser.add_argument("--state", type=Path)
    parser.add_argument("--events", type=int, default=10**9)
    parser.add_argument("--batch", type=int, default=10)
    parser.add_argument("--rate", type=float, default=1e9)
    parser.add_argument("--delay", type=float, default=0, help="seconds before the first event")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        event_log = EventLog(
            stack.enter_context(closing(StateStore(options.state))) if options.state else None
        )
        outputs = [stack.enter_context(closing(EventServer(options.endpoint, event_log)))]
        generator = ShotGenerator(event_log)
        outputs += [JsonLinesOutput(sys.stdout.buffer)] * options.json
        dispatcher = Dispatcher(event_log, print)
        threading.Thread(target=dispatcher.run, args=[outputs], daemon=True).start()
        start_time = time.monotonic() + options.delay
        for sent_count in range(0, options.events, options.batch):
            if (sleep_seconds := start_time + sent_count / options.rate - time.monotonic()) > 0:
                time.sleep(sleep_seconds)
            dispatcher.put(generator.create_batch(options.batch))
        threading.Event().wait()


if __name__ == "__main__":
    main()
