"""The search workflow, on generated records in real journals."""

import shutil
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from streamseg.analysis.search import ShotIndex
from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.core.tags import ShotRecord
from streamseg.errors import UsageError
from streamseg.outputs.exports.timeline import allocate_reel
from streamseg.retrieval import by_example
from streamseg.retrieval.by_example import Query, search_shots
from streamseg.storage.archive import shot_stores
from streamseg.storage.archive.shot_stores import ShotFilter, open_shot_stores
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.library import read_library
from tests.support.video import generate_shots, write_video

FIXTURES = Path(__file__).parents[1] / "compatibility/fixtures"


def create_shot(number, rate=25, **fields):
    rng = np.random.default_rng(number)
    sequence = (rng.normal(0, 0.1, 256) + rng.normal(0, 0.02, (8, 256)).cumsum(axis=0)).astype(np.float16)
    start, end = 50 * number, 50 * number + 50
    return ShotRecord(
        **{"stream": "tv", "source": "absent.mp4", "shot": number, "tag": None, "sequence": sequence}
        | fields,
        start_frame=start,
        end_frame=end,
        start_time=round(float(start / rate), 6),
        end_time=round(float(end / rate), 6),
    )


def store_shots(directory, shots, descriptor=None):
    with closing(StateStore(directory)) as store:
        store.ensure_descriptor(descriptor or load_descriptor("builtin").name, "builtin")
        store.add_changes((shot.stream, shot) for shot in shots)
        store.commit()
    return directory


def search_directories(directories, sequence, limit=10, **filters):
    stores = open_shot_stores(None, directories, ShotFilter(**filters))
    return search_shots(stores, lambda _: [Query(sequence)], limit)


def test_a_shortlist_of_several_directories_has_the_nearest_shots(tmp_path, monkeypatch):
    monkeypatch.setattr(by_example, "MAX_CANDIDATE_COUNT", 40)
    monkeypatch.setattr(shot_stores, "_BLOCK_ROW_COUNT", 32)
    shots = [create_shot(number) for number in range(300)]
    directories = [store_shots(tmp_path / str(index), shots[index::3]) for index in range(3)]
    directories.append(store_shots(tmp_path / "empty", []))
    for number in (0, 151, 299):
        query = shots[number].sequence[2:6]
        actual = [(result.shot.shot, result.distance) for result in search_directories(directories, query, 3)]
        assert actual == [(hit.shot.shot, hit.distance) for hit in ShotIndex(shots).search([query], 3)]


def test_shots_with_much_motion_do_not_displace_a_static_match(tmp_path, monkeypatch):
    monkeypatch.setattr(by_example, "MAX_CANDIDATE_COUNT", 5)
    static = create_shot(0).sequence[:1].repeat(8, axis=0)
    motions = np.random.default_rng(0).normal(0, 0.05, (20, 8, 256))
    shots = [create_shot(n, sequence=static + motion * min(n, 1)) for n, motion in enumerate(motions)]
    [result] = search_directories([store_shots(tmp_path, shots)], static, 1)
    assert result.shot.shot == 0


def test_a_live_shot_is_selected_if_it_overlaps_the_time_range(tmp_path):
    shots = [create_shot(number, utc=1000.0 + 2 * number) for number in range(5)]
    results = search_directories([store_shots(tmp_path, shots)], shots[0].sequence, since=1003, until=1006)
    assert {result.shot.shot for result in results} == {1, 2}


def test_directories_of_different_descriptors_are_refused(tmp_path):
    shots = [create_shot(0)]
    directories = [store_shots(tmp_path / "a", shots), store_shots(tmp_path / "b", shots, "other-1")]
    with pytest.raises(UsageError, match="other-1"):
        search_directories(directories, shots[0].sequence)


def test_a_shot_without_a_format_gets_its_file_rate_or_an_estimate(tmp_path):
    video = write_video(tmp_path / "tv.mp4", generate_shots([3]), 50)
    shots = [create_shot(40, Fraction(30000, 1001)), create_shot(1, source=str(video))]
    estimated, probed = search_directories([store_shots(tmp_path / "state", shots)], shots[0].sequence)
    assert (estimated.to_dict()["start_timecode"], probed.to_dict()["frame_rate"]) == ("00:01:06;22", "50/1")


def test_a_version_1_journal_gives_the_same_results_after_its_migration(tmp_path):
    state = shutil.copytree(FIXTURES / "state", tmp_path / "state")
    query = read_library(None, state).shots[1].sequence
    before = [result.to_dict() for result in search_directories([state], query, since=1e9)]
    assert before[0]["distance"] == 0 and not search_directories([state], query, until=1e9)
    StateStore(state).close()
    assert [result.to_dict() for result in search_directories([state], query, since=1e9)] == before


def test_reel_names_are_distinct_and_not_reserved():
    used_reels = set()
    reels = [
        allocate_reel(name, used_reels) for name in ("black.mov", "ニュース.mp4", "météo.mxf", "meteo.mp4")
    ]
    assert reels == ["BLACK_2", "REEL", "METEO", "METEO_2"]
