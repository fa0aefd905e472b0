"""Search in a large archive: `python -m tests.benchmarks.archive_search VIDEO... [--shots N]`.

docs/benchmarks.md describes the method.
"""

import argparse
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from streamseg.algorithms.reduction import reduce
from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.core.settings import Settings
from streamseg.core.sources import parse_source
from streamseg.core.tags import REGION_COUNT
from streamseg.retrieval.by_example import Query, search_shots
from streamseg.storage.archive.shot_stores import ShotFilter, open_shot_stores
from streamseg.storage.state_store import StateStore
from streamseg.workflows.learn import extract_shots
from tests.support.video import generate_shots, write_video

BLOCK_SHOT_COUNT = 5000
RESULT_COUNT = 10
EXCERPTS = {"whole shot": slice(None), "half": slice(2, 6), "still": slice(7, 8)}
QUERIES_PER_EXCERPT = 10
# A child's peak memory includes its parent's at the fork, so a small process starts the command.
MEASURE_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{usage.ru_utime + usage.ru_stime:.2f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")
"""


def generate_sequences(real_sequences, count, rng):
    """Each is a blend of two real shots' means, with the motion of a third."""
    means = real_sequences.mean(axis=1, keepdims=True)
    first, second, third = rng.integers(len(means), size=(3, count))
    weights = rng.uniform(0, 0.5, (count, 1, 1)).astype(np.float32)
    blends = (1 - weights) * means[first] + weights * means[second]
    return (blends + (real_sequences - means)[third]).astype(np.float16)


def compute_exact_distances(queries, sequences):
    """Return (queries, sequences) minimum DTW distances to any subsequence, without the product's kernels."""
    rows, columns = queries.transpose(1, 0, 2), sequences.transpose(1, 0, 2)
    products = rows[:, None] @ columns.transpose(0, 2, 1)
    norms = np.vecdot(rows, rows)[:, None, :, None] + np.vecdot(columns, columns)[:, None]
    costs = np.sqrt(np.maximum(norms - 2 * products, 0))
    totals = costs[0]  # a path may start and end at any stored region
    for row_costs in costs[1:]:
        previous, totals = totals, totals + row_costs
        for column in range(1, REGION_COUNT):
            diagonal_or_left = np.minimum(previous[column - 1], totals[column - 1])
            totals[column] = np.minimum(totals[column], diagonal_or_left + row_costs[column])
    return totals.min(axis=0) / REGION_COUNT


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+")
    parser.add_argument("--shots", type=int, default=250_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    real_shots = [shot for video in options.videos for shot in extract_shots(parse_source(video), Settings())]
    real_sequences = np.array([shot.sequence for shot in real_shots], np.float32)
    print(f"{options.shots} shots from {len(real_shots)} real ones")
    excerpts = [excerpt for excerpt in EXCERPTS.values() for _ in range(QUERIES_PER_EXCERPT)]
    query_shots = generate_sequences(real_sequences, len(excerpts), rng).astype(np.float32)
    queries = np.array([reduce(s[e], REGION_COUNT) for s, e in zip(query_shots, excerpts, strict=True)])
    with TemporaryDirectory() as directory:
        state, exact_blocks = Path(directory) / "state", []
        with closing(StateStore(state)) as store:
            store.ensure_descriptor(load_descriptor("builtin").name, "builtin")
            for start in range(0, options.shots, BLOCK_SHOT_COUNT):
                sequences = generate_sequences(real_sequences, BLOCK_SHOT_COUNT, rng)
                exact_blocks.append(compute_exact_distances(queries, sequences.astype(np.float32)))
                template = replace(real_shots[0], thumbnail=b"")
                store.add_changes(
                    ("tv", replace(template, shot=n, start_time=n, end_time=n + 1, sequence=sequence))
                    for n, sequence in enumerate(sequences, start)
                )
                store.commit()
        clip = write_video(Path(directory) / "clip.mp4", generate_shots([50]))
        command = [sys.executable, "-m", "streamseg", "search", os.fspath(clip), f"--state={state}"]
        for _ in range(2):
            subprocess.run([sys.executable, "-c", MEASURE_COMMAND, *command], check=True)
        stores, recalls = open_shot_stores(None, [state], ShotFilter()), []
        for query, exact_distances in zip(queries, np.hstack(exact_blocks), strict=True):
            results = search_shots(stores, lambda _, query=query: [Query(query)], RESULT_COUNT)
            threshold = np.partition(exact_distances, RESULT_COUNT - 1)[RESULT_COUNT - 1] + 1e-4
            recalls.append(np.mean([result.distance <= threshold for result in results]))
    for title, values in zip(EXCERPTS, np.reshape(recalls, (len(EXCERPTS), -1)), strict=True):
        print(f"{title}: recall {values.mean():.3f}")


if __name__ == "__main__":
    main()
