"""`learn` with `--add`, negative examples and unnamed videos."""

import numpy as np
import pytest
from PIL import Image

from streamseg import analyze
from streamseg.analysis.tagging.clusterer import OnlineClusterer
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.cli.learn import learn
from streamseg.core.tags import Codebook, ShotRecord, TagStore, pack_record, unpack_record
from streamseg.errors import UsageError
from streamseg.storage.tags.codebook import read_codebook, write_codebook
from streamseg.workflows.codebook_builder import CodebookBuilder
from tests.support.camera_footage import generate_activity_frames
from tests.support.events import filter_events, run_segmenter
from tests.support.video import generate_shots, write_video

METRIC = SequenceMetric(1.0)


def run_learn(*arguments):
    assert learn.main(list(map(str, arguments)), standalone_mode=False) == 0


def write_still(path, scene):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(generate_shots([1], scenes=[scene])[0]).save(path)
    return path


def collect_tags(codebook_path, scenes):
    frames = generate_shots([15] * len(scenes), scenes=scenes)
    events = run_segmenter(frames, codebook=read_codebook(codebook_path))
    return [(event.tag, event.name) for event in filter_events(events, "shot.end")]


def make_shots(*vectors):
    return [
        ShotRecord(
            stream="tv",
            source="tv.mp4",
            start_frame=index,
            end_frame=index + 1,
            start_time=index,
            end_time=index + 1,
            tag=None,
            sequence=np.tile(np.float32(vector), (8, 1)),
        )
        for index, vector in enumerate(vectors)
    ]


def cluster_shots(shots, tag_count=None):
    builder = CodebookBuilder(Codebook(descriptor="test"), METRIC)
    builder.add_unnamed_shots(shots, tag_count)
    return unpack_record(pack_record(builder.build_codebook()), Codebook)


def match_shots(codebook, shots):
    clusterer = OnlineClusterer("t", METRIC, fixed=codebook.tags)
    return [clusterer.match(shot.sequence).id for shot in shots]


def test_add_keeps_ids_names_and_merges_and_skips_stored_examples(tmp_path):
    path, examples = tmp_path / "codebook", tmp_path / "examples"
    for scene, name in enumerate(("pitch", "studio", "weather")):
        write_still(examples / name / "first.png", scene)
    run_learn(examples, "-o", path)
    codebook = read_codebook(path)
    tags = TagStore(codebook.tags)
    tags.merge("c3", "c2")
    tags.rename("c2", "indoors")
    codebook.tags = list(tags.values())
    write_codebook(path, codebook)
    write_still(examples / "pitch" / "second.png", 3)
    write_still(examples / "weather" / "second.png", 4)
    write_still(examples / "advert" / "first.png", 5)
    run_learn(examples, "--add", "-o", path)
    pitch, indoors = ("c1", "pitch"), ("c2", "indoors")
    assert collect_tags(path, range(6)) == [pitch, indoors, indoors, pitch, indoors, ("c4", "advert")]
    codebook = read_codebook(path)
    assert [(tag.count, len(tag.centroids)) for tag in codebook.tags] == [(2, 2), (1, 1), (2, 2), (1, 1)]
    assert len(codebook.shots) == 6


def test_negative_examples_withhold_one_name_or_every_name(tmp_path):
    path = tmp_path / "codebook"
    stills = [write_still(tmp_path / "examples" / name / "1.png", scene) for scene, name in enumerate("abc")]
    run_learn(
        tmp_path / "examples", "-o", path, "--negative-for", "a", stills[0], "--negative-for", "a", stills[1]
    )
    assert [name for _, name in collect_tags(path, range(3))] == [None, "b", "c"]
    run_learn("--add", "-o", path, "--negative", stills[2].parent)
    assert [name for _, name in collect_tags(path, range(3))] == [None, "b", None]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["a/1.png", "--add", "--force"], "only one"),
        (["--add"], "give a VIDEO"),
        (["--force", "--negative", "a"], "give a VIDEO"),
        (["--add", "--negative-for", "typo", "a"], "no tag named 'typo'"),
        (["a/1.png", "--add", "-o", "missing"], "cannot read the codebook"),
    ],
)
def test_invalid_arguments_leave_the_codebook_unchanged(tmp_path, monkeypatch, arguments, expected_message):
    monkeypatch.chdir(tmp_path)
    run_learn(write_still(tmp_path / "a" / "1.png", 0).parent, "-o", "codebook")
    expected_bytes = (tmp_path / "codebook").read_bytes()
    with pytest.raises(UsageError, match=expected_message):
        run_learn("-o", "codebook", *arguments)
    assert (tmp_path / "codebook").read_bytes() == expected_bytes


