"""Each export, read back by an independent implementation."""

import csv
import json
import os
import subprocess
import sys
from fractions import Fraction
from typing import NamedTuple

import pytest
from playwright.sync_api import sync_playwright

from tests.support.cli import parse_events, run_streamseg
from tests.support.programs import require_program
from tests.support.video import generate_shots, write_video

BOUNDARY_FRAMES = [0, 31, 56, 77]
SUFFIXES = ["csv", "edl", "otio", "vtt", "ffmetadata", "html"]
NAME = "=1+1 <b>&amp; --> a;b#c\\d é"
READ_OTIO = """
import json, sys, opentimelineio as otio
path, rate = sys.argv[1], float(sys.argv[2])
timeline = otio.adapters.read_from_file(path, **({"rate": rate} if path.endswith("edl") else {}))
print(json.dumps([
    [c.source_range.start_time.value, c.source_range.end_time_exclusive().value, c.name]
    for c in timeline.tracks[0]
]))
"""
READ_CUES = """text => new Promise(resolve => {
    const element = document.createElement("video").appendChild(document.createElement("track"));
    element.src = URL.createObjectURL(new Blob([text], {type: "text/vtt"}));
    element.onload = element.onerror = () =>
        resolve([...element.track.cues].map(c => [c.startTime, c.endTime, c.getCueAsHTML().textContent]));
    element.track.mode = "hidden";
})"""


class ExportResult(NamedTuple):
    directory: object
    rate: Fraction
    times: list
    is_constant: bool


@pytest.fixture(scope="module", params=["25", "24000/1001", "30000/1001", "variable"])
def exported(request, tmp_path_factory):
    """run.* from a run, saved.* from its events, and named.* with NAME as the last shot's name."""
    directory, is_constant = tmp_path_factory.mktemp("exports"), request.param != "variable"
    rate = Fraction(request.param if is_constant else 25)
    times = [
        float(n / rate) + (0 if is_constant else 0.013 * min(n, 60)) for n in range(BOUNDARY_FRAMES[-1] + 1)
    ]
    video = write_video(
        directory / "tv.mp4", generate_shots([31, 25, 21]), rate, times=None if is_constant else times
    )
    run = run_streamseg(
        "run", video, "--json", *(f"--export={directory}/run.{suffix}" for suffix in SUFFIXES)
    )
    assert run.returncode == 0 and (run.stderr == "" if is_constant else "counts at 24 fps" in run.stderr)
    events = parse_events(run.stdout)
    [event for event in events if event["type"] == "shot.end"][-1].update(tag="last", name=NAME)
    for stem, text in (("saved", run.stdout), ("named", "\n".join(map(json.dumps, events)))):
        result = run_streamseg(
            "export", "-", *(directory / f"{stem}.{suffix}" for suffix in SUFFIXES), input=text
        )
        assert (result.returncode, result.stderr) == (0, run.stderr)
    boundaries = [
        *(times[boundary] for boundary in BOUNDARY_FRAMES[:-1]),
        times[-1] if is_constant else events[-1]["time"],
    ]
    return ExportResult(directory, Fraction(events[0]["frame_rate"]), boundaries, is_constant)


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium")).new_page()


def run_program(*arguments):
    return subprocess.run(list(map(str, arguments)), capture_output=True, check=True, timeout=60).stdout


def read_with_otio(path, rate):
    python = os.environ.get("OTIO_PYTHON") or pytest.skip("needs OTIO_PYTHON, a Python with OpenTimelineIO")
    return json.loads(run_program(python, "-c", READ_OTIO, path, float(rate)))


def get_boundaries(rows):
    assert [row[1] for row in rows[:-1]] == pytest.approx([row[0] for row in rows[1:]], abs=1e-9)
    return [rows[0][0], *(row[1] for row in rows)]


def test_a_run_and_its_saved_events_give_the_same_bytes(exported):
    for suffix in SUFFIXES:
        run_path, saved = (exported.directory / f"{stem}.{suffix}" for stem in ("run", "saved"))
        assert run_path.read_bytes() == saved.read_bytes(), suffix
    assert (exported.directory / "run.html").read_text().count("/9j/") >= 3  # the JPEG signature in Base64


