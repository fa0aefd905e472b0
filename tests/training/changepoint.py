"""Fit the change-point weights: `python -m tests.training.changepoint RECORDINGS [--out WEIGHTS.npz]`.

RECORDINGS holds .npz files with `features` (frames, dims) and `labels` (frames,). The training sequences are
seeded re-edits of them, and generated sequences. The fit is maximum likelihood with L2 regularisation.
"""

import argparse
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import streamseg.algorithms.changepoint
from streamseg.algorithms.arrays import find_run_edges
from streamseg.algorithms.blas import limit_blas_threads
from streamseg.algorithms.cdms import CdmsParameters
from streamseg.algorithms.changepoint.costs import REST_FEATURES, compute_segment_features
from streamseg.algorithms.changepoint.decoding import compute_segment_marginals
from streamseg.algorithms.recordings import validate_source
from streamseg.algorithms.resegmentation import embed_frames
from tests.training import action_sequences
from tests.training.manifest import write_manifest

WEIGHTS_PATH = Path(streamseg.algorithms.changepoint.__file__).with_name("weights.npz")
MIN_LENGTH = 8
SEQUENCE_COUNT = 150


def build_example(features, labels, parameters, source=None):
    """Return each feature's table, the true segments' indices in it, and the minimum segment length."""
    centre = features.mean(axis=0)
    source_frames, groups = validate_source(source, features.shape[1])
    rows = embed_frames(features - centre, 2, (source_frames - centre, groups), MIN_LENGTH, parameters)
    tables = {
        name: table * (parameters.rest if name in REST_FEATURES else 1)
        for name, table in compute_segment_features(rows.embedding, rows.pooled, rows.motion, rows.min_rows)
    }
    edges = np.unique(np.abs(rows.pool_edges[:, None] - find_run_edges(labels)).argmin(axis=0))
    return tables, (edges[1:] - 1, np.diff(edges) - 1), rows.min_rows


def fit_weights(parameters, sequence_count, seed, *, recordings=(), with_source=False):
    """Return each segment feature's weight for `resegment` with `parameters`."""
    examples = []
    for features, labels, source in chain(
        action_sequences.generate_training_set(sequence_count, seed),
        action_sequences.generate_edits(recordings, seed),
    ):
        tables, truth, min_rows = build_example(features, labels, parameters, source if with_source else None)
        stack = np.stack(np.broadcast_arrays(*tables.values()), axis=2, dtype=np.float32)
        if min_rows <= truth[1].min() + 1 and truth[1].max() < stack.shape[1]:
            examples.append((stack, stack[truth].sum(axis=0), min_rows))

    def compute_loss(weights):
        total, gradient = weights @ weights / 2, weights.copy()
        for stack, true_sums, min_rows in examples:
            table = stack.reshape(-1, len(weights))
            costs = (table @ weights.astype(np.float32)).astype(float).reshape(stack.shape[:2])
            marginals, log_partition = compute_segment_marginals(costs, min_rows)
            total += log_partition + true_sums @ weights
            gradient += true_sums - marginals.astype(np.float32).ravel() @ table
        return total / len(examples), gradient / len(examples)

    result = minimize(compute_loss, np.zeros(len(tables)), jac=True, method="BFGS", tol=0.02)
    return dict(zip(tables, result.x.round(2).tolist(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--out", type=Path, default=WEIGHTS_PATH)
    parser.add_argument("--sequences", type=int, default=SEQUENCE_COUNT)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    recordings = action_sequences.load_recordings(options.recordings)
    with limit_blas_threads():
        weights = fit_weights(CdmsParameters(), options.sequences, options.seed, recordings=recordings)
    np.savez(options.out, **weights)
    write_manifest(
        options.out,
        "changepoint",
        {"sequences": options.sequences, "seed": options.seed},
        [Path(action_sequences.__file__), *options.recordings.glob("*.npz")],
    )


if __name__ == "__main__":
    main()
