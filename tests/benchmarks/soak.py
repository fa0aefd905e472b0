"""What leaks over many reconnections and a long video: `python -m tests.benchmarks.soak`."""

import argparse
import subprocess
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.camera_footage import generate_activity_frames
from tests.support.mock_camera import MockCamera, Transmitter, write_camera_clip
from tests.support.service import ServiceProcess
from tests.support.video import write_video

ROW_COUNT = 10


def print_heading(unit):
    print(f"\n{unit:>13} {'MB':>7} {'threads':>8} {'descriptors':>12}")


def print_row(progress, readings):
    """Print the minimum of each, since connections in progress hold a little more."""
    megabytes, threads, descriptors = (
        min(getattr(reading, name) for reading in readings)
        for name in ("megabytes", "threads", "descriptors")
    )
    print(f"{progress:13g} {megabytes:7.1f} {threads:8} {descriptors:12}", flush=True)


def measure_reconnections(directory, total, streams):
    """Every connection gives a second of video and is closed."""
    with MockCamera(write_camera_clip(directory / "clip.mp4"), burst=25).start() as camera:
        sources = {f"camera{number}": camera.url for number in range(streams)}
        with ServiceProcess(directory, sources, "--profile", "camera") as run:
            print_heading("reconnections")
            for row in range(1, ROW_COUNT + 1):
                readings = []

                def has_reached_goal(goal=streams + total * row / ROW_COUNT, readings=readings):
                    readings.append(run.get_usage())
                    return len(run.get_events(None, "stream.up")) >= goal

                run.wait_until(has_reached_goal)
                print_row(len(run.get_events(None, "stream.up")) - streams, readings)


def measure_long_video(directory, hours, fps):
    """Through standard input, which waits for the analysis, so that no frame is shed."""
    plan = [("empty", 170), ("walk", 95), ("crowd", 130), ("wave", 45), ("jump", 77)]
    clip = write_video(
        directory / "clip.mp4", generate_activity_frames(plan, fps, (96, 54)), fps, options={"bf": "0"}
    )
    with ServiceProcess(directory, {"day": "-"}, "--profile", "camera", stdin=subprocess.PIPE) as run:
        print_heading("hours")
        frames = round(hours * 3600 * fps / ROW_COUNT)
        with run.process.stdin as pipe, closing(Transmitter(clip, pipe.write)) as transmitter:
            for row in range(ROW_COUNT):
                for index in range(row * frames, (row + 1) * frames):
                    transmitter.send(index)
                print_row(hours * (row + 1) / ROW_COUNT, [run.get_usage()])
        status = run.process.wait(300)
        windows = len(run.get_events("day", "window.segments"))
        frame_count = run.get_events()[-1]["frame"]
        print(f"{frame_count} of {ROW_COUNT * frames} frames, {windows} windows, exit status {status}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reconnections", type=int, default=1000, help="0 leaves this part out")
    parser.add_argument("--streams", type=int, default=25, help="how many share the reconnections")
    parser.add_argument("--hours", type=float, default=24, help="0 leaves this part out")
    parser.add_argument("--fps", type=int, default=1, help="of the long video")
    options = parser.parse_args()
    measurements = (
        (measure_reconnections, options.reconnections, options.streams),
        (measure_long_video, options.hours, options.fps),
    )
    for measure, amount, detail in measurements:
        if amount:
            start_time = time.monotonic()
            with TemporaryDirectory() as directory:
                measure(Path(directory), amount, detail)
            print(f"took {time.monotonic() - start_time:.0f} s")


if __name__ == "__main__":
    main()
