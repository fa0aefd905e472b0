"""Train the boundary detector: `python -m tests.training.boundaries CLIPS WORK [--out MODEL.npz]`.

CLIPS is a directory of single-shot videos. Generated training videos are cached in the directory WORK.
"""

import argparse
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

import streamseg.analysis.shots
from tests.training.examples import read_examples, write_training_video
from tests.training.footage import read_clip
from tests.training.manifest import write_manifest

MODEL_PATH = Path(streamseg.analysis.shots.__file__).with_name("model.npz")
clips = []  # read before the workers fork, so that they share it


def load_examples(cache_directory, seed):
    path = cache_directory / f"{seed[0]}-{seed[1]}.mp4"
    if not path.with_suffix(".npy").exists():
        write_training_video(path, clips, seed)
    return read_examples(path, seed)


def collect_examples(clip_directory, cache_directory, video_count, seed):
    cv2.setNumThreads(0)
    cache_directory.mkdir(parents=True, exist_ok=True)
    clips[:] = [read_clip(path) for path in sorted(clip_directory.iterdir())]
    with get_context("fork").Pool() as pool:
        groups = pool.starmap(
            load_examples, [(cache_directory, (seed, number)) for number in range(video_count)], 4
        )
    return [example for group in groups for example in group]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--out", type=Path, default=MODEL_PATH)
    parser.add_argument("--programmes", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=14_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    examples = collect_examples(options.clips, options.work, options.programmes, options.seed)

    from tests.training.fitting import train_model  # torch starts threads, so it comes after the fork

    np.savez_compressed(
        options.out, **train_model(examples, options.steps, options.seed).export_weights()._asdict()
    )
    settings = {"programmes": options.programmes, "steps": options.steps, "seed": options.seed}
    write_manifest(options.out, "boundaries", settings, options.clips.iterdir())


if __name__ == "__main__":
    main()
