"""The element, in real GStreamer pipelines."""

import sys

import pytest

from tests.support.cli import (
    open_plain_subscriber,
    parse_events,
    receive_until,
    run_streamseg,
    start_streamseg,
    write_three_shots,
)
from tests.support.gstreamer import (
    create_environment,
    install_element,
    launch_pipeline,
    parse_events_before_eos,
    run_scenario,
)
from tests.support.programs import require_program
from tests.support.servers import HOST, find_free_port
from tests.support.video import generate_shots, write_video

FORMATS = """I420 YV12 NV12 NV21 Y42B NV16 YUY2 UYVY YVYU Y444 NV24 AYUV Y41B I420_10LE I422_10LE Y444_10LE
P010_10LE RGB BGR RGBx BGRx xRGB xBGR RGBA BGRA ARGB ABGR GRAY8 GRAY16_LE"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    require_program("gst-launch-1.0")
    variables = create_environment(tmp_path_factory.mktemp("home"))
    result = install_element(variables)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[-1] == "gst-inspect-1.0 streamseg"
    return variables


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_three_shots(tmp_path_factory.mktemp("clip") / "clip.mp4")


def build_decode_pipeline(clip):
    return f"filesrc location={clip} ! qtdemux ! avdec_h264"


def get_shot_starts(events, field="frame"):
    return [event[field] for event in events if event["type"] == "shot.start"]


def test_the_line_that_install_prints_works_whichever_python_comes_first(tmp_path):
    require_program("gst-launch-1.0")
    ours, other = create_environment(tmp_path / "ours"), create_environment(tmp_path / "other")
    result = install_element(other, tmp_path / "my plugins", python=tmp_path / "ours/venv/bin/python")
    assert result.returncode == 0, result.stderr
    for variables in (ours, other):
        inspection = run_streamseg(result.stdout.splitlines()[-1], command=["sh", "-c"], env=variables)
        assert "Filter/Analyzer/Video" in inspection.stdout, inspection.stderr


def test_install_names_the_missing_packages(tmp_path):
    result = install_element({"HOME": str(tmp_path), "PATH": str(tmp_path)}, python=sys.executable)
    assert result.returncode == 1
    assert "apt install gstreamer1.0-tools" in result.stderr


def test_video_is_untouched_and_the_cuts_are_those_of_run(environment, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", generate_shots([20, 15, 15]))
    large = tmp_path / "large.mp4"
    scale = ["-v", "error", "-i", clip, "-s", "1920x1080", "-preset", "ultrafast", large]
    assert run_streamseg(*scale, command=[require_program("ffmpeg")]).returncode == 0
    result = launch_pipeline(environment, f"{build_decode_pipeline(large)} ! streamseg stream=tv ! fakesink")
    events = parse_events_before_eos(result.stdout)
    assert result.returncode == 0, result.stderr
    assert (
        get_shot_starts(events)
        == get_shot_starts(parse_events(run_streamseg("run", large, "--json").stdout))
        == [0, 20, 35]
    )
    assert [(event["stream"], event["seq"]) for event in events] == [("tv", n) for n in range(len(events))]
    assert events[-1]["type"] == "window.segments"

    for name, element in (("with", "streamseg"), ("without", "identity")):
        launch_pipeline(
            environment, f"{build_decode_pipeline(clip)} ! {element} ! filesink location={tmp_path / name}"
        )
    assert (tmp_path / "with").read_bytes() == (tmp_path / "without").read_bytes() != b""


def test_every_format_is_read_as_the_same_frame(environment, tmp_path):
    """One shot continues through all the changes of caps, so a misread format would be a cut."""
    still = write_video(tmp_path / "still.mp4", generate_shots([1]) * 8)
    in_color = [name for name in FORMATS.split() if "GRAY" not in name]
    sizes = ["width=320,height=180", "width=333,height=187", "width=1366,height=868"]
    caps = [f"format={name},{sizes[index % 3]}" for index, name in enumerate(in_color)]
    events = run_scenario(environment, "push_formats", still, *caps)["events"]
    assert get_shot_starts(events) == [0]
    assert [event["frame"] for event in events if event["type"] == "shot.end"] == [8 * len(caps)]


def test_cuts_are_found_across_changes_of_caps(environment, clip):
    names = ["NV12", "UYVY", "BGRx", "P010_10LE", "GRAY8", "GRAY16_LE"]
    events = run_scenario(environment, "push_formats", clip, *(f"format={name},width=322" for name in names))[
        "events"
    ]
    assert get_shot_starts(events) == [
        75 * repetition + cut for repetition in range(len(names)) for cut in (0, 30, 55)
    ]


def test_padding_is_not_read(environment, clip):
    plain, padded = (
        run_scenario(environment, "push_padded_frames", clip, padding)["events"] for padding in (0, 200)
    )
    assert get_shot_starts(plain) == [0, 30, 55]
    assert [event | {"epoch": ""} for event in padded] == [event | {"epoch": ""} for event in plain]


def test_a_seek_resumes_and_a_restart_starts_at_frame_zero(environment, clip):
    first_pass, tail, again, worker_pids = run_scenario(environment, "seek_and_restart", clip)
    assert get_shot_starts(first_pass["events"]) == get_shot_starts(again["events"]) == [0, 30, 55]
    assert get_shot_starts(tail["events"], "transition") == ["resume", "cut"]
    assert get_shot_starts(tail["events"]) == [75, 80]
    assert get_shot_starts(tail["events"], "time") == pytest.approx([3.0, 3.2])
    assert get_shot_starts(tail["events"], "stream-time") == pytest.approx([2.0e9, 2.2e9])
    assert worker_pids == []


def test_a_live_pipeline_is_not_blocked(environment):
    result = run_scenario(environment, "pause_worker", "true")
    assert result["passed_while_paused"] > 50
    assert result["skipped"] > 0
    assert (result["passed"], result["error"]) == (200, None)


def test_a_file_pipeline_waits_and_loses_no_frame(environment):
    result = run_scenario(environment, "pause_worker", "false")
    assert result["passed_while_paused"] < 50
    assert (result["passed"], result["skipped"]) == (200, 0)
    assert [event["frame"] for event in result["events"] if event["type"] == "shot.end"] == [200]


def test_events_are_published(environment, clip):
    endpoint = f"tcp://{HOST}:{find_free_port()}"
    pipeline = (
        f"{build_decode_pipeline(clip)} ! streamseg publish={endpoint} settings=min_shot=1.1 ! fakesink"
    )
    with (
        open_plain_subscriber(endpoint) as socket,
        start_streamseg(*pipeline.split(), command=["gst-launch-1.0", "-m"], env=environment) as process,
    ):
        published = receive_until(socket, "window.segments", process)
        assert published == parse_events_before_eos(process.communicate()[0])
    assert get_shot_starts(published) == [0, 30]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("profile=film", "profile"),
        ("settings=window", "settings must look like"),
        ("settings=decode_all=true", "decode_all"),
        ("codebook=missing.npz", "missing.npz"),
        ("key=server.key", "needs publish"),
    ],
)
def test_a_bad_property_is_a_pipeline_error(environment, setting, cause):
    result = launch_pipeline(environment, f"videotestsrc num-buffers=5 ! streamseg {setting} ! fakesink")
    assert result.returncode != 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_dead_worker_is_a_pipeline_error(environment):
    assert run_scenario(environment, "kill_worker")["error"] == "the streamseg worker was killed by signal 9"


def test_a_frame_that_cannot_be_read_is_a_pipeline_error(environment):
    caps = "video/x-raw,format=I420,width=320,height=180,framerate=25/1"
    result = launch_pipeline(
        environment, f"fakesrc num-buffers=3 sizetype=fixed sizemax=100 ! {caps} ! streamseg ! fakesink"
    )
    assert result.returncode != 0
    assert "too small for its caps" in result.stderr
