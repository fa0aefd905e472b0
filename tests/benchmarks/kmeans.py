"""`HarmonicKMeans` against tslearn's DTW k-means: `python -m tests.benchmarks.kmeans [DIRECTORY]`.

DIRECTORY holds .npz files with `X` (series, time, dimensions), `lengths` and the classes `y`.
`--seeds N` sets the number of fits to average.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits
from tslearn.clustering import TimeSeriesKMeans
from tslearn.utils import to_time_series_dataset

from streamseg import HarmonicKMeans


def generate_dataset():
    """Five random paths, each sampled 20 times at an uneven speed, with noise."""
    rng = np.random.default_rng(0)
    paths, classes = rng.standard_normal((5, 60, 3)).cumsum(axis=1), np.arange(100) % 5
    walks = [paths[kind][np.sort(rng.integers(60, size=rng.integers(40, 80)))] for kind in classes]
    return [walk + rng.normal(0, 3, walk.shape) for walk in walks], classes


def load_dataset(path):
    with np.load(path) as data:
        return [row[:length] for row, length in zip(data["X"], data["lengths"], strict=True)], data["y"]


def fit_streamseg(series, count, seed):
    return HarmonicKMeans(count, random_state=seed).fit_predict(series)


def fit_tslearn(series, count, seed):
    model = TimeSeriesKMeans(count, metric="dtw", random_state=seed)
    return model.fit(to_time_series_dataset(series)).labels_


def compute_accuracy(labels, classes):
    """The fraction of correct labels, under the best one-to-one pairing of clusters and classes."""
    table = np.zeros((labels.max() + 1, classes.max() + 1))
    np.add.at(table, (labels, classes), 1)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    datasets = {"generated": generate_dataset()}
    if options.directory:
        datasets = {path.stem: load_dataset(path) for path in sorted(options.directory.glob("*.npz"))}
    for name, (series, classes) in datasets.items():
        for library, method in {"streamseg": fit_streamseg, "tslearn": fit_tslearn}.items():
            method(series[:6], 2, 0)  # compiles
            start_time = time.process_time()
            scores = [
                compute_accuracy(method(series, len(set(classes)), seed), classes)
                for seed in range(options.seeds)
            ]
            print(
                f"{name:16} {library:9} {(time.process_time() - start_time) / options.seeds:7.3f} s a fit,"
                f" accuracy {np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