def test_opentimelineio_reads_the_timeline(exported):
    clips = read_with_otio(exported.directory / "named.otio", exported.rate)
    expected = pytest.approx([time * exported.rate for time in exported.times], abs=1e-3)
    assert get_boundaries(clips) == (BOUNDARY_FRAMES if exported.is_constant else expected)
    assert clips[-1][2] == NAME


def test_opentimelineio_reads_the_edl(exported):
    rate = exported.rate if exported.is_constant else 24
    clips = read_with_otio(exported.directory / "named.edl", rate)
    assert get_boundaries(clips) == [round(time * rate) for time in exported.times]
    assert f"* COMMENT: {NAME}\n" in (exported.directory / "named.edl").read_text()


def test_drop_frame_timecode_is_exact_over_a_long_edl(tmp_path):
    rate, boundaries = Fraction(30000, 1001), range(0, 1200 * 59, 59)
    common = {"v": 1, "stream": "tv", "epoch": "e", "seen_frame": 0}
    up = {"type": "stream.up", "source": "tv.mxf", "codec": "", "pixel_format": "", "width": 1, "height": 1}
    up |= {"fps": 29.97, "frame_rate": str(rate), "start_timecode": "01:00:00;00"}
    events = [common | up | {"seq": 0, "frame": 0, "time": 0}]
    for seq, frame in enumerate(boundaries[1:], 1):
        end = {"type": "shot.end", "shot": seq, "timecode": "", "tag": None, "name": None, "seq": seq}
        end |= {"start_frame": frame - 59, "start_time": round(float((frame - 59) / rate), 6)}
        events.append(common | end | {"frame": frame, "time": round(float(frame / rate), 6)})
    output_paths = tmp_path / "a.edl", tmp_path / "a.otio"
    result = run_streamseg("export", "-", *output_paths, input="\n".join(map(json.dumps, events)))
    assert result.returncode == 0 and "1199 events" in result.stderr
    for output_path in output_paths:
        assert get_boundaries(read_with_otio(output_path, rate)) == [
            107_892 + boundary for boundary in boundaries
        ]


def test_ffprobe_reads_the_chapters(exported):
    path = exported.directory / "named.ffmetadata"
    chapters = json.loads(run_program(require_program("ffprobe"), "-show_chapters", "-of", "json", path))[
        "chapters"
    ]
    rows = [(float(chapter["start_time"]), float(chapter["end_time"])) for chapter in chapters]
    assert get_boundaries(rows) == pytest.approx(exported.times, abs=2e-6)
    assert chapters[-1]["tags"]["title"] == NAME


def test_the_browser_reads_the_cues(exported, page):
    cues = page.evaluate(READ_CUES, (exported.directory / "named.vtt").read_text())
    assert all(
        -1e-6 < actual - time < 1e-3
        for actual, time in zip(get_boundaries(cues), exported.times, strict=True)
    )
    assert cues[-1][2] == NAME


def test_pyscenedetect_loads_the_scene_list(exported):
    pytest.importorskip("scenedetect")
    directory = exported.directory
    load = ["-i", directory / "tv.mp4", "-o", directory, "load-scenes", "-i", directory / "named.csv"]
    run_program(sys.executable, "-m", "scenedetect", *load, "list-scenes", "-s", "-f", "scenedetect.csv")
    exported_rows, scenedetect_rows = (
        list(csv.reader((directory / name).read_text().splitlines()))
        for name in ("named.csv", "scenedetect.csv")
    )
    assert [row[1] for row in scenedetect_rows[1:]] == [
        str(boundary + 1) for boundary in BOUNDARY_FRAMES[:-1]
    ]
    columns = 10 if exported.is_constant else 2
    assert [row[:columns] for row in exported_rows] == [row[:columns] for row in scenedetect_rows]
    assert exported_rows[-1][exported_rows[0].index("Name")] == f"'{NAME}"
