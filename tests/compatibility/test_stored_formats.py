"""Journal 1 and codebook 1, as fc9ee5f wrote them. fixtures/expected/ has that version's output."""

import shutil
from pathlib import Path
from unittest import mock

import cv2
import pytest
from msgspec.structs import replace

from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.analysis.tagging.metric import SequenceMetric
from streamseg.core.tags import pack_record
from streamseg.errors import UsageError
from streamseg.storage.journal.database import VERSION, open_read_only
from streamseg.storage.journal.migrations import JOURNAL_MIGRATIONS
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.codebook import read_codebook
from streamseg.storage.tags.library import read_library
from tests.compatibility.videos import CAMERA_OPTIONS
from tests.support.cli import parse_events, run_streamseg
from tests.support.video import generate_shots

FIXTURES = Path(__file__).parent / "fixtures"
ADDED_FIELDS = {
    "condition.start": ("zone", "snapshot"),
    "condition.end": ("zone",),
    "shot.end": ("start_pts",),
    "stream.up": ("time_base",),
}
STORES = {
    "state": ("--state", "state"),
    "codebook": ("--codebook", "tags.codebook"),
    "activities": ("--codebook", "activities.codebook"),
}
THUMBNAIL_SIZE = (224, 126)  # in a contact sheet
KEEP_OLD_EVENTS = ("--keep-days", 36500)  # the default retention would expire the fixtures


