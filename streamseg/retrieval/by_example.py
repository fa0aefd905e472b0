"""Searches stored shots: a scan of their codes selects a shortlist, which exact DTW ranks."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamseg.analysis.search import MAX_CANDIDATE_COUNT, Hit, ShotIndex, select_hits
from streamseg.analysis.tagging.descriptors import load_descriptor, require_same_descriptor
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.search_results import SearchResult
from streamseg.core.settings import Settings
from streamseg.core.tags import ShotRecord, SourceFormat
from streamseg.core.timecode import round_frame_rate
from streamseg.storage.archive.shot_codes import decode_layout, estimate_distances
from streamseg.storage.archive.shot_stores import ShotStore
lazy from streamseg.media.probing import probe_source_format


class Query(NamedTuple):
    """A (time, D) array of descriptor vectors, and the time in its clip at which it starts."""

    sequence: NDArray[np.floating]
    start_time: float = 0.0


QueryFactory = Callable[[Settings], Sequence[Query]]
"""Creates the queries for the `descriptor` and `ignore` settings with which some shots were stored.

It returns the same number of queries for all settings.
"""


def search_similar_shots(
    store: ShotStore, example: ShotRecord, limit: int = 10, max_distance: float = math.inf
) -> list[SearchResult]:
    """Return the shots nearest to the stored shot `example`, without itself."""
    results = search_shots([store], lambda _: [Query(example.sequence)], limit + 1, max_distance)
    others = [hit for hit in results if (hit.shot.stream, hit.shot.shot) != (example.stream, example.shot)]
    return [hit._replace(rank=rank, clip_time=None) for rank, hit in enumerate(others[:limit], 1)]


def search_shots(
    stores: Sequence[ShotStore], create_queries: QueryFactory, limit: int = 10, max_distance: float = math.inf
) -> list[SearchResult]:
    """Return up to `limit` shots of `stores` within `max_distance`, nearest first."""
    spec = stores[0].header.spec
    descriptor = load_descriptor(spec)
    for store in stores:
        require_same_descriptor(descriptor, store.header)
    metric, get_queries = SequenceMetric.from_descriptor(descriptor), cache(create_queries)
    candidates: list[Hit] = []
    owners: dict[ShotRecord, ShotStore] = {}
    queries: Sequence[Query] = []
    for layout in dict.fromkeys(layout for store in stores for layout in store.list_layouts()):
        queries = get_queries(Settings(descriptor=spec, ignore=decode_layout(layout).ignore))
        if queries[0].sequence.shape[1] < decode_layout(layout).width:
            continue  # a stored example from the descriptor's predecessor
        for hit, store in _rank_layout(stores, layout, queries, metric, limit):
            if hit.distance <= max_distance:
                candidates.append(hit)
                owners[hit.shot] = store
    probe_format = cache(_probe_format)
    results = []
    for rank, (shot, distance, query_index) in enumerate(select_hits(candidates, limit), 1):
        tag, name = owners[shot].resolve_tag(shot)
        source_format = shot.source_format or probe_format(shot.source) or _estimate_format(shot)
        clip_time = queries[query_index].start_time
        label = owners[shot].read_label(shot)
        results.append(
            SearchResult(rank, distance, replace(shot, tag=tag), name, source_format, clip_time, label)
        )
    return results


def _rank_layout(
    stores: Sequence[ShotStore], layout: str, queries: Sequence[Query], metric: SequenceMetric, limit: int
) -> list[tuple[Hit, ShotStore]]:
    """Return each query's `limit` nearest shots. A shot that several queries find is one object."""
    width = decode_layout(layout).width
    means = np.array([query.sequence[:, :width].mean(axis=0, dtype=np.float32) for query in queries])
    shortlists = _scan_codes(stores, layout, means, max(MAX_CANDIDATE_COUNT, limit))
    shared_shots: dict[tuple[ShotStore, int], ShotRecord] = {}
    hits = []
    for query_index, query in enumerate(queries):
        first_keys, second_keys = shortlists[:, query_index]
        candidates: list[Hit] = []
        locations: dict[ShotRecord, tuple[ShotStore, int]] = {}
        # Ranked separately, because `ShotIndex` would shorten a longer list by the second estimate.
        for keys in (np.sort(first_keys), np.setdiff1d(second_keys, first_keys)):
            shortlist = _read_shortlist(stores, layout, keys)
            candidates += ShotIndex(list(shortlist), metric=metric).search([query.sequence], limit)
            locations |= shortlist
        for shot, distance, _ in select_hits(candidates, limit):
            location = locations[shot]
            hits.append((Hit(shared_shots.setdefault(location, shot), distance, query_index), location[0]))
    return hits


def _read_shortlist(
    stores: Sequence[ShotStore], layout: str, combined_keys: NDArray[np.int64]
) -> dict[ShotRecord, tuple[ShotStore, int]]:
    keys_by_store = defaultdict(list)
    for combined_key in combined_keys.tolist():
        key, store_index = divmod(combined_key, len(stores))
        keys_by_store[stores[store_index]].append(key)
    return {
        shot: (store, key)
        for store, keys in keys_by_store.items()
        for key, shot in store.read_shots(layout, keys).items()
    }


def _scan_codes(
    stores: Sequence[ShotStore], layout: str, means: NDArray[np.float32], count: int
) -> NDArray[np.int64]:
    """Return the (2, queries, count) nearest keys by each estimate, combined with their store indices."""
    keys, estimates = np.empty((2, len(means), 0), np.int64), np.empty((2, len(means), 0), np.float32)
    for store_index, store in enumerate(stores):
        for block in store.iter_code_blocks(layout):
            block_keys = np.array([key for key, _ in block]) * len(stores) + store_index
            keys = np.dstack([keys, np.broadcast_to(block_keys, (2, len(means), len(block)))])
            estimates = np.dstack([estimates, estimate_distances([code for _, code in block], means)])
            if keys.shape[2] > count:
                columns = estimates.argpartition(count)[..., :count]
                keys = np.take_along_axis(keys, columns, 2)
                estimates = np.take_along_axis(estimates, columns, 2)
    return keys


def _probe_format(source: str) -> SourceFormat | None:
    """Version 1 of the stored formats has no `source_format`, but the file may still be there."""
    return probe_source_format(Path(source)) if Path(source).is_file() else None


def _estimate_format(shot: ShotRecord) -> SourceFormat:
    """A standard rate is told from its 1000/1001 variant by the shot's frame count and duration."""
    duration = shot.end_time - shot.start_time
    rate = round_frame_rate((shot.end_frame - shot.start_frame) / duration if duration > 0 else 25)
    return SourceFormat(str(rate))
