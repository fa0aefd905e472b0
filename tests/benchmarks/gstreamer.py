"""The CPU that the GStreamer element adds to a 1080p frame, counting its worker.

    python -m tests.benchmarks.gstreamer [--frames N] [--format NV12] [--paced]

The frames are raw, so that a decoder's cost does not mask the difference. Start-up is reported separately.
"""

import argparse
import resource
import tempfile
from pathlib import Path
from statistics import median

from tests.support.gstreamer import create_environment, install_element, launch_pipeline
from tests.support.video import generate_shots, write_video

FIRST_FRAMES = 100


def measure_cpu_seconds(variables, pipeline):
    """The element waits for its worker, so the worker's time is counted too."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    launch_pipeline(variables, pipeline).check_returncode()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--format", default="I420", help="by GStreamer's name")
    parser.add_argument("--paced", action="store_true", help="25 frames a second, as from a camera")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        variables = create_environment(directory)
        install_element(variables).check_returncode()
        clip = write_video(directory / "clip.mp4", generate_shots([50, 50]))
        caps = f"video/x-raw,format={options.format},width=1920,height=1080,framerate=25/1"
        files = f"location={directory}/%d.raw"
        decode = f"filesrc location={clip} ! qtdemux ! avdec_h264 ! videoscale ! videoconvert"
        launch_pipeline(variables, f"{decode} ! {caps} ! multifilesink {files}").check_returncode()

        def measure_added_seconds(frames):
            source = f"multifilesrc {files} loop=true num-buffers={frames} ! {caps}"
            source += f" ! rawvideoparse use-sink-caps=true ! identity sync={options.paced}"
            element_seconds = measure_cpu_seconds(variables, f"{source} ! streamseg ! fakesink")
            return element_seconds - measure_cpu_seconds(variables, f"{source} ! fakesink")

        measure_added_seconds(FIRST_FRAMES)  # compiles the kernels
        start_up = median(measure_added_seconds(FIRST_FRAMES) for _ in range(options.runs))
        costs = [
            (measure_added_seconds(FIRST_FRAMES + options.frames) - start_up) / options.frames
            for _ in range(options.runs)
        ]
    print(f"start-up and the first {FIRST_FRAMES} frames: {start_up:.2f} s of CPU")
    runs = ", ".join(f"{1000 * cost:.2f}" for cost in costs)
    print(f"then {1000 * median(costs):.2f} ms a frame (the median of {runs})")


if __name__ == "__main__":
    main()
