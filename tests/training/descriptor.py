"""Fit the histogram projection: `python -m tests.training.descriptor CLIPS [--out WEIGHTS.npz]`.

CLIPS is a directory of single-shot videos. The projection whitens the covariance within set-ups, then keeps
the leading principal components.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from streamseg.analysis.tagging.histogram_descriptor import WEIGHTS, compute_statistics
from tests.training.descriptor_shots import FRAME_STRIDE, GRADES, generate_setup, render_shot_images
from tests.training.footage import read_clip
from tests.training.manifest import write_manifest

DIMENSION_COUNT = 128
SHRINKAGE = 3  # regularises the within-set-up covariance, which is estimated from few clips
WHITENING_EXPONENT = 0.3  # 0.5 would give every direction the same variance


def compute_shot_statistics(clips, setup_count, rng):
    """Return the mean statistics of each shot, as a (set-ups, shots, statistics) array."""

    def sample_shots(grade, view, recolor):
        return [
            np.mean(
                [compute_statistics(image) for image in render_shot_images(view, grade, rng, 3, recolor)], 0
            )
            for _ in range(4)
        ]

    return np.array(
        [
            sample_shots(grade, *generate_setup(clip, rng))
            for grade in GRADES
            for clip in clips
            for _ in range(setup_count)
        ]
    )


def compute_principal_axes(rows):
    return np.linalg.eigh(rows.T @ rows / len(rows))


def fit_projection(shots, shrinkage=SHRINKAGE):
    rows = shots.reshape(-1, shots.shape[-1]).astype(np.float64)
    centre = rows.mean(axis=0)
    variances, axes = compute_principal_axes((shots - shots.mean(axis=1, keepdims=True)).reshape(rows.shape))
    whitening = axes / np.sqrt(variances / variances.mean() + shrinkage)
    variances, axes = compute_principal_axes((rows - centre) @ whitening)
    return centre, (whitening @ axes / variances.clip(1e-12) ** WHITENING_EXPONENT)[:, ::-1][
        :, :DIMENSION_COUNT
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--setups", type=int, default=24, help="set-ups to generate per clip and grade")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cv2.setNumThreads(0)
    clips = [read_clip(path)[::FRAME_STRIDE].copy() for path in sorted(options.clips.iterdir())]
    centre, projection = fit_projection(
        compute_shot_statistics(clips, options.setups, np.random.default_rng(options.seed))
    )
    np.savez(options.out, centre=centre.astype(np.float32), projection=projection.astype(np.float16))
    settings = {"setups": options.setups, "seed": options.seed}
    write_manifest(options.out, "descriptor", settings, options.clips.iterdir())


if __name__ == "__main__":
    main()
