"""Journal 2 and codebook 2, as 86ac71f wrote them. format_2/expected/ has that version's output."""

import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import httpx
import pytest
from PIL import Image

from streamseg.storage.state_store import StateStore
from streamseg.workflows.index_scan import find_mount_point
from tests.compatibility.videos import CAMERA_OPTIONS
from tests.support.cli import parse_events, run_streamseg
from tests.support.service import ServiceProcess
from tests.support.stored_events import execute_sql

FIXTURES = Path(__file__).parent / "format_2"
STORES = {
    "state": ("--state", "state"),
    "index": ("--state", "index"),
    "codebook": ("--codebook", "tags.codebook"),
    "activities": ("--codebook", "activities.codebook"),
}
INDEXED_STREAM = "mux-ed4b3a846b"
KEEP_OLD_DATA = ("--keep-days", 36500, "--keep-clip-days", 36500)  # the defaults would expire the fixtures


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "fixtures")


@pytest.fixture
def run_command(directory):
    """Runs a command on copies of the fixtures, and returns its JSON lines."""

    def run_command(*arguments):
        result = run_streamseg(*arguments, "--json", cwd=directory)
        assert result.returncode == 0, result.stderr
        return parse_events(result.stdout)

    return run_command


def read_expected(name):
    return parse_events((FIXTURES / f"expected/{name}.jsonl").read_text())


def assert_released_fields(actual, expected):
    """Later versions may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_released_fields(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_released_fields(*pair)
    else:
        assert actual == expected


def get_tags(events):
    return [(event["tag"], event["name"]) for event in events if event["type"] == "shot.end"]


def get_segments(events):
    return [
        segment for event in events if event["type"] == "window.segments" for segment in event["segments"]
    ]


@pytest.mark.parametrize("is_migrated", [False, True])
def test_every_event_is_read_with_and_without_tag_edits(run_command, directory, is_migrated):
    if is_migrated:
        StateStore(directory / "state").close()
    assert_released_fields(
        run_command("events", "--raw", *STORES["state"]), read_expected("state_raw_events")
    )
    assert_released_fields(run_command("events", *STORES["state"]), read_expected("state_events"))


@pytest.mark.parametrize("store", STORES)
def test_tags_keep_their_ids_names_and_counts(run_command, store):
    assert_released_fields(run_command("tags", "list", *STORES[store]), read_expected(f"{store}_tags"))


def test_a_stream_continues_with_its_names_merges_and_moves(run_command, videos):
    events = run_command("run", videos / "news.mp4", *STORES["state"], *KEEP_OLD_DATA)
    first, named, third = ("t1", None), ("t2", "Météo"), ("t3", None)
    assert get_tags(events) == [first, named, third, first, named, named, first]
    assert next(event["shot"] for event in events if event["type"] == "shot.start") == 7


def test_a_codebook_gives_its_taught_named_and_merged_tags(run_command, videos):
    taught, named, third = ("c1", "studio"), ("c2", "Météo"), ("c3", None)
    events = run_command("run", videos / "news.mp4", *STORES["codebook"])
    assert get_tags(events) == [taught, named, third, taught, named, named, third]


def test_a_camera_continues_with_its_named_activity(run_command, videos):
    events = run_command("run", videos / "door.mp4", *CAMERA_OPTIONS, *STORES["state"], *KEEP_OLD_DATA)
    assert_released_fields(get_segments(events)[0], {"label": "a1", "name": "empty yard"})


def test_a_codebook_gives_its_taught_activities(run_command, videos):
    segments = get_segments(run_command("run", videos / "door.mp4", *CAMERA_OPTIONS, *STORES["activities"]))
    assert (segments[0]["name"], segments[-1]["name"]) == ("empty", "delivery")


@pytest.mark.parametrize("store", ["state", "codebook"])
def test_search_finds_the_stored_shots(run_command, videos, store):
    hits = run_command("search", videos / "query.mp4", *STORES[store])[:2]
    assert {(hit["start_frame"], hit["name"]) for hit in hits} == {(30, "Météo"), (150, "Météo")}


def test_incidents_snapshots_thumbnails_and_clips_are_served(directory):
    starts = [event for event in read_expected("state_events") if event["type"] == "condition.start"]
    (clip_path,) = FIXTURES.glob("state/clips/*.mp4")
    with (
        ServiceProcess(directory, {"idle": "-"}, *KEEP_OLD_DATA, stdin=subprocess.PIPE) as service,
        service.process.stdin,
        httpx.Client(base_url=f"http://127.0.0.1:{service.port}", trust_env=False) as client,
    ):
        service.wait_until(lambda: is_listening(client))
        incidents = {
            incident["id"]: incident for incident in client.get("/api/incidents").json()["incidents"]
        }
        assert len(incidents) == len(starts) == 4
        for start in starts:
            incident = incidents[f"{start['epoch']}-{start['seq']}"]
            assert (incident["condition"], incident["snapshots"]["start"]) == (
                start["condition"],
                start["snapshot"],
            )
            for path in incident["snapshots"].values():
                assert Image.open(BytesIO(client.get(path).content)).format == "JPEG"
        clips = [incident["clip"] for incident in incidents.values() if incident["stream"] == "yard"]
        assert sorted(clip["offset"] for clip in clips) == [0.0, 10.2]
        assert {client.get(clip["path"]).content for clip in clips} == {clip_path.read_bytes()}
        for path in ("shots/6", "tags/t2"):
            assert Image.open(BytesIO(client.get(f"/api/streams/news/{path}.jpg").content)).format == "JPEG"


def is_listening(client):
    try:
        return client.get("/api/streams").is_success
    except httpx.ConnectError:
        return False


def test_an_archive_index_recognises_its_file_and_gains_another_program(run_command, directory, videos):
    # The index was written at a temporary path that is now missing, maybe on another file system.
    ((old_path,),) = execute_sql(directory / "index", "SELECT path FROM indexed_files")
    mount_point = find_mount_point(old_path.decode()).encode()
    execute_sql(directory / "index", "UPDATE indexed_files SET mount_point = ?", mount_point)
    (summary,) = run_command("index", "archive", "--program", 7, *STORES["index"])
    assert (summary["moved"], summary["shots"]) == (1, 0)
    (summary,) = run_command("index", "archive", *STORES["index"])
    assert (summary["added"], summary["shots"]) == (1, 2)
    hits = run_command("search", videos / "query.mp4", *STORES["index"])  # a scene of program 3
    assert [hit["stream"] for hit in hits].count(INDEXED_STREAM) == 2
    assert hits[0]["start_frame"] == 30 and hits[0]["stream"] != INDEXED_STREAM
    assert {hit["source"] for hit in hits} == {str(directory / "archive/mux.ts")}
