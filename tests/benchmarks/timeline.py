"""Segment accuracy on generated fixed-camera video: `python -m tests.benchmarks.timeline [SEED...]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import adjusted_rand_score

from streamseg import analyze
from tests.support.camera_footage import generate_activity_frames, generate_activity_plan
from tests.support.events import get_frame_labels
from tests.support.video import write_video

FPS, SECONDS = 10, 480


def main(seeds):
    for seed in seeds:
        plan = generate_activity_plan(SECONDS, np.random.default_rng(seed))
        true_labels = [activity for activity, seconds in plan for _ in range(seconds * FPS)]
        with TemporaryDirectory() as directory:
            video = write_video(
                Path(directory, "camera.mp4"), generate_activity_frames(plan, FPS, seed=seed), FPS
            )
            labels = get_frame_labels(list(analyze(video, profile="camera")))
        score = adjusted_rand_score(true_labels, labels)
        print(
            f"seed {seed}: ARI {score:.3f}, {len(set(labels))} labels for {len(set(true_labels))} activities"
        )


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or range(5))
