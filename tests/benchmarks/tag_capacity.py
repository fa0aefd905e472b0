"""Matching time and memory at the tag limit: `python -m tests.benchmarks.tag_capacity`."""

import os
import time

import numpy as np

from streamseg.analysis.tagging.builtin_descriptor import BUILTIN_DESCRIPTOR
from streamseg.analysis.tagging.clusterer import MAX_TAG_COUNT, MAX_TOTAL_PROTOTYPE_COUNT, OnlineClusterer
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import REGION_COUNT, Tag, TagStore
from tests.support.service import get_process_usage

WIDTH, THUMBNAIL_BYTES = 256, 3000


def main():
    rng, metric = np.random.default_rng(0), SequenceMetric.from_descriptor(BUILTIN_DESCRIPTOR)

    def generate_sequence():
        return (rng.normal(0, 0.09, WIDTH) + rng.normal(0, 0.01, (REGION_COUNT, WIDTH))).astype(np.float16)

    warm_up = OnlineClusterer("t", metric)
    for _ in range(2):
        warm_up.learn(generate_sequence(), 0)
    initial_megabytes = get_process_usage(os.getpid()).megabytes
    store = TagStore()
    for number in range(MAX_TAG_COUNT):
        members = [generate_sequence() for _ in range(MAX_TOTAL_PROTOTYPE_COUNT // MAX_TAG_COUNT)]
        store.put(
            Tag(
                id=f"t{number}",
                centroid=members[0][:1],
                centroids=members,
                thumbnail=rng.bytes(THUMBNAIL_BYTES),
            )
        )
    clusterer, milliseconds = OnlineClusterer("t", metric, learned=store), []
    for _ in range(1000):
        sequence, start = generate_sequence(), time.perf_counter()
        clusterer.learn(sequence, 0)
        milliseconds.append(1000 * (time.perf_counter() - start))
    megabytes = get_process_usage(os.getpid()).megabytes - initial_megabytes
    median, p99, maximum = np.percentile(milliseconds, (50, 99, 100))
    print(f"{len(store)} tags in {megabytes:.0f} MB")
    print(f"match and learn: median {median:.2f} ms, p99 {p99:.2f} ms, maximum {maximum:.0f} ms")


if __name__ == "__main__":
    main()
