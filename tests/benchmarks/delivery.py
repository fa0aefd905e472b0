"""Reliable delivery compared with plain PUB/SUB: `python -m tests.benchmarks.delivery`."""

import argparse
import multiprocessing
import os
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zmq

from streamseg import subscribe
from streamseg.core.addresses import derive_replay_endpoint
from streamseg.core.events import decode_event, encode_json
from streamseg.storage.journal.event_log import EventLog
from streamseg.storage.state_store import StateStore
from streamseg.transport.protocol import ReplayRequest
from tests.support.cli import open_plain_subscriber
from tests.support.delivery import find_free_endpoint, kill_repeatedly
from tests.support.event_load import ShotGenerator, serve_events, start_load_process


def run_plain_publisher(endpoint, event_count, batch_size, rate):
    socket, generator = zmq.Context().socket(zmq.PUB), ShotGenerator(EventLog())
    socket.sndhwm = 0
    socket.bind(endpoint)
    start_time = time.monotonic() + 1
    for sent_count in range(0, event_count, batch_size):
        if (sleep_seconds := start_time + sent_count / rate - time.monotonic()) > 0:
            time.sleep(sleep_seconds)
        for event in generator.create_batch(batch_size).events:
            socket.send_multipart((b"topic", encode_json(event)))
    socket.close(linger=-1)
    socket.context.term()


def report_throughput(title, receive, event_count):
    creation_times, arrival_times = np.array([(receive().utc, time.time()) for _ in range(event_count)]).T
    latency_ms = 1000 * np.percentile(arrival_times - creation_times, [50, 99])
    rate = event_count / (arrival_times[-1] - creation_times[0])
    print(f"  {title}: {rate:,.0f} events/s; latency {latency_ms[0]:.2f}, p99 {latency_ms[1]:.2f} ms")


def compare_delivery(directory, event_count, batch_size, rate):
    endpoint = find_free_endpoint()
    with open_plain_subscriber(endpoint) as socket:
        process = multiprocessing.Process(
            target=run_plain_publisher, args=(endpoint, event_count, batch_size, rate)
        )
        process.start()
        report_throughput("plain PUB/SUB", lambda: decode_event(socket.recv_multipart()[1]), event_count)
        process.join()
    options = ("--state", directory, "--events", event_count)
    options += ("--batch", batch_size, "--rate", rate, "--delay", 1)
    with subscribe(endpoint) as subscription, start_load_process(endpoint, *options):
        report_throughput("journal and subscribe()", subscription.receive, event_count)


def measure_sync_times(path):
    with path.open("wb", buffering=0) as file:
        for _ in range(1000):
            start_time = time.perf_counter()
            file.write(bytes(12_288))
            os.fdatasync(file.fileno())
            yield 1000 * (time.perf_counter() - start_time)


def measure_page_time(directory, event_count):
    endpoint, times = find_free_endpoint(), []
    with closing(StateStore(directory)) as store:
        event_log, page_offsets = EventLog(store), []
        generator = ShotGenerator(event_log)
        for _ in range(event_count // 1000):
            page_offsets.append(event_log.last_offset)
            event_log.append([generator.create_batch(1000)])
        with (
            serve_events(endpoint, EventLog(store)),
            zmq.Context() as context,
            context.socket(zmq.REQ) as socket,
        ):
            socket.connect(derive_replay_endpoint(endpoint))
            for after in np.random.default_rng(0).choice(page_offsets, 200):
                start_time = time.perf_counter()
                socket.send(encode_json(ReplayRequest(after=int(after))))
                assert socket.recv_multipart()[1].count(b"\n") == 999
                times.append(1000 * (time.perf_counter() - start_time))
    print(f"A page of 1,000 from {event_count:,} events: {np.median(times):.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--directory", help="a directory on the disk to measure")
    options = parser.parse_args()
    with TemporaryDirectory(dir=options.directory) as name:
        directory = Path(name)
        print(
            "fdatasync: {:.2f} ms, p99 {:.2f} ms".format(
                *np.percentile([*measure_sync_times(directory / "sync")], [50, 99])
            )
        )
        print("At the maximum rate")
        compare_delivery(directory / "fast", 200_000, 10, 1e9)
        print("At 1,000 events/s")
        compare_delivery(directory / "paced", 10_000, 1, 1000)
        for event_count in (10_000, 1_000_000):
            measure_page_time(directory / str(event_count), event_count)
        if options.kills:
            event_count = kill_repeatedly(directory / "killed", options.kills, options.seed)
            print(f"{options.kills} kills, {event_count:,} events: none lost, repeated or out of order")


if __name__ == "__main__":
    main()