def test_tag_radius_scales_clusters_and_an_added_video_is_counted_once(tmp_path):
    video, path = (
        write_video(tmp_path / "show.mp4", generate_shots([15] * 3, scenes=[0, 1, 2])),
        tmp_path / "out",
    )
    run_learn(video, "-o", path)
    run_learn(video, "-o", path, "--add")
    assert [tag.count for tag in read_codebook(path).tags] == [1, 1, 1]
    run_learn(video, "-o", path, "--force", "--tag-radius", 10)
    assert [tag.count for tag in read_codebook(path).tags] == [3]


def test_unrelated_shots_get_their_own_tags_beyond_256():
    shots = make_shots(*2 * np.eye(300), *2.1 * np.eye(300))
    codebook, expected_ids = cluster_shots(shots), [f"c{number}" for number in range(1, 301)] * 2
    assert [shot.tag for shot in sorted(codebook.shots, key=lambda shot: shot.start_frame)] == expected_ids
    assert match_shots(codebook, shots) == expected_ids
    assert {(tag.count, tag.air_seconds) for tag in codebook.tags} == {(2, 2)}


def test_forced_tags_have_a_prototype_near_each_of_their_shots():
    shots = make_shots(*range(0, 36, 3), 0.01, 1000)
    codebook = cluster_shots(shots, tag_count=2)
    assert match_shots(codebook, shots) == ["c1"] * 13 + ["c2"]
    assert [len(tag.centroids) for tag in codebook.tags] == [12, 1]


def test_examples_and_negatives_apply_to_a_named_automatic_tag():
    original, example, negative = shots = make_shots(0, 10, 0.3)
    codebook = cluster_shots([original])
    tags = TagStore(codebook.tags)
    tags.rename("c1", "studio")
    codebook.tags = list(tags.values())
    assert match_shots(codebook, shots) == ["c1", None, "c1"]
    builder = CodebookBuilder(codebook, METRIC)
    builder.add_named_shots("studio", [example])
    builder.add_negatives("c", None, [(negative.sequence, b"")])
    assert match_shots(builder.build_codebook(), shots) == ["c1", "c1", None]


def test_activity_examples_and_negatives_extend_a_codebook(tmp_path):
    path, options = tmp_path / "codebook", ("--profile=camera", "--add")
    for activity in ("wave", "walk"):
        (tmp_path / activity).mkdir()
        write_video(tmp_path / activity / "one.mp4", generate_activity_frames([(activity, 12)], 10), 10)

    def collect_names(activity):
        events = analyze(tmp_path / activity / "one.mp4", profile="camera", codebook=path)
        windows = filter_events(events, "window.segments")
        return {segment.name for window in windows for segment in window.segments}

    run_learn(tmp_path / "wave", "-o", path, "--profile=camera")
    run_learn(tmp_path / "walk", "-o", path, *options)
    assert [(tag.id, tag.name) for tag in read_codebook(path).tags] == [("l1", "wave"), ("l2", "walk")]
    assert collect_names("walk") == {"walk"}
    run_learn("--negative-for", "walk", tmp_path / "walk", "-o", path, *options)
    assert (collect_names("wave"), collect_names("walk")) == ({"wave"}, {None})
