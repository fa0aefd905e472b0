"""Edits from the command line, and what they change in events, exports, search and later runs."""

import shutil
from contextlib import closing

import pytest
from PIL import Image

from streamseg.core.tag_edits import RenameTag
from streamseg.errors import UsageError
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.library import list_tag_summaries, read_library
from streamseg.workflows import edit_tags
from tests.support.cli import parse_events, read_until, run_streamseg, start_streamseg
from tests.support.video import generate_shots, write_video


def run_successfully(*arguments, **options):
    result = run_streamseg(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def get_shot_tags(text):
    return [(event["tag"], event["name"]) for event in parse_events(text) if event["type"] == "shot.end"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Its tags are t1, t2, t3, t1, t2. Beside it is the state directory of one run."""
    path = tmp_path_factory.mktemp("edits") / "tv.mp4"
    write_video(path, generate_shots([30] * 5, scenes=[1, 0, 2, 1, 0]))
    run_successfully("run", path, "--state", path.with_name("state"))
    return path


@pytest.fixture
def state(video, tmp_path):
    return shutil.copytree(video.with_name("state"), tmp_path / "state")


def assert_labels(state, expected, run_count=1):
    """The journal, the exports of its updated and raw events, and the library give each shot this label."""
    text = run_successfully("events", "--json", "--state", state)
    assert [name or tag for tag, name in get_shot_tags(text)] == expected * run_count
    for events in (text, run_successfully("events", "--json", "--raw", "--state", state)):
        run_successfully("export", "-", path := state.with_name("out.ffmetadata"), input=events)
        assert [line[6:] for line in path.read_text().splitlines() if line.startswith("title=")] == expected
    library = read_library(None, state)
    names = {tag.id: tag.name for tag in library.tags}
    assert [names[f"tv/{shot.tag}"] or shot.tag for shot in library.shots] == expected


def test_names_and_nested_merges_apply_to_earlier_shots_and_are_undone(state):
    for arguments in (("name", "t3", "studio"), ("merge", "t3", "t2"), ("merge", "t2", "t1")):
        run_successfully("tags", *arguments, "--state", state)
    selected = run_successfully("events", "--json", "--tag", "studio", "--state", state)
    assert get_shot_tags(selected) == [("t1", "studio")] * 5
    run_successfully("tags", "unmerge", "t2", "--state", state)
    assert_labels(state, ["t1", "studio", "studio", "t1", "studio"])


def test_shots_that_matched_a_merged_tag_return_to_it(state, video):
    run_successfully("tags", "merge", "t2", "t1", "--state", state)
    run_successfully("run", video, "--state", state)
    run_successfully("tags", "unmerge", "t2", "--state", state)
    assert_labels(state, ["t1", "t2", "t3", "t1", "t2"], run_count=2)
    counts = {tag.id: tag.total_count for tag in list_tag_summaries(None, state)}
    assert [counts[f"tv/t{number}"] for number in (1, 2, 3)] == [2, 2, 1]


def test_a_moved_shot_changes_its_tag_in_earlier_and_later_runs(state, video):
    assert run_successfully("tags", "move", "tv/2", "t1", "--state", state) == "tv/t1\n"
    assert run_successfully("tags", "move", "tv/1", "--new", "--state", state) == "tv/t4\n"
    assert_labels(state, ["t1", "t4", "t1", "t1", "t2"])
    assert len(get_shot_tags(run_successfully("events", "--json", "--tag", "t2", "--state", state))) == 1
    tags = {tag.id: tag for tag in read_library(None, state).tags}
    assert ("tv/t3" in tags, tags["tv/t1"].anchor_count, len(tags["tv/t2"].negatives)) == (False, 2, 1)
    second_run = get_shot_tags(run_successfully("run", video, "--json", "--state", state))
    assert [tag for tag, _ in second_run[:3]] == ["t1", "t4", "t1"]


def test_a_second_run_replaces_the_shots_that_it_overlaps(state, video):
    run_successfully("run", video, "--state", state, "--min-shot", 2)
    shots = read_library(None, state).shots
    assert [(shot.start_frame, shot.end_frame) for shot in shots] == [(0, 60), (60, 120), (120, 150)]
    counts = {tag.id: tag.count for tag in read_library(None, state).tags}
    assert (counts.pop("tv/s1"), sum(counts.values())) == (1, len(shots))


def test_a_running_service_applies_and_publishes_edits(state, tmp_path):
    live = write_video(tmp_path / "live.mp4", generate_shots([15, 15]) * 60)
    with start_streamseg("run", live, "--realtime", "--json", "--state", state) as process:
        read_until(process, "shot.end")
        for stream in ("tv", "live"):  # the service does not run the first
            run_successfully("tags", "name", f"{stream}/t1", "studio", "--state", state)
            event = read_until(process, "tag.name")[-1]
            assert (event["stream"], event["tag"], event["name"]) == (stream, "t1", "studio")
        assert "studio" in {read_until(process, "shot.end")[-1]["name"] for _ in range(2)}
        result = run_streamseg("tags", "move", "live/9999", "--new", "--state", state)
        assert (result.returncode, "no stored shot 9999" in result.stderr) == (2, True)
    events = parse_events(run_successfully("events", "--json", "--stream", "live", "--state", state))
    assert [event["seq"] for event in events] == list(range(len(events)))


def test_an_unanswered_edit_is_withdrawn(state, monkeypatch):
    monkeypatch.setattr(edit_tags, "TIMEOUT_SECONDS", 0.1)
    with closing(StateStore(state)), pytest.raises(UsageError, match="did not confirm"):
        edit_tags.edit_state(state, "tv", RenameTag("t1", "studio"))
    assert list(state.glob("edit-*")) == []


def test_the_sheet_has_a_row_of_shots_for_each_of_the_largest_tags(state, tmp_path):
    run_successfully("tags", "merge", "t3", "t2", "--state", state)
    run_successfully("tags", "sheet", tmp_path / "sheet.png", "--top", 1, "--state", state)
    assert Image.open(tmp_path / "sheet.png").size == (3 * 224 + 16, 126 + 24 + 16)
