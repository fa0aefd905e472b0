"""Tags of the descriptor's predecessor, whose vectors here are the first two of four values."""

import numpy as np
import pytest
from msgspec.structs import replace

from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import REGION_COUNT, Tag, TagStore


def create_sequence(*vector):
    return np.tile(np.array(vector, np.float32), (REGION_COUNT, 1))


def create_tag(id, centroid, member, **fields):
    return Tag(id=id, centroid=create_sequence(*centroid), centroids=[create_sequence(*member)], **fields)


OLD_TAG = create_tag("t1", (5, 0), (5, 0.9), name="studio")


def match_tag(tags, vector=(5, -0.9)):
    clusterer = OnlineClusterer("t", SequenceMetric(1.0), learned=TagStore(tags))
    return clusterer.match(create_sequence(*vector, 0, 0), unmasked=create_sequence(*vector)).id


def test_the_centroid_covers_shots_whose_prototypes_were_not_stored():
    assert match_tag([OLD_TAG]) == "t1"
    assert match_tag([OLD_TAG], (5, -1.2)) is None


def test_a_shot_that_was_moved_out_stays_out():
    assert match_tag([replace(OLD_TAG, negatives=[create_sequence(5, -0.9)])]) is None


def test_a_stored_shot_keeps_its_tag_although_another_centroid_is_nearer():
    assert match_tag([OLD_TAG, create_tag("t2", (5, -2), (5, -0.9))]) == "t2"


@pytest.mark.parametrize(("name", "expected"), [(None, "t1"), ("street", "t2")])
def test_only_an_edited_newer_tag_displaces_a_name(name, expected):
    assert match_tag([OLD_TAG, create_tag("t2", (5, -0.9, 0, 0), (5, -0.9, 0, 0), name=name)]) == expected
