"""What many RTSP cameras cost: `python -m tests.benchmarks.cameras [--cameras N] [--workers N]`."""

import argparse
import multiprocessing
import subprocess
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import av

from streamseg.config.shards import Shard
from tests.support.camera_footage import generate_activity_frames
from tests.support.programs import require_program
from tests.support.servers import MediaServer
from tests.support.service import ServiceProcess, get_process_usage
from tests.support.video import write_video

SIZE, FPS, WARMUP_SECONDS = (640, 360), 15, 5


def encode_camera_video(directory, clip):
    """As a camera would encode it: a keyframe every two seconds, and no frame out of order."""
    if clip is None:
        frames = generate_activity_frames([("walk", 10), ("crowd", 10)], FPS, SIZE)
        clip = write_video(
            directory / "generated.mp4", frames, FPS, options={"crf": "12", "preset": "ultrafast"}
        )
    command = [
        require_program("ffmpeg"),
        "-nostdin",
        "-v",
        "error",
        "-i",
        clip,
        "-t",
        "120",
        "-an",
        "-c:v",
        "libx264",
    ]
    command += [
        "-vf",
        f"fps={FPS},scale={SIZE[0]}:{SIZE[1]},format=yuv420p",
        "-preset",
        "veryfast",
        "-bf",
        "0",
    ]
    subprocess.run([*command, "-g", str(2 * FPS), "-sc_threshold", "0", directory / "camera.mp4"], check=True)
    return directory / "camera.mp4"


def decode_streams(urls, counts):
    def decode_stream(index):
        with av.open(urls[index], options={"rtsp_transport": "tcp"}, timeout=30) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for _ in container.decode(video=0):
                counts[index] += 1

    threads = [threading.Thread(target=decode_stream, args=[index]) for index in range(len(urls))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def measure_processes(title, pids, get_frame_count, seconds):
    """The figures are sums over the processes."""
    time.sleep(WARMUP_SECONDS)
    frames, before, start_time = get_frame_count(), list(map(get_process_usage, pids)), time.monotonic()
    time.sleep(seconds)
    after, elapsed = list(map(get_process_usage, pids)), time.monotonic() - start_time
    cpu_seconds = sum(usage.cpu_seconds for usage in after) - sum(usage.cpu_seconds for usage in before)
    peak, rate = sum(usage.peak_megabytes for usage in after), (get_frame_count() - frames) / elapsed
    print(f"{title}: {cpu_seconds / elapsed:.1%} of a core, peak {peak:.0f} MB, {rate:.0f} frames a second")


def measure_decoding(urls, seconds):
    context = multiprocessing.get_context("spawn")
    counts = context.RawArray("q", len(urls))
    process = context.Process(target=decode_streams, args=[urls, counts], daemon=True)
    process.start()
    try:
        deadline = time.monotonic() + 60
        while not all(counts):
            if time.monotonic() > deadline:
                raise SystemExit("PyAV could not read every camera")
            time.sleep(0.1)
        measure_processes("PyAV, receiving and decoding", [process.pid], lambda: sum(counts), seconds)
    finally:
        process.kill()
        process.join()


def measure_streamseg(directory, urls, seconds, window, workers):
    sources = {f"camera{index}": url for index, url in enumerate(urls)}
    streams_by_run = {}

    def sum_metric(metric):
        return sum(run.get_metric(metric) for run, streams in streams_by_run.items() if streams)

    def count_events(event_type):
        return sum(len(run.get_events(None, event_type)) for run in streams_by_run)

    with ExitStack() as stack:
        for worker in range(workers):
            worker_directory = Path(directory, f"worker{worker}")
            worker_directory.mkdir()
            run = ServiceProcess(
                worker_directory,
                sources,
                "--profile",
                "camera",
                "--window",
                window,
                "--shard",
                f"{worker}/{workers}",
            )
            streams_by_run[stack.enter_context(run)] = list(
                filter(Shard(worker, workers).is_assigned, sources)
            )
        for run, streams in streams_by_run.items():
            run.wait_for("stream.up", streams)
        time.sleep(window)
        # From the first window on, each further one costs the same.
        for run, streams in streams_by_run.items():
            run.wait_for("window.segments", streams)
        title = f"streamseg, {' + '.join(str(len(streams)) for streams in streams_by_run.values())} cameras"
        measure_processes(
            title,
            [run.process.pid for run in streams_by_run],
            lambda: sum_metric("frames_read_total"),
            seconds,
        )
        shed, coarsened = sum_metric("frames_shed_total"), sum_metric("windows_coarsened_total")
        windows, outages = count_events("window.segments"), count_events("stream.down")
        print(f"{shed:.0f} frames shed, {coarsened:.0f} of {windows} windows coarsened, {outages} outages")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=30)
    parser.add_argument("--workers", type=int, default=1, help="processes that share the cameras")
    parser.add_argument("--clip", type=Path, action="append", help="one publisher each; generated if none")
    parser.add_argument("--seconds", type=float, default=60, help="best a whole number of windows")
    parser.add_argument("--window", type=float, default=60)
    parser.add_argument("--as-is", action="store_true", help="publish each clip without re-encoding it")
    options = parser.parse_args()
    if min(options.cameras, options.workers) < 1:
        parser.error("--cameras and --workers are at least 1")
    with TemporaryDirectory() as temporary_directory, MediaServer() as server:
        published = []
        for index, clip in enumerate(options.clip or [None]):
            directory = Path(temporary_directory, f"clip{index}")
            directory.mkdir()
            video = clip if clip and options.as_is else encode_camera_video(directory, clip)
            published.append(server.publish(directory.name, video))
        urls = [published[index % len(published)] for index in range(options.cameras)]
        print(
            f"{len(urls)} cameras" + ("" if options.as_is else f", {SIZE[0]} x {SIZE[1]} H.264 at {FPS} fps")
        )
        measure_decoding(urls, options.seconds / 4)
        measure_streamseg(temporary_directory, urls, options.seconds, options.window, options.workers)


if __name__ == "__main__":
    main()
