"""When `ExampleMatcher` gives a name, and when it abstains."""

import numpy as np
import pytest
from msgspec.structs import replace

from streamseg.analysis.tagging.examples import ExampleMatcher
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import Tag


def make_sequence(*values):
    return np.tile(np.float32(values), (8, 1))


def make_tag(id, name, *positions, **fields):
    members = [make_sequence(position) for position in positions]
    return Tag(id=id, name=name, centroid=members[0], centroids=members, taught=True, **fields)


def match_ids(tags, *positions, radius=1.0):
    matcher = ExampleMatcher(tags, SequenceMetric(radius))
    return [(match := matcher.match(make_sequence(position))) and match.id for position in positions]


def test_name_requires_an_example_within_the_scaled_radius():
    tags = [make_tag("c1", "wide", 0, 5)]
    assert match_ids(tags, 0.5, 5.5, 1.1) == ["c1", "c1", None]
    assert match_ids(tags, 1.1, radius=2) == ["c1"]
    assert match_ids([make_tag("l1", "walk", 0)], 1.1, 1.2) == ["l1", None]
    assert match_ids([], 0) == [None]


def test_name_requires_a_margin_over_other_names():
    tags = [make_tag("c1", "wide", 0), make_tag("c2", "closeup", 1)]
    assert match_ids(tags, 0.2, 0.48, 0.52, 0.9) == ["c1", None, None, "c2"]
    match = ExampleMatcher(tags, SequenceMetric(1.0)).match(make_sequence(0.2))
    assert match == ("c1", pytest.approx(0.2), pytest.approx(16 / 17, abs=1e-4))


@pytest.mark.parametrize("fields", [{"name": "wide"}, {"merged_into": "c1"}])
def test_merged_tags_and_equal_names_do_not_compete(fields):
    tags = [make_tag("c1", "wide", 0), replace(make_tag("c2", "closeup", 1), **fields)]
    assert match_ids(tags, 0.48, 0.52) == ["c1", "c2"]


def test_negative_example_applies_only_to_its_own_name():
    negatives = [make_sequence(0.4), make_sequence(5.4)]
    tags = [make_tag("c1", "wide", 0, negatives=negatives), make_tag("c2", "closeup", 5)]
    assert match_ids(tags, 0.1, 0.19, 0.4, 5.4) == ["c1", None, None, "c2"]


def test_shared_negative_examples_apply_to_every_name():
    tags = [make_tag("c0", None, 0.4, 5.4), make_tag("c1", "wide", 0), make_tag("c2", "closeup", 5)]
    assert match_ids(tags, 0.1, 0.4, 5.1, 5.4) == ["c1", None, "c2", None]
    assert [sequence[0, 0] for sequence in ExampleMatcher(tags, SequenceMetric(1.0)).sequences] == [0, 5]


def test_order_decides_between_names_despite_a_change_of_lighting():
    opening = np.zeros((8, 2), np.float32)
    opening[:, 0] = np.linspace(-0.2, 0.2, 8)
    tags = [
        Tag(id=name, name=name, centroid=example, centroids=[example], taught=True)
        for name, example in (("opens", opening), ("closes", opening[::-1]))
    ]
    matcher, lighting = ExampleMatcher(tags, SequenceMetric(1.0)), make_sequence(0, 0.5)
    assert matcher.match(opening + lighting).id == "opens"
    assert matcher.match(opening[::-1] + lighting).id == "closes"
    assert matcher.match(lighting) is None


def test_examples_of_the_predecessor_descriptor_match_by_prefix():
    tags = [replace(make_tag("c1", "wide", 0), centroids=[make_sequence(0), make_sequence(5, 5)])]
    matcher = ExampleMatcher(tags, SequenceMetric(1.0))
    assert matcher.match(make_sequence(0.1, 9)).id == matcher.match(make_sequence(5, 5.1)).id == "c1"
    assert matcher.match(make_sequence(5, 9)) is None
