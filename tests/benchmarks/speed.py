"""The pipeline against its peers: `python -m tests.benchmarks.speed [DIRECTORY]`, or `make bench`."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import av
import numpy as np

import streamseg
from streamseg.media import synthetic
from tests.support.programs import require_program
from tests.support.servers import find_free_port

BIN_DIRECTORY = Path(sys.executable).parent
STREAMSEG = [BIN_DIRECTORY / "streamseg"]
DECODE_SCRIPT = """import av, sys
container = av.open(sys.argv[1])
container.streams.video[0].codec_context.thread_type = "AUTO"
for _ in container.decode(video=0): pass"""
H264 = "-c:v libx264 -preset veryfast -g 50"
CASES = {
    "360p-5s.mp4": f"-t 5 {H264}",
    "360p.mp4": H264,
    "1080p.mp4": f"-s 1920x1080 {H264} -b:v 5M",
    "1080p-no-b.mp4": f"-s 1920x1080 {H264} -b:v 5M -bf 0",
    "1080p-fast-cuts.mp4": f"-vf select=lt(mod(n\\,75)\\,12),setpts=N/25/TB -s 1920x1080 {H264} -b:v 5M",
    "1080p-hevc.mp4": "-s 1920x1080 -c:v libx265 -preset ultrafast -b:v 3M -x265-params log-level=none",
    "1080p-vp9.webm": "-s 1920x1080 -c:v libvpx-vp9 -deadline realtime -cpu-used 8 -b:v 3M",
    "1080p-av1.mp4": "-s 1920x1080 -c:v libsvtav1 -preset 12 -b:v 2M",
    "1080p-mpeg2.ts": "-s 1920x1080 -c:v mpeg2video -b:v 15M -bf 2 -g 15",
    "1080p-mjpeg.avi": "-s 1920x1080 -c:v mjpeg -q:v 5",
    "2160p.mp4": f"-s 3840x2160 {H264} -b:v 16M",
}


def generate_videos(directory):
    rng, source = np.random.default_rng(0), directory / "source.mkv"
    lengths, scenes = rng.integers(40, 110, 20).tolist(), [shot % 7 for shot in range(20)]
    synthetic.encode_video(source, synthetic.generate_program(lengths, scenes, size=(640, 360), fps=25), 25)
    for name, options in CASES.items():
        command = [require_program("ffmpeg"), "-nostdin", "-stream_loop", "-1", "-i", source, "-t", "60"]
        subprocess.run([*command, *options.split(), directory / name], check=True, capture_output=True)
        yield directory / name
    command = [
        require_program("ffmpeg"),
        "-nostdin",
        "-stream_loop",
        "59",
        "-i",
        directory / "360p.mp4",
        "-c",
        "copy",
    ]
    subprocess.run([*command, directory / "360p-1h.mp4"], check=True, capture_output=True)
    yield directory / "360p-1h.mp4"


def time_command(*command):
    """Wall and CPU seconds, start-up included."""
    wall, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def compare_with_peers(video, rounds):
    commands = [
        [*STREAMSEG, "run", "--json", video],
        [BIN_DIRECTORY / "scenedetect", "-q", "-i", video, "detect-adaptive"],
        [require_program("ffmpeg"), "-nostdin", "-i", video, "-an", "-vf", "scdet", "-f", "null", "-"],
        [sys.executable, "-c", DECODE_SCRIPT, video],
    ]
    times = np.array([[time_command(*command) for command in commands] for _ in range(rounds)])
    streamseg_seconds, ratios = np.median(times[:, 0], axis=0), np.median(times[:, 1:] / times[:, :1], axis=0)
    cells = [f"{wall:.1f} ({cpu:.1f})" for wall, cpu in (streamseg_seconds, *ratios)]
    print("|", " | ".join([video.name, *cells]), "|", flush=True)


def measure_interfaces(video, directory, rounds):
    run, clip = [*STREAMSEG, "run", video], directory / "clip.mp4"
    time_command(require_program("ffmpeg"), "-nostdin", "-i", video, "-t", 2, "-an", clip)
    listeners = [
        "--publish",
        f"tcp://127.0.0.1:{find_free_port()}",
        "--http",
        f"127.0.0.1:{find_free_port()}",
    ]
    commands = {
        "--help": [*STREAMSEG, "--help"],
        "run --json": [*run, "--json"],
        "run, as a table": run,
        "run --decode-all": [*run, "--json", "--decode-all"],
        "run --profile camera": [*run, "--json", "--profile", "camera"],
        "run --state --publish --http": [*run, "--json", "--state", directory / "state", *listeners],
        "analyze()": [
            sys.executable,
            "-c",
            "import streamseg, sys; [*streamseg.analyze(sys.argv[1])]",
            video,
        ],
        "learn": [*STREAMSEG, "learn", video, "--force", "--out", directory / "tags.codebook"],
        "search": [*STREAMSEG, "search", clip, "--state", directory / "state"],
    }
    print(f"\n| On {video.name} | Seconds: wall (CPU) |\n|---|---|")
    for name, command in commands.items():
        wall, cpu = np.median([time_command(*command) for _ in range(rounds)], axis=0)
        print(f"| `{name}` | {wall:.2f} ({cpu:.2f}) |", flush=True)
    segmenter, costs = streamseg.Segmenter(), []
    with av.open(video) as container:
        for frame in container.decode(video=0):
            start_time = time.process_time()
            segmenter.push(frame)
            costs.append(time.process_time() - start_time)
    print(f"| `Segmenter.push` | {1000 * median(costs):.2f} ms a frame |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?", help="your own videos; generated ones otherwise")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--interfaces", metavar="NAME", default="1080p.mp4", help="the video to try each on")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        videos = (
            sorted(options.directory.iterdir())
            if options.directory
            else list(generate_videos(Path(temporary_directory)))
        )
        time_command(*STREAMSEG, "demo")  # compiles
        print("Wall (CPU): streamseg's seconds, then each peer's time as a multiple of that.")
        print("| Video | streamseg | PySceneDetect | FFmpeg `scdet` | Only decoding |\n|---|---|---|---|---|")
        for video in videos:
            compare_with_peers(video, options.rounds)
        chosen = next((video for video in videos if video.name == options.interfaces), videos[0])
        measure_interfaces(chosen, Path(temporary_directory), options.rounds)


if __name__ == "__main__":
    main()
