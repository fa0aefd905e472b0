"""From a cut's arrival to a ZeroMQ subscriber, with CDMS running: `python -m tests.benchmarks.latency`."""

import argparse
import itertools
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.support.cli import open_plain_subscriber
from tests.support.mock_camera import MockCamera, write_camera_clip
from tests.support.service import ServiceProcess

FPS, SIZE = 25, (640, 360)
LENGTHS = (17, 23, 14, 21, 26, 15, 19, 16)


def receive_events(run, seconds):
    """Events, each with the time at which the subscriber received it."""
    received = []
    with open_plain_subscriber(run.endpoint) as socket:
        run.wait_for("stream.up", ["tv"])
        while socket.poll(0):  # these waited for the benchmark, not for streamseg
            socket.recv_multipart()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if socket.poll(100):
                received.append((json.loads(socket.recv_multipart()[1]), time.time()))
    return received


def print_percentiles(title, seconds):
    median, percentile_99, worst = 1000 * np.percentile(seconds, [50, 99, 100])
    print(f"{title}: median {median:.0f} ms, 99th percentile {percentile_99:.0f} ms, worst {worst:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--window", type=float, default=10, help="short, so that CDMS runs often")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        clip = write_camera_clip(Path(directory, "clip.mp4"), LENGTHS, fps=FPS, size=SIZE, gop=FPS)
        with (
            MockCamera(clip).start() as camera,
            ServiceProcess(directory, {"tv": camera.url}, "--window", options.window) as run,
        ):
            received = receive_events(run, options.seconds)
            if run.get_states("tv") != ["up"]:
                raise SystemExit(f"the stream was interrupted:\n{run.read_log()}")
            first = run.get_events("tv", "stream.up")[0]
    cuts = [
        (e, received_at)
        for e, received_at in received
        if e["type"] == "shot.start" and e["transition"] == "cut"
    ]
    cut_frames = {frame % sum(LENGTHS) for frame in itertools.accumulate(LENGTHS)}
    correct_count = sum(event["frame"] % sum(LENGTHS) in cut_frames for event, _ in cuts)
    windows = sum(event["type"] == "window.segments" for event, _ in received)
    print(f"{len(cuts)} cuts, {correct_count} of them at the true frame; {windows} windows")
    print(f"from connecting to the first frame: {1000 * (first['utc'] - camera.connected_at[0]):.0f} ms")
    print_percentiles("from the frame's `utc`", [received_at - event["utc"] for event, received_at in cuts])
    print_percentiles(
        "from the camera's socket",
        [received_at - camera.sent_at[event["frame"]] for event, received_at in cuts],
    )


if __name__ == "__main__":
    main()