@pytest.fixture
def run_command(tmp_path):
    """Runs a command on copies of the fixtures, and returns its JSON lines."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)

    def run_command(*arguments):
        result = run_streamseg(*arguments, "--json", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return parse_events(result.stdout)

    return run_command


def read_expected(name):
    """Return what the released version printed, with the fields that later versions add as null."""
    records = parse_events((FIXTURES / f"expected/{name}.jsonl").read_text())
    for event in (record for record in records if "seq" in record):
        event |= dict.fromkeys(("pts", *ADDED_FIELDS.get(event["type"], ())))
        for segment in event.get("segments", ()):
            segment |= dict.fromkeys(("start_pts", "end_pts"))
    return records


def get_shots(events):
    return [(e["shot"], e["start_frame"], e["tag"], e["name"]) for e in events if e["type"] == "shot.end"]


def get_first_label(events):
    segment = next(event for event in events if event["type"] == "window.segments")["segments"][0]
    return segment["label"], segment["name"]


def test_every_stored_event_is_read(run_command):
    assert run_command("events", "--raw", *STORES["state"]) == read_expected("state_events")


def test_names_and_merges_without_events_apply_to_earlier_shots(run_command):
    shots = get_shots(run_command("events", "--tag", "Météo", *STORES["state"]))
    assert [(shot, tag, name) for shot, _, tag, name in shots] == [(n, "t2", "Météo") for n in (1, 4, 5)]


def test_a_merge_of_version_1_is_undone(run_command, tmp_path):
    assert run_streamseg("tags", "unmerge", "news/t4", *STORES["state"], cwd=tmp_path).returncode == 0
    (event,) = run_command("events", "--type", "tag.unmerge", *STORES["state"])
    assert (event["tag"], event["previous"], event["shots"]) == ("t4", "t2", [4])
    assert {shot.shot: shot.tag for shot in read_library(None, tmp_path / "state").shots}[4] == "t4"


def test_migration_keeps_every_record_and_anchors_named_tags(run_command, tmp_path):
    before = read_library(None, tmp_path / "state")
    StateStore(tmp_path / "state").close()
    after = read_library(None, tmp_path / "state")
    assert pack_record(after.shots) == pack_record(before.shots)
    assert pack_record([replace(tag, anchor_count=1) for tag in after.tags]) == pack_record(before.tags)
    assert run_command("tags", "list", *STORES["state"]) == read_expected("state_tags")
    named_tags = [tag for tag in (*after.tags, *read_codebook(FIXTURES / "tags.codebook").tags) if tag.name]
    assert [tag.anchor_count for tag in named_tags] == [len(tag.centroids) for tag in named_tags]
    assert max(tag.anchor_count for tag in named_tags) > 1


def test_a_failed_migration_changes_nothing(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)

    def dump_journal():
        with open_read_only(tmp_path / "state") as connection:
            return connection.execute("PRAGMA user_version").fetchone(), list(connection.iterdump())

    before = dump_journal()
    monkeypatch.setitem(
        JOURNAL_MIGRATIONS, VERSION, lambda connection: connection.execute("DROP TABLE absent")
    )
    with pytest.raises(UsageError, match="absent"):
        StateStore(tmp_path / "state")
    assert dump_journal() == before


def test_a_run_records_its_own_descriptor(run_command, videos, tmp_path):
    run_command("run", videos / "query.mp4", *STORES["state"])
    assert read_library(None, tmp_path / "state").descriptor == load_descriptor("builtin").name


@pytest.mark.parametrize("store", STORES)
def test_tags_keep_their_ids_names_and_counts(run_command, store):
    assert run_command("tags", "list", *STORES[store]) == read_expected(f"{store}_tags")


@pytest.mark.parametrize("store", ["state", "codebook"])
def test_search_ranks_the_stored_shots(run_command, videos, store):
    hits = run_command("search", videos / "query.mp4", *STORES[store])
    scale = SequenceMetric.from_descriptor(load_descriptor("builtin")).prefix_scale
    expected = read_expected(f"{store}_search")
    assert [hit["distance"] for hit in hits] == pytest.approx(
        [scale * e["distance"] for e in expected], abs=0.05
    )
    # The shots after the first two are unrelated, and tie within that tolerance.
    assert sorted(hit["tag"] for hit in hits) == sorted(hit["tag"] for hit in expected)
    added = dict.fromkeys(("distance", "start_timecode", "end_timecode"), mock.ANY)
    added |= {"shot": mock.ANY, **dict.fromkeys(("label", "incident", "condition", "zone"))}
    assert hits[:2] == [hit | added | {"frame_rate": "25/1", "pts": None} for hit in expected[:2]]


@pytest.mark.parametrize("store", ["state", "codebook"])
def test_the_contact_sheet_shows_a_stored_thumbnail(tmp_path, store):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    result = run_streamseg("tags", "sheet", "sheet.png", *STORES[store], cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    sheet = cv2.imread(str(tmp_path / "sheet.png"), cv2.IMREAD_COLOR_RGB)
    frames = generate_shots([60], scenes=[1], size=(160, 90))[30::5]
    templates = [cv2.resize(frame, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA) for frame in frames]
    assert max(cv2.matchTemplate(sheet, template, cv2.TM_CCOEFF_NORMED).max() for template in templates) > 0.9


def test_a_stream_continues_with_its_named_and_merged_tags(run_command, videos):
    events = run_command("run", videos / "news.mp4", *STORES["state"], *KEEP_OLD_EVENTS)
    expected = read_expected("state_run")
    assert get_shots(events) == get_shots(expected)
    assert (events[0]["epoch"], events[0]["seq"]) == (expected[0]["epoch"], expected[0]["seq"])
    stored_events = run_command("events", "--raw", *STORES["state"])
    assert stored_events == read_expected("state_events") + events


def test_a_camera_continues_with_its_named_activity(run_command, videos):
    events = run_command("run", videos / "door.mp4", *CAMERA_OPTIONS, *STORES["state"], *KEEP_OLD_EVENTS)
    assert get_shots(events) == get_shots(read_expected("state_camera_run"))
    assert get_first_label(events) == ("a1", "empty yard")


def test_a_codebook_gives_its_taught_named_and_merged_tags(run_command, videos):
    events = run_command("run", videos / "news.mp4", *STORES["codebook"])
    assert get_shots(events) == get_shots(read_expected("codebook_run"))


def test_a_codebook_gives_its_taught_activity(run_command, videos):
    events = run_command("run", videos / "door.mp4", *CAMERA_OPTIONS, *STORES["activities"])
    assert get_first_label(events) == ("l2", "empty")


@pytest.mark.parametrize(
    ("prefix", "store"),
    [("c", ("--codebook", "overlay.codebook")), ("t", ("--state", "overlay_state", *KEEP_OLD_EVENTS))],
)
def test_tags_that_were_learned_with_an_overlay_match_although_it_is_now_masked(
    run_command, videos, prefix, store
):
    shots = get_shots(run_command("run", videos / "overlay.mp4", *store))
    assert [tag for _, _, tag, _ in shots] == [f"{prefix}{number}" for number in (1, 2, 3, 4, 5, 1, 1, 2, 5)]


def test_examples_that_were_taught_with_an_overlay_give_their_names(run_command, videos):
    shots = get_shots(run_command("run", videos / "overlay.mp4", "--codebook", "overlay_taught.codebook"))
    assert [name for *_, name in shots] == [None] * 4 + ["studio", "street", None, None, "studio"]
