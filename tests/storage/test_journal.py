import json
import resource
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from streamseg import subscribe
from streamseg.core.events import encode_json
from streamseg.storage.journal.database import FILE_NAME, VERSION
from streamseg.storage.tags.library import read_library
from tests.support.cli import parse_events, read_until, run_streamseg, start_streamseg, write_three_shots
from tests.support.delivery import assert_contiguous, find_free_endpoint, read_journal, receive_events
from tests.support.video import generate_shots, write_video


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_three_shots(tmp_path_factory.mktemp("clips") / "tv.mp4")


def load_journal_fixture(directory, version=VERSION):
    directory.mkdir()
    with closing(sqlite3.connect(directory / FILE_NAME)) as connection:
        connection.executescript((Path(__file__).with_name("journals") / f"{version}.sql").read_text())
    return directory


def test_restart_closes_the_shot_and_conditions_open_at_a_crash(tmp_path, clip):
    frames = generate_shots([20])
    black_video = write_video(tmp_path / "tv.mp4", [*frames, *[0 * frames[0]] * 500])
    options = ("--json", "--state", tmp_path / "state")
    with start_streamseg("run", black_video, "--realtime", *options) as process:
        before = read_until(process, "condition.start")
        second_run = run_streamseg("run", clip, *options)
        assert (second_run.returncode, "in use" in second_run.stderr) == (2, True)
        assert parse_events(run_streamseg("events", *options).stdout)[: len(before)] == before
    after = parse_events(run_streamseg("run", clip, *options).stdout)
    closing_types = ["condition.end", "shot.end", "window.segments", "stream.end", "stream.up"]
    assert [event["type"] for event in after[:5]] == closing_types
    assert after[0]["interrupted"] and after[1]["interrupted"] and after[3]["reason"] == "failed"
    assert not any("interrupted" in event for event in after[2:])
    assert_contiguous(read_journal(tmp_path / "state"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_events_continue_on_a_full_disk(tmp_path):
    long_video = write_video(tmp_path / "tv.mp4", generate_shots([15] * 8) * 12)
    state, endpoint = tmp_path / "state", find_free_endpoint()
    http = find_free_endpoint().removeprefix("tcp://")
    arguments = (
        "run",
        long_video,
        "--realtime",
        "--json",
        "--state",
        state,
        "--publish",
        endpoint,
        "--http",
        http,
    )

    def fetch_text(path):
        return httpx.get(f"http://{http}{path}", trust_env=False).text

    with subscribe(endpoint) as subscription, start_streamseg(*arguments) as process:
        printed = read_until(process, "shot.end")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        assert "cannot write" in process.stderr.readline()
        for _ in range(3):
            printed += read_until(process, "shot.end")
        assert "journal cannot be written" in fetch_text("/readyz")
        assert fetch_text("/healthz") == "ok\n"
        assert "streamseg_journal_up 0" in fetch_text("/metrics")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert "writable again" in process.stderr.readline()
        assert fetch_text("/readyz") == "ok\n"
        process.terminate()
        printed += read_until(process, "stream.end")
        process.wait()
        received = receive_events(subscription, len(printed))
    assert received == read_journal(state)
    assert [json.loads(encode_json(event)) for event in received] == printed
    epochs = list(dict.fromkeys(event.epoch for event in received))
    assert len(epochs) == 2
    for epoch in epochs:
        numbers = [event.seq for event in received if event.epoch == epoch]
        assert numbers == list(range(len(numbers)))
    assert {event.tag for event in received if event.type == "shot.end"} - {None} <= {
        tag.id.removeprefix("tv/") for tag in read_library(None, state).tags
    }


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_journal_of_each_version_opens_without_loss(tmp_path, clip, version):
    state = load_journal_fixture(tmp_path / "state", version)
    before, library = read_journal(state), read_library(None, state)
    assert (len(before), len(library.shots), library.tags[0].name) == (7, 1, "studio")
    assert run_streamseg("run", clip, "--state", state).returncode == 0
    assert read_journal(state)[:7] == before
    assert_contiguous(read_journal(state))


@pytest.mark.parametrize("cause", ["newer", "damaged", "not a streamseg journal"])
def test_invalid_journal_is_rejected_and_not_modified(tmp_path, clip, cause):
    path = load_journal_fixture(tmp_path / "state") / FILE_NAME
    if cause == "damaged":
        path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"x"))
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(f"PRAGMA {'user_version' if cause == 'newer' else 'application_id'} = 99")
    copy = shutil.copy(path, tmp_path / "copy")
    for arguments in (("run", clip), ("events",)):
        result = run_streamseg(*arguments, "--state", path.parent)
        assert (result.returncode, result.stderr.count("\n"), cause in result.stderr) == (2, 1, True)
    assert path.read_bytes() == copy.read_bytes()


def test_events_are_filtered_by_stream_type_tag_and_time(tmp_path, clip):
    state = load_journal_fixture(tmp_path / "state")
    new_events = parse_events(run_streamseg("run", f"door={clip}", "--json", "--state", state).stdout)

    def query_events(*arguments):
        result = run_streamseg("events", "--json", "--state", state, *arguments)
        assert result.returncode == 0, result.stderr
        return parse_events(result.stdout)

    assert query_events("--stream", "door") == new_events
    assert query_events("--stream", "door", "--since", "5m", "--last", 2) == new_events[-2:]
    assert (
        query_events("--stream", "door", "--until", "5m")
        == query_events("--since", "2999-01-01T00:00Z")
        == []
    )
    assert [event["stream"] for event in query_events("--type", "shot.end", "--tag", "door/t1")] == ["door"]
    unknown = run_streamseg("events", "--state", state, "--stream", "' OR 1=1 --")
    assert unknown.returncode == 2 and 'no stream "\' OR 1=1 --"; it has door' in unknown.stderr
    assert "90m" in run_streamseg("events", "--state", state, "--since", "recently").stderr
