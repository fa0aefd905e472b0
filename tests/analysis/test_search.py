"""`ShotIndex`, compared with a brute-force search."""

import numpy as np
import pytest

from streamseg.algorithms.reduction import reduce
from streamseg.analysis import search
from streamseg.analysis.search import ShotIndex
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import REGION_COUNT, ShotRecord
from streamseg.errors import InputError


def make_shot(number, frames, tag=None, stream="one"):
    return ShotRecord(
        stream=stream,
        source=f"{stream}.mp4",
        start_frame=number,
        end_frame=number + 1,
        start_time=float(number),
        end_time=number + 1.0,
        tag=tag,
        sequence=reduce(frames, REGION_COUNT).astype(np.float16),
    )


def generate_random_walk(rng, length=64, step_std=0.1):
    return rng.normal(0, step_std, (length, 6)).cumsum(axis=0)


def get_start_frames(hits):
    return [hit.shot.start_frame for hit in hits]


def compute_reference_distance(query, shot):
    """Subsequence DTW: the path may start and end at any region of `shot`."""
    costs = np.full((REGION_COUNT + 1, REGION_COUNT + 1), np.inf)
    costs[0] = 0
    for i, j in np.ndindex(REGION_COUNT, REGION_COUNT):
        cost = np.linalg.norm(query[i].astype(float) - shot[j])
        costs[i + 1, j + 1] = cost + min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
    return costs[-1].min() / REGION_COUNT


@pytest.mark.parametrize("tagging", ["correct", "random", "none", "unique"])
@pytest.mark.parametrize("limit", [1, 7, 500])
def test_ranking_matches_brute_force_for_any_tagging(tagging, limit):
    rng = np.random.default_rng(limit)
    centroids = rng.normal(size=(6, 6))
    tags = {"correct": np.arange(60) % 6, "random": rng.integers(6, size=60), "unique": range(60)}.get(
        tagging
    )
    shots = [
        make_shot(
            n,
            centroids[n % 6] + generate_random_walk(rng, step_std=rng.uniform(0, 0.3)),
            None if tags is None else f"t{tags[n]}",
        )
        for n in range(60)
    ]
    index = ShotIndex(shots)
    for centroid in centroids[:3]:
        query = reduce(centroid + generate_random_walk(rng), REGION_COUNT)
        expected = np.array([compute_reference_distance(query, shot.sequence) for shot in shots])
        hits = index.search([query], limit)
        assert get_start_frames(hits) == expected.argsort()[:limit].tolist()
        assert [hit.distance for hit in hits] == pytest.approx(np.sort(expected)[:limit], rel=1e-4)


def test_reversal_increases_distance_more_than_a_speed_change():
    frames = generate_random_walk(np.random.default_rng(0))
    index = ShotIndex([make_shot(0, frames[::-1]), make_shot(1, frames)])
    accelerating = frames[(np.linspace(0, 1, 150) ** 1.5 * 63).astype(int)]
    forwards, backwards = index.search([accelerating])
    assert get_start_frames([forwards, backwards]) == [1, 0]
    assert backwards.distance > 2 * forwards.distance


@pytest.mark.parametrize("excerpt", [slice(0, 16), slice(40, 64), slice(60, 61)])
def test_an_excerpt_or_still_matches_its_shot_with_few_candidates(excerpt, monkeypatch):
    monkeypatch.setattr(search, "MAX_CANDIDATE_COUNT", 20)
    rng = np.random.default_rng(1)
    sequences = [rng.normal(0, 0.1, (64, 64)).cumsum(axis=0) for _ in range(300)]
    index = ShotIndex([make_shot(n, frames, "t1") for n, frames in enumerate(sequences)])
    assert [get_start_frames(index.search([sequences[n][excerpt]], 1)) for n in (3, 150, 299)] == [
        [3],
        [150],
        [299],
    ]


def test_every_query_gets_a_result_and_no_shot_is_duplicated():
    common, rare = np.zeros((1, 6)), np.ones((1, 6))
    index = ShotIndex([*(make_shot(n, common + n / 1000) for n in range(9)), make_shot(9, rare)])
    hits = index.search([common, rare + 0.1, common], 3)
    assert [(hit.shot.start_frame, hit.query) for hit in hits] == [(0, 0), (1, 0), (9, 1)]


def test_an_empty_index_or_query_list_returns_no_hits():
    assert ShotIndex([]).search([np.ones((3, 6))]) == []
    assert ShotIndex([make_shot(0, np.ones((3, 6)))]).search([]) == []


@pytest.mark.parametrize(
    ("query", "limit"), [(np.ones((3, 5)), 1), (np.full((3, 6), np.nan), 1), (np.ones((3, 6)), 0)]
)
def test_invalid_input_raises_input_error(query, limit):
    with pytest.raises(InputError):
        ShotIndex([make_shot(0, np.ones((3, 6)))]).search([query], limit)


def test_narrower_stored_vectors_are_ranked_as_scaled_prefixes():
    rng = np.random.default_rng(2)
    shots = [make_shot(n, generate_random_walk(rng)[:, : (4, 6)[n % 2]], f"t{n % 5}") for n in range(40)]
    query = reduce(generate_random_walk(rng), REGION_COUNT)
    expected = np.array(
        [
            (1.25, 1)[n % 2] * compute_reference_distance(query[:, : (4, 6)[n % 2]], shot.sequence)
            for n, shot in enumerate(shots)
        ]
    )
    hits = ShotIndex(shots, metric=SequenceMetric(1.0, prefix_scale=1.25)).search([query], 12)
    assert get_start_frames(hits) == expected.argsort()[:12].tolist()
    assert [hit.distance for hit in hits] == pytest.approx(np.sort(expected)[:12], rel=1e-4)
    assert {hit.shot.sequence.shape[1] for hit in hits} == {4, 6}
