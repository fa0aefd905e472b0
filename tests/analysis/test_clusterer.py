import numpy as np
import pytest

from streamseg import InputError
from streamseg.analysis.tagging import clusterer as clusterer_module
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.contrast import CutContrast
from streamseg.analysis.tagging.index import PrototypeIndex
from streamseg.analysis.tagging.metric import SequenceMetric, shrink_to_mean
from streamseg.analysis.tagging.refit import MAX_PROTOTYPE_COUNT, refit_tag
from streamseg.core.events import TagSplit
from streamseg.core.tags import Tag, TagRemoval, TagStore

METRIC = SequenceMetric(1.0)


def make_sequence(*vector):
    return np.tile(np.float32(vector), (8, 1))


def make_tag(id, vectors, **fields):
    members = [make_sequence(*vector) for vector in vectors]
    return Tag(id=id, centroid=members[0], centroids=members, **fields)


def learn_points(clusterer, points):
    return [clusterer.learn(make_sequence(*np.atleast_1d(point)), 0).id for point in points]


def test_a_shot_joins_a_near_tag_or_creates_one():
    clusterer = OnlineClusterer("t", METRIC, last_number=4)
    assert clusterer.match(make_sequence(0)).id is None
    assert learn_points(clusterer, [0, 5, 0.5, 5.2, 9]) == ["t5", "t6", "t5", "t6", "t7"]


def test_a_new_tag_reports_no_membership_and_the_distance_to_the_nearest_other():
    clusterer = OnlineClusterer("t", METRIC)
    matches = [clusterer.learn(make_sequence(x), 0) for x in (0, 5, 1)]
    assert [(m.id, m.membership, m.distance) for m in matches] == [
        ("t1", None, None),
        ("t2", None, 5),
        ("t1", pytest.approx(16 / 17, abs=1e-3), 1),
    ]


def test_a_long_shot_does_not_match_the_tag_that_it_created():
    clusterer = OnlineClusterer("t", METRIC)
    learn_points(clusterer, [5])
    provisional = clusterer.learn(make_sequence(0), 0, count=0)
    final = clusterer.learn(make_sequence(0.1), 0, provisional_id=provisional.id)
    assert (final.id, final.membership, final.distance) == ("t2", None, pytest.approx(4.9))
    assert clusterer.learned["t2"].count == 1


def test_a_chain_of_near_shots_cannot_move_a_named_tag():
    clusterer = OnlineClusterer("t", METRIC)
    clusterer.learned.rename(*learn_points(clusterer, [0]), "studio")
    ids = learn_points(clusterer, np.arange(0.5, 6, 0.5))
    clusterer.refits.apply_all()
    assert ids[:2] == ["t1", "t1"] and "t1" not in ids[3:]
    assert clusterer.match(make_sequence(-0.5)).name == "studio"


