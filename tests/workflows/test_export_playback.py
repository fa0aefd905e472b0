"""Cues and chapters in the timeline of a player, and the memory that a long export needs."""

import json
import re
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from streamseg import analyze
from streamseg.workflows.export import Exporter
from tests.support.cli import write_three_shots
from tests.support.event_builder import make_event
from tests.support.programs import require_program


def run_program(name, arguments, directory):
    command = [require_program(name), "-v", "error", *arguments.split()]
    return subprocess.run(
        command, cwd=directory, check=True, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL
    ).stdout


def export_delayed_video(directory, name, options):
    """Export the cues and chapters of a file whose video starts 2 s after its audio."""
    write_three_shots(directory / "silent.mp4")
    inputs = "-itsoffset 2 -i silent.mp4 -f lavfi -i sine=d=5:r=48000"
    run_program("ffmpeg", f"{inputs} -c:v copy {options} {name}", directory)
    exporter = Exporter([directory / "film.vtt", directory / "film.ffmetadata"], [])
    exporter.validate_streams(["film"])
    exporter.collector.write(analyze(directory / name))
    assert exporter.write({})


@pytest.mark.parametrize(
    ("name", "options"), [("film.mp4", ""), ("film.mkv", "-c:a pcm_s16le -output_ts_offset 10")]
)
def test_cues_include_the_delay_of_the_video(tmp_path, name, options):
    export_delayed_video(tmp_path, name, options)
    starts = re.findall(r"(\S+) -->", (tmp_path / "film.vtt").read_text())
    assert starts == ["00:00:02.000", "00:00:03.200", "00:00:04.200"]


def test_documented_command_puts_chapters_on_the_cuts_of_a_file_with_timecode(tmp_path):
    export_delayed_video(tmp_path, "film.mp4", "-timecode 01:00:00:00")
    guide = (Path(__file__).parents[2] / "docs/guides/exports.md").read_text()
    arguments = re.search(r"`ffmpeg (-i film\.mp4 .*?)`", guide)[1]
    run_program("ffmpeg", arguments, tmp_path)
    probe_options = "-show_chapters -select_streams v -show_streams -of json"
    result = json.loads(run_program("ffprobe", f"{probe_options} {arguments.split()[-1]}", tmp_path))
    [video] = result["streams"]
    starts = [float(chapter["start_time"]) - float(video["start_time"]) for chapter in result["chapters"]]
    assert starts[1:] == pytest.approx([1.2, 2.2], abs=0.002)
    assert video["tags"]["timecode"] == "01:00:00:00"


def test_memory_does_not_grow_with_the_number_of_shots(tmp_path):
    def measure_peak_bytes(shot_count):
        paths = [tmp_path / f"a.{suffix}" for suffix in ("csv", "edl", "otio", "vtt", "ffmetadata", "html")]
        exporter = Exporter(paths, [])
        exporter.validate_streams(["tv"])
        up = {"source": "rtsp://camera", "codec": "", "pixel_format": "", "width": 1, "height": 1, "fps": 25}
        tracemalloc.start()
        try:
            exporter.collector.write([make_event("stream.up", 0, **up, frame_rate="25/1", start_timecode="")])
            for shot in range(shot_count):
                fields = {"shot": shot, "timecode": "", "tag": f"t{shot}", "name": None, "seq": shot + 1}
                event = make_event("shot.end", shot + 1, **fields, start_frame=25 * shot, start_time=shot)
                exporter.collector.write([event])
            assert exporter.write({})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(1)  # resolves the lazy imports
    assert measure_peak_bytes(3000) - measure_peak_bytes(500) < 200_000
    assert (tmp_path / "a.csv").read_text().count("\n") == 501
