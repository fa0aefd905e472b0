"""The default method of `resegment`: its ablation and its cost.

    python -m tests.benchmarks.activity ablation [--actions DIRECTORY] [--flowing DIRECTORY] [--seed N]
    python -m tests.benchmarks.activity cost

A directory holds .npz files with `features` (frames, dims) and `labels` (frames,). Without one, generated
sequences are used. The weights are refitted for each variant, on generated sequences and two
thirds of the actions. The other third is scored.
"""

import argparse
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from streamseg.algorithms.cdms import CdmsParameters, resegment
from streamseg.algorithms.changepoint import costs
from tests.training.action_sequences import (
    edit_recording,
    generate_recording,
    load_recordings,
    smooth_features,
)
from tests.training.changepoint import SEQUENCE_COUNT, fit_weights

VARIANTS = {
    "defaults": {},
    "no-cdms": {"model_share": 0},
    "cdms-only": {"model_share": 1},
    "labelled-source": {},
    "no-rest": {"rest": 0},
    "one-layer": {"layers": (32,)},
    **{f"no-{name}": {name: 0} for name in ("consistency", "diversity", "temporal", "sparse_error")},
}


def load_or_generate(directory, rng):
    return load_recordings(directory) if directory else [generate_recording(rng) for _ in range(9)]


def attach_sources(recordings):
    """Pair each recording with the most similar other recording, by mean features."""
    means = np.array([features.mean(axis=0) for features, _ in recordings])
    distances = np.linalg.norm(means[:, None] - means, axis=2) + np.diag(np.full(len(means), np.inf))
    return [
        (*recording, recordings[index])
        for recording, index in zip(recordings, distances.argmin(axis=1), strict=True)
    ]


def compute_mean_score(data, parameters, *, with_source, count_given):
    """Return the mean NMI if `count_given`, and the mean ARI otherwise."""
    metric = normalized_mutual_info_score if count_given else adjusted_rand_score
    segment = partial(resegment, parameters=parameters)
    return np.mean(
        [
            metric(
                labels,
                segment(
                    features,
                    len(set(labels)) if count_given else None,
                    source=source if with_source else None,
                ),
            )
            for features, labels, source in data
        ]
    )


def run_ablation(actions, flowing, variant_names, sequence_count, rng):
    training = [recording for index, recording in enumerate(actions) if index % 3 != 1]
    actions, flowing = attach_sources(actions)[1::3], attach_sources(flowing)
    uneven = [
        (*edit_recording(features, labels, rng), source)
        for features, labels, source in actions
        for _ in range(15)
    ]
    dissolved = [(smooth_features(features), labels, source) for features, labels, source in uneven]
    print("| Variant | Actions | Uneven | Dissolved | Flowing |\n|---|---|---|---|---|")
    for name in variant_names:
        parameters, with_source = CdmsParameters(**VARIANTS[name]), name == "labelled-source"
        weights = fit_weights(
            parameters, sequence_count, seed=0, recordings=training, with_source=with_source
        )
        with patch.object(costs, "load_weights", return_value=weights):
            scores = [
                compute_mean_score(data, parameters, with_source=with_source, count_given=data is actions)
                for data in (actions, uneven, dissolved, flowing)
            ]
        print(f"| {name} |", *(f"{score:.3f} |" for score in scores), flush=True)


def measure_cost(rng):
    features = generate_recording(rng, segment_count=600, dims=324)[0]
    print("frames  CPU ms  peak MB")
    for frames in (300, 3000, 30_000):
        call = partial(resegment, features[:frames])
        seconds = min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))
        tracemalloc.start()
        call()
        print(f"{frames:6} {1000 * seconds:7.0f} {tracemalloc.get_traced_memory()[1] / 1e6:8.1f}")
        tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["ablation", "cost"])
    parser.add_argument("--actions", type=Path, help="recordings of one action after another")
    parser.add_argument("--flowing", type=Path, help="unedited recordings in which actions recur")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument(
        "--sequences", type=int, default=SEQUENCE_COUNT, help="generated sequences for each fit"
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    if args.job == "cost":
        measure_cost(rng)
    else:
        actions, flowing = load_or_generate(args.actions, rng), load_or_generate(args.flowing, rng)
        run_ablation(actions, flowing, args.variants, args.sequences, rng)


if __name__ == "__main__":
    main()