def test_unrelated_unit_vectors_are_not_swallowed_by_a_large_tag():
    rng, clusterer = np.random.default_rng(0), OnlineClusterer("t", METRIC)
    vectors = rng.normal(size=(300, 64))
    vectors[:100] += 1.3 * rng.normal(size=64)  # one loose set-up
    ids = learn_points(clusterer, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    assert not set(ids[:100]) & set(ids[100:])


def test_a_shot_among_many_similar_tags_needs_a_closer_match():
    axes = 0.8 * np.eye(6)
    isolated, crowded = OnlineClusterer("t", METRIC), OnlineClusterer("t", METRIC)
    learn_points(isolated, axes[:1])
    assert len(set(learn_points(crowded, axes[:5]))) == 5
    query = make_sequence(*(0.25 * axes[0] + 0.875 * axes[5]))
    assert (isolated.match(query).id, crowded.match(query).id) == ("t1", None)


def test_a_refit_bounds_the_prototypes_and_keeps_the_anchors():
    rng, clusterer = np.random.default_rng(0), OnlineClusterer("t", METRIC)
    points = rng.normal(0, 0.04, (80, 64))
    for point in points:
        assert learn_points(clusterer, [point]) == ["t1"]
        clusterer.refits.apply_all()
    tag = clusterer.learned["t1"]
    assert tag.count == 80 and 4 < len(tag.centroids) <= 1 + MAX_PROTOTYPE_COUNT
    np.testing.assert_allclose(tag.centroids[0][0], points[0], atol=1e-3)
    assert all(np.abs(points - member[0]).max(axis=1).min() < 1e-3 for member in tag.centroids)


@pytest.mark.parametrize("is_named", [False, True])
def test_a_refit_merges_two_tags_of_one_setup_unless_one_is_named(is_named):
    clusterer = OnlineClusterer("t", METRIC)
    assert learn_points(clusterer, [0, 1.1]) == ["t1", "t2"]
    if is_named:
        clusterer.learned.rename("t2", "pitch")
    learn_points(clusterer, [0.5, 0.7])
    clusterer.refits.apply_all()
    assert list(clusterer.learned) == (["t1", "t2"] if is_named else ["t1"])
    assert (TagRemoval("t2", into="t1") in clusterer.learned.take_changes()) != is_named


def test_a_refit_splits_a_tag_with_two_groups_of_prototypes():
    vectors = [(0, 0), (0, 0.3), (0.3, 0), (3, 0), (3, 0.3), (3.3, 0)]
    clusterer = OnlineClusterer("t", METRIC, learned=TagStore([make_tag("t1", vectors, name="studio")]))
    learn_points(clusterer, [(-0.3, -0.3)])
    clusterer.refits.apply_all()
    assert clusterer.learned.take_events() == [(TagSplit, {"tag": "t1", "into": "t2"})]
    assert [clusterer.match(make_sequence(x, 0))[:2] for x in (0, 3)] == [("t1", "studio"), ("t2", None)]
    assert refit_tag(make_tag("t1", vectors, anchor_count=6), None, METRIC, 1.0).split_off is None


def test_one_off_shots_evict_neither_a_recurring_nor_a_named_tag(monkeypatch):
    monkeypatch.setattr(clusterer_module, "MAX_TAG_COUNT", 100)
    clusterer = OnlineClusterer("t", METRIC)
    vectors = np.random.default_rng(0).normal(size=(400, 32))
    learn_points(clusterer, vectors[[0, 0, 1]])
    clusterer.learned.rename("t2", "studio")
    learn_points(clusterer, vectors[2:])
    assert 100 <= len(clusterer.learned) <= 101
    assert [clusterer.match(make_sequence(*vectors[row])).id for row in (0, 1, 2, 399)] == [
        "t1",
        "t2",
        None,
        "t400",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_index_agrees_with_an_exhaustive_search_after_edits(seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(900, 24)) * rng.uniform(0.5, 50)
    store = TagStore(make_tag(f"t{row}", vectors[row : row + 1]) for row in range(600))
    index = PrototypeIndex(store, METRIC)
    for row in range(300):
        store.remove(TagRemoval(f"t{row}"))
        store.put(make_tag(f"t{row + 600}", vectors[row + 600 : row + 601]))
    for query in rng.normal(size=(10, 24)):
        distances = np.linalg.norm(vectors[300:] - query, axis=1)
        nearest = index.find_nearest(make_sequence(*query))[:5]
        assert [candidate.tag.id for candidate in nearest] == [
            f"t{row + 300}" for row in distances.argsort()[:5]
        ]
        np.testing.assert_allclose(
            [candidate.distance for candidate in nearest], np.sort(distances)[:5], rtol=1e-4
        )


def test_a_predecessors_tag_matches_by_its_prefix_and_gains_full_prototypes():
    stored = TagStore([make_tag("t1", [(9, 9), (0, 0)], name="studio")])
    clusterer = OnlineClusterer("t", SequenceMetric(1.0, prefix_scale=2.0), learned=stored)
    assert learn_points(clusterer, [(0.4, 0, 50), (-0.6, 0, -50)]) == ["t1", "t2"]
    assert [member.shape[1] for member in stored["t1"].centroids] == [2, 2, 3]


def test_a_manual_merge_joins_tags_that_look_different():
    clusterer = OnlineClusterer("t", METRIC)
    learn_points(clusterer, [0, 10, 20])
    clusterer.learned.rename("t3", "replay")
    clusterer.learned.merge("t3", "t2")
    clusterer.learned.merge("t2", "t1")
    assert {clusterer.learn(make_sequence(x), 0)[:2] for x in (0, 10, 20)} == {("t1", "replay")}
    with pytest.raises(InputError):
        clusterer.learned.merge("t3", "t1")
    clusterer.learned.delete("t1")
    assert learn_points(clusterer, [10]) == ["t4"]


def test_frame_order_does_not_separate_automatic_tags():
    opens, clusterer = (
        np.linspace(0, 2, 8, dtype=np.float32)[:, None],
        OnlineClusterer("t", SequenceMetric(0.8)),
    )
    assert clusterer.learn(opens, 0).id == clusterer.learn(opens[::-1], 0).id


def test_cameras_of_a_uniform_program_get_separate_tags():
    clusterer, contrast, tags = OnlineClusterer("t", METRIC), CutContrast(METRIC), []
    for x in (0, 0.7, 0.05, 0.75):  # every distance is within the radius
        sequence = make_sequence(x)
        tags.append(clusterer.learn(sequence, 0, max_radius=contrast.compute_max_radius(sequence)).id)
        contrast.add_shot(sequence)
    assert tags == ["t1", "t2", "t1", "t2"]


def test_a_shot_with_much_motion_keeps_its_distance_from_the_origin():
    sequence = np.repeat(np.eye(2, dtype=np.float32), 4, axis=0)
    assert np.linalg.norm(shrink_to_mean(sequence).mean(axis=0)) == pytest.approx(1)
