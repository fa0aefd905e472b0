"""Which events are exported, and which paths and inputs are rejected."""

import csv
import json
import socket

import pytest

from tests.support.cli import parse_events, read_until, run_streamseg, start_streamseg, write_three_shots
from tests.support.video import generate_shots, write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_three_shots(tmp_path_factory.mktemp("video") / "tv.mp4")


@pytest.fixture(scope="module")
def saved_events(video):
    return run_streamseg("run", video, "--json").stdout


def read_column(path, name):
    return [row[name] for row in csv.DictReader(path.read_text().splitlines())]


def test_invalid_paths_are_rejected_before_analysis(video, tmp_path):
    (tmp_path / "link.csv").symlink_to(video)
    for arguments, expected_error in [
        (["--export=a.txt"], "must end in .csv"),
        (["--export=missing/a.csv"], "is missing"),
        (["--export=link.csv"], "it is an input"),
        (["--export=a.csv", "--export=./a.csv"], "given twice"),
        (["--export=a.edl", f"other={video}"], "{stream}"),
    ]:
        result = run_streamseg("run", video, "--json", *arguments, cwd=tmp_path)
        assert (result.returncode, result.stdout) == (2, "")
        assert expected_error in result.stderr and result.stderr.count("\n") == 1


def test_failed_stream_does_not_prevent_other_exports(video, tmp_path):
    (tmp_path / "c.vtt").write_text("earlier")
    arguments = f"b={video}", f"a={video}", "c=missing.mp4", "--start=1.4"
    result = run_streamseg("run", *arguments, "--export=all.csv", "--export={stream}.vtt", cwd=tmp_path)
    assert result.returncode == 1
    assert read_column(tmp_path / "all.csv", "Stream") == ["a", "a", "b", "b"]
    assert read_column(tmp_path / "all.csv", "Start Frame") == ["36", "56"] * 2
    assert "00:00:01.400 --> 00:00:02.200" in (tmp_path / "b.vtt").read_text()
    assert (tmp_path / "c.vtt").read_text() == "earlier"


def test_later_renames_and_merges_apply_to_earlier_shots(saved_events, tmp_path):
    events = parse_events(saved_events)
    shot_ends = [event for event in events if event["type"] == "shot.end"]
    for end, tag, name in zip(shot_ends, "aba", (None, None, "studio"), strict=True):
        end.update(tag=tag, name=name)
    merge = {"type": "tag.merge", "seq": len(events), "tag": "b", "into": "c", "name": "street\nat night"}
    text = "\n".join(map(json.dumps, [*events, events[-1] | merge]))
    run_streamseg("export", "-", tmp_path / "a.csv", input=text)
    assert read_column(tmp_path / "a.csv", "Name") == ["studio", "street at night", "studio"]


def test_event_file_with_bom_crlf_two_runs_and_truncated_line(saved_events, tmp_path):
    earlier = [json.dumps(event | {"epoch": "earlier", "new": 1}) for event in parse_events(saved_events)]
    lines = [*earlier, "", '{"type": "novel"}', *saved_events.splitlines(), '{"type":"sh']
    (tmp_path / "e.jsonl").write_text("\r\n".join(lines), "utf-8-sig")
    result = run_streamseg("export", "e.jsonl", "a.csv", cwd=tmp_path)
    assert result.returncode == 0 and "cut short" in result.stderr and "2 runs" in result.stderr
    assert read_column(tmp_path / "a.csv", "End Frame") == ["30", "55", "75"]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [(b"", "no shot"), (b"a,b\n", "line 1"), (b"\xff\xfe{", "UTF-8"), (b"{}\n", "not an event")],
)
def test_invalid_event_file_gives_one_error_line(content, expected_error, tmp_path):
    (tmp_path / "e.jsonl").write_bytes(content)
    result = run_streamseg("export", "e.jsonl", "a.csv", cwd=tmp_path)
    assert result.returncode == 2 and expected_error in result.stderr and result.stderr.count("\n") == 1


def test_report_opens_no_url_and_accepts_video_option(video, saved_events, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        events_with_url = saved_events.replace(
            str(video), f"http://127.0.0.1:{server.getsockname()[1]}/tv.mp4"
        )
        result = run_streamseg("export", "-", tmp_path / "a.html", input=events_with_url)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert result.returncode == 0 and "lacks thumbnails" in result.stderr
    assert (
        run_streamseg("export", "-", tmp_path / "b.html", "--video", video, input=events_with_url).stderr
        == ""
    )
    assert (tmp_path / "b.html").read_text().count("/9j/") >= 3


def test_stopped_run_exports_shots_so_far(tmp_path):
    video = write_video(tmp_path / "long.mp4", generate_shots([500], size=(128, 72)))
    with start_streamseg("run", video, "--realtime", "--json", "--export", tmp_path / "a.csv") as process:
        read_until(process, "shot.start")
        process.terminate()
        last = read_until(process, "shot.end")[-1]
        assert process.wait(30) == 1
    assert read_column(tmp_path / "a.csv", "End Frame") == [str(last["frame"])]
