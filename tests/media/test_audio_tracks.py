"""Silence in a source that has several audio tracks."""

import subprocess

import pytest

from streamseg import analyze
from streamseg.errors import InputError, SourceError
from tests.support.cli import parse_events, run_streamseg
from tests.support.programs import require_program


def write_tracks(path, volumes, options):
    """8 s of video, with one mono track for each expression in `volumes`."""
    graph = ";".join(
        ["testsrc2=s=64x48:d=8", *(f"aevalsrc='0.1*sin(2764*t)*{v}':s=48000:d=8" for v in volumes)]
    )
    command = [require_program("ffmpeg"), "-v", "error", "-filter_complex", graph]
    subprocess.run([*command, *options.split(), path], check=True)
    return path


def list_silence_times(path, **settings):
    events = analyze(path, silence_after=2, **settings)
    return [event.time for event in events if getattr(event, "condition", None) == "silence"]


@pytest.fixture(scope="module")
def mxf(tmp_path_factory):
    volumes = "0", "not(between(t,1,5))", "not(between(t,2,6))", "1"
    return write_tracks(tmp_path_factory.mktemp("tracks") / "a.mxf", volumes, "-c:a pcm_s24le")


@pytest.mark.parametrize(
    ("audio_tracks", "expected"), [(None, []), ([1], [0, 8]), ([3], [2, 6]), ([2, 3], [2, 5]), ((4, 1), [])]
)
def test_every_selected_track_must_be_silent(mxf, audio_tracks, expected):
    assert list_silence_times(mxf, audio_tracks=audio_tracks) == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("name", ["a.mov", "a.ts", "a.mkv"])
def test_unused_first_track_neither_causes_nor_masks_silence(tmp_path, name):
    path = write_tracks(tmp_path / name, ["0", "not(between(t,2,6))"], "-c:v mpeg2video -c:a aac")
    assert list_silence_times(path) == pytest.approx([2, 6], abs=0.15)


@pytest.mark.parametrize(
    "options",
    ["-metadata:s:a:1 language=fra", "-metadata:s:a:1 language=eng -disposition:a:1 visual_impaired"],
)
def test_another_service_does_not_mask_silence(tmp_path, options):
    path = write_tracks(
        tmp_path / "a.ts", ["not(between(t,2,6))", "1"], f"-metadata:s:a:0 language=eng {options}"
    )
    assert list_silence_times(path) == pytest.approx([2, 6], abs=0.15)


def test_option_and_toml_key(mxf, tmp_path):
    config = tmp_path / "streamseg.toml"
    config.write_text(f'[streams.a]\nsource = "{mxf}"\naudio_tracks = [2, 3]\n')
    for arguments in (mxf, "--audio-tracks", "2,3"), ("--config", config):
        events = parse_events(run_streamseg("run", *arguments, "--silence-after", 2, "--json").stdout)
        times = [event["time"] for event in events if event.get("condition") == "silence"]
        assert times == pytest.approx([2, 5], abs=0.15)


def test_invalid_track_numbers(mxf):
    with pytest.raises(SourceError, match="has no audio track 5 for audio_tracks; it has 4"):
        list_silence_times(mxf, audio_tracks=[2, 5])
    for audio_tracks in [], [0]:
        with pytest.raises(InputError, match="audio_tracks"):
            analyze(mxf, audio_tracks=audio_tracks)
    assert "such as 2,3" in run_streamseg("run", mxf, "--audio-tracks", "left").stderr
