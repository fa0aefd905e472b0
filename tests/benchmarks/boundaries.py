"""Detector CPU time, and resource use by input length: `python -m tests.benchmarks.boundaries`."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from streamseg.analysis.shots.stage import BoundaryStage
from streamseg.core.events import FramePosition
from streamseg.imaging.downscaling import Downscaler, FrameSample
from tests.support.stages import create_results
from tests.support.video import generate_shots, write_video


def measure_detector_milliseconds(frames):
    downscaler, stage = Downscaler(), BoundaryStage(0.5, is_resumed=False)
    batch = [
        create_results(FrameSample(FramePosition(i, i / 25), downscaler.downscale_array(frame, "rgb24")))
        for i, frame in enumerate(frames)
    ]
    start_time = time.process_time()
    stage.process_batch(batch)
    return 1000 * (time.process_time() - start_time) / len(frames)


def measure_run_resources(video):
    """Return CPU seconds and peak RSS in MB. A launcher process excludes this process from the peak."""
    launcher = (
        "import resource,subprocess,sys; subprocess.run(sys.argv[1:],stdout=subprocess.DEVNULL,check=True);"
        "used=resource.getrusage(resource.RUSAGE_CHILDREN); print(used[0]+used[1],used.ru_maxrss/1024)"
    )
    command = [
        sys.executable,
        "-c",
        launcher,
        sys.executable,
        "-m",
        "streamseg",
        "run",
        "--json",
        os.fspath(video),
    ]
    return [float(value) for value in subprocess.check_output(command).split()]


def main():
    frames = generate_shots([75] * 20)
    measure_detector_milliseconds(frames[:100])
    print(f"detector: {measure_detector_milliseconds(frames):.3f} ms of CPU per frame")
    with TemporaryDirectory() as directory:
        minute_bytes = write_video(Path(directory, "minute.ts"), frames).read_bytes()
        for minutes in (1, 6, 60):
            video = Path(directory, f"{minutes}.ts")
            video.write_bytes(minute_bytes * minutes)
            print("{} min: {:.1f} s of CPU, {:.0f} MB".format(minutes, *measure_run_resources(video)))


if __name__ == "__main__":
    main()
