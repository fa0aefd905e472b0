"""Search over several state directories: timecodes, filters, and exports that OpenTimelineIO reads back."""

import csv
import json
import os
import subprocess
from fractions import Fraction

import pytest

from tests.support.cli import parse_events, run_streamseg
from tests.support.programs import require_program
from tests.support.video import generate_shots, write_video

NTSC_RATE = Fraction(30000, 1001)
READ_TRACKS = """
import json, sys, opentimelineio as otio
path, rate = sys.argv[1], float(sys.argv[2])
timeline = otio.adapters.read_from_file(path, **({"rate": rate} if path.endswith("edl") else {}))
def describe(clip):
    start, duration = clip.source_range.start_time, clip.source_range.duration
    return [clip.metadata["cmx_3600"]["reel"], start.value, duration.value, round(start.rate, 2)]
print(json.dumps([
    [track.kind, [describe(item) if isinstance(item, otio.schema.Clip) else "gap" for item in track]]
    for track in timeline.tracks
]))
"""


def read_tracks(path, rate=NTSC_RATE):
    python = os.environ.get("OTIO_PYTHON") or pytest.skip("needs OTIO_PYTHON, a Python with OpenTimelineIO")
    return json.loads(
        subprocess.check_output([python, "-c", READ_TRACKS, path, str(float(rate))], timeout=60)
    )


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Two files of the same name and frames: 25 fps without audio, and 29.97 fps with stereo audio."""
    directory, frames = tmp_path_factory.mktemp("archive"), generate_shots([40, 40])
    for name, rate, options in [
        ("pal", 25, ["-timecode", "10:00:00:00"]),
        ("ntsc", NTSC_RATE, ["-f", "lavfi", "-i", "anullsrc=cl=stereo:d=2.6", "-timecode", "01:00:59;00"]),
    ]:
        (directory / name).mkdir()
        video, plain = directory / name / "evening news.mov", write_video(directory / "a.mp4", frames, rate)
        command = [require_program("ffmpeg"), "-v", "error", "-i", plain, *options, "-c:v", "copy", video]
        subprocess.run(command, check=True, timeout=60)
        exports = [f"--export={directory}/{name}.{suffix}" for suffix in ("edl", "otio")]
        result = run_streamseg("run", f"{name}={video}", "--state", directory / name / "state", *exports)
        assert result.returncode == 0, result.stderr
    write_video(directory / "clip.mp4", frames[45:75])
    return directory


def run_search(archive, *options):
    states = [f"--state={archive}/{name}/state" for name in ("ntsc", "pal", "ntsc")]
    return run_streamseg("search", archive / "clip.mp4", *states, "--json", *options)


def test_results_of_two_directories_have_their_own_timecodes_and_are_exported(archive):
    exports = [f"--export={archive}/hits.{suffix}" for suffix in ("edl", "otio", "csv")]
    result = run_search(archive, "--max-distance", 0.5, "--since", "1h", *exports)
    assert result.returncode == 0 and "2 frame rates" in result.stderr, result.stderr
    hits = parse_events(result.stdout)
    assert sorted((hit["stream"], hit["start_timecode"], hit["end_timecode"]) for hit in hits) == [
        ("ntsc", "01:01:00;12", "01:01:01;22"),  # frames ;00 and ;01 are dropped
        ("pal", "10:00:01:15", "10:00:03:05"),
    ]
    assert all(hit["pts"] > 0 for hit in hits)
    with (archive / "hits.csv").open(newline="") as file:
        assert list(csv.DictReader(file)) == [
            {key: "" if value is None else str(value) for key, value in hit.items()} for hit in hits
        ]
    streams = [hit["stream"] for hit in hits]
    reels = dict(zip(streams, ["EVENINGN", "EVENIN_2"], strict=True))
    clips = {"ntsc": [reels["ntsc"], 109_702, 40, 29.97], "pal": [reels["pal"], 900_040, 40, 25]}
    assert read_tracks(archive / "hits.otio") == [
        ["Video", [clips[stream] for stream in streams]],
        ["Audio", [clips[stream] if stream == "ntsc" else "gap" for stream in streams]],
    ]
    if streams[0] == "ntsc":
        rate, clips["pal"] = NTSC_RATE, [reels["pal"], 1_078_920 + 48, 48, 29.97]
    else:
        rate, clips["ntsc"] = 25, [reels["ntsc"], 3659 * 25 + 33, 34, 25]
    assert read_tracks(archive / "hits.edl", rate) == [
        ["Video", [clips[stream] for stream in streams]],
        *[["Audio", [clips["ntsc"]]]] * 2,
    ]


@pytest.mark.parametrize(("suffix", "audio_track_count"), [("edl", 2), ("otio", 1)])
def test_a_run_exports_its_reel_and_audio(archive, suffix, audio_track_count):
    clips = [["EVENINGN", 109_662, 40, 29.97], ["EVENINGN", 109_702, 40, 29.97]]
    assert read_tracks(archive / f"ntsc.{suffix}") == [
        ["Video", clips],
        *[["Audio", clips]] * audio_track_count,
    ]
    assert [kind for kind, _ in read_tracks(archive / f"pal.{suffix}", 25)] == ["Video"]


def test_filters_select_streams_and_times(archive):
    assert [hit["stream"] for hit in parse_events(run_search(archive, "--stream", "pal").stdout)] == [
        "pal"
    ] * 2
    result = run_search(archive, "--until", "1h", "--export", archive / "empty.edl")
    assert (result.returncode, result.stdout) == (2, "") and "no stored shot matches" in result.stderr
    assert not (archive / "empty.edl").exists()
