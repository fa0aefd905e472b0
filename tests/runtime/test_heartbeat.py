"""Lengths and downtime after a crash, for streams that published no event shortly before it."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamseg import Settings
from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.core.sources import parse_source
from streamseg.errors import AnalysisError
from streamseg.runtime.streams.worker import StreamWorker
from tests.support.cli import parse_events, read_until, run_streamseg, start_streamseg
from tests.support.mock_camera import MockCamera
from tests.support.service import ServiceProcess
from tests.support.video import generate_shots, write_video

MAX_ERROR_SECONDS = 5


@pytest.fixture(scope="module")
def black_video(tmp_path_factory):
    """0.8 s of picture, then 40 s of black."""
    frames = generate_shots([8], size=(160, 90))
    path = tmp_path_factory.mktemp("heartbeat") / "black.mp4"
    return write_video(path, [*frames, *[0 * frames[0]] * 400], 10, gop=10, options={"bf": "0"})


def test_lengths_and_downtime_after_sigkill_are_within_five_seconds(tmp_path, black_video):
    with MockCamera(black_video).start() as covered, MockCamera(black_video).start() as stalled:
        sources = {"covered": covered.url, "stalled": stalled.url, "absent": MockCamera(black_video).url}
        with ServiceProcess(tmp_path, sources, "--timeout=60", listeners=False) as run:
            run.wait_for("condition.start", ["covered", "stalled"])
            run.wait_for("stream.down", ["absent"])
            stalled.mode = "silent"
            time.sleep(MAX_ERROR_SECONDS + 2)  # the interval without events
            [start] = run.get_events("covered", "condition.start")
        kill_utc, sent_frame_count = time.time(), len(stalled.sent_at)
        stalled.mode = "play"
        with ServiceProcess(tmp_path, sources, listeners=False) as run:
            run.wait_until(lambda: all(run.get_states(name) for name in sources))
            for name in sources:
                [end] = run.get_events(name, "stream.end")
                first = run.get_events(name, "stream.up", "stream.down")[0]
                assert 0 <= kill_utc - end["utc"] < MAX_ERROR_SECONDS
                assert end["utc"] + first["downtime"] <= first["utc"] + 0.01
            length = run.get_events("covered", "condition.end")[0]["time"] - start["time"]
            assert length == pytest.approx(kill_utc - start["utc"], abs=MAX_ERROR_SECONDS)
            assert run.get_events("stalled", "condition.end")[0]["frame"] == pytest.approx(
                sent_frame_count, abs=10
            )


def test_heartbeat_of_an_earlier_run_is_deleted(tmp_path, black_video):
    def count_heartbeats():
        with closing(sqlite3.connect(tmp_path / "journal.db")) as connection:
            return connection.execute("SELECT count(*) FROM heartbeats").fetchone()[0]

    with start_streamseg("run", black_video, "--realtime", "--json", "--state", tmp_path) as process:
        read_until(process, "condition.start")
        while not count_heartbeats():
            assert process.poll() is None
            time.sleep(0.05)
    events = parse_events(run_streamseg("run", black_video, "--end=1", "--json", "--state", tmp_path).stdout)
    assert events[0]["interrupted"] and count_heartbeats() == 0


def test_condition_ends_at_the_last_frame_before_a_stage_raises(black_video, monkeypatch):
    process_batch = AnalysisPipeline.process_batch

    def raise_after_31_seconds(pipeline, samples):
        if samples[0].position.time > 31:
            raise AnalysisError("test failure")
        return process_batch(pipeline, samples)

    monkeypatch.setattr(AnalysisPipeline, "process_batch", raise_after_31_seconds)
    events = []
    with ThreadPoolExecutor(1) as executor, pytest.raises(AnalysisError):
        for batch in StreamWorker(parse_source(black_video), Settings(), executor).iter_batches():
            events += batch.events
    [end] = [event for event in events if event.type == "condition.end"]
    assert end.interrupted and end.time == pytest.approx(31, abs=2)
