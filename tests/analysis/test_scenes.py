"""Scene boundaries and labels of the broadcast profile."""

from itertools import pairwise

import numpy as np
import pytest

from streamseg import analyze
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.analysis.windows.scenes import SceneStrategy
from streamseg.media.synthetic import Scene
from tests.analysis.test_bars import render_image
from tests.benchmarks.scenes import Airing, score_channel
from tests.support.events import assert_coherent, get_frame_labels, run_segmenter
from tests.support.video import generate_shots, write_video

FPS = 10


def list_scene_boundaries(events):
    assert_coherent(events)
    pairs = enumerate(pairwise(get_frame_labels(events)), 1)
    return [frame for frame, (earlier, later) in pairs if earlier != later]


@pytest.mark.parametrize("window", [60, 21, 25])
def test_dialogues_of_long_shots_stay_whole_across_windows(window):
    frames = generate_shots([25] * 16, scenes=[0, 1] * 4 + [2, 3] * 4, size=(160, 90))
    assert list_scene_boundaries(run_segmenter(frames, FPS, window=window)) == [200]


def test_a_cutaway_is_linked_to_a_shot_before_the_window_margin():
    frames = generate_shots([60, 90, 30, 30], scenes=[0, 1, 0, 2], size=(160, 90))
    assert list_scene_boundaries(run_segmenter(frames, FPS, window=14)) == [180]


@pytest.mark.parametrize("interruption", ["black", "bars"])
def test_black_and_bars_end_a_scene_whose_setups_return(interruption):
    dialogue = generate_shots([20] * 3, scenes=[0, 1, 0])
    image = render_image("smptebars") if interruption == "bars" else np.zeros_like(dialogue[0])
    events = run_segmenter([*dialogue, *[image] * 35, *dialogue], FPS)
    assert list_scene_boundaries(events) == [60, 95]
    labels = get_frame_labels(events)
    assert labels[0] == labels[-1]


def test_a_reference_within_a_shot_is_a_segment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    scene = Scene(1, (160, 90))
    frames = [scene.render_frame(index / 25) for index in range(250)]
    (tmp_path / "references").mkdir()
    write_video(tmp_path / "references" / "clip.mp4", frames[80:170])
    events = list(analyze(write_video(tmp_path / "tv.mp4", frames), references=tmp_path / "references"))
    match_frames = [event.frame for event in events if event.type in ("match.start", "match.end")]
    assert match_frames == pytest.approx([80, 170], abs=10)
    assert list_scene_boundaries(events) == match_frames


def test_a_wide_descriptor_radius_does_not_link_orthogonal_shots():
    features = np.eye(4, dtype=np.float32)[:3]  # the last column is the section
    assert SceneStrategy(SequenceMetric(1.4)).cluster_rows(features, [], 1).tolist() == [1, 2, 3]


def test_the_benchmark_counts_missed_joins_and_split_dialogues():
    airings = [Airing("a", "a", 0, 30), Airing("b", "b", 30, 40), Airing("c", "c", 40, 50)]
    setups = {"a": [[0, 9, "A"], [10, 19, "B"], [20, 29, "A"]]}
    scores = score_channel(airings, setups, [10, 20, 30, 40], ["s1"] * 10 + ["s2"] * 30 + ["s3"] * 10)
    assert list(scores.values()) == [(1, 2), (1, 2), (1, 2), (1, 2), (3, 3), (10, 50)]
