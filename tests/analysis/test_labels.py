"""Labels of shots and alerts, with a text model that recognises colours."""

import csv
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

import streamseg
from streamseg.analysis.labelling import requests
from streamseg.analysis.labelling.attempts import MAX_BURST_COUNT
from streamseg.analysis.labelling.crop import crop_object
from streamseg.analysis.labelling.inference_queue import MAX_LIVE_JOB_COUNT, InferenceQueue, Priority
from streamseg.analysis.labelling.tag_cache import ShotResult, TagLabelCache
from streamseg.core.changes import Embedding
from streamseg.core.events import get_event_position
from streamseg.core.settings import Settings
from streamseg.core.sources import parse_source
from streamseg.core.state import StreamState
from streamseg.core.stats import StreamStats
from streamseg.core.text_model import Classification
from streamseg.imaging.source_frame import SourceFrame
from streamseg.outputs.metrics import Metrics
from streamseg.runtime.streams.worker import StreamWorker
from streamseg.storage.journal.event_log import EventLog
from streamseg.workflows.shots import iter_file_batches
from tests.support.camera_footage import generate_activity_frames
from tests.support.cli import run_streamseg
from tests.support.events import assert_coherent, filter_events, run_segmenter, strip_epoch
from tests.support.text_model import COLORS, install_text_model, tint_frame
from tests.support.video import generate_shots, write_video

CAMERA = {"profile": "camera", "descriptor": "colours"}
RED, BLUE = (230, 20, 20), (20, 20, 230)


@pytest.fixture
def model(tmp_path, monkeypatch):
    model = install_text_model(tmp_path / "plugin", monkeypatch)
    yield model
    model.gate.set()


def generate_tinted_shots(lengths, scenes=None):
    scenes = scenes or range(len(lengths))
    frame_scenes = np.repeat(scenes, lengths)
    frames = generate_shots(lengths, scenes=scenes)
    return [tint_frame(f, COLORS[scene % 3]) for f, scene in zip(frames, frame_scenes, strict=True)]


def generate_visits(seconds, visits):
    """Each visit is (colour, start time, top row): a box that enters at the left, and crosses in 8 s."""
    for index, frame in enumerate(generate_activity_frames([("empty", seconds)])):
        frame[:] = frame[..., 1:2] // 2 + frame // 2  # desaturated, so that no colour word fits
        for color, start_time, top in visits:
            if (right := round((index / 10 - start_time) * 44)) > 0:
                frame[top : top + 44, max(0, right - 30) : right] = color
        yield frame


def list_labels(events, event_type="shot.label"):
    return [(event.label, event.verified) for event in filter_events(events, event_type)]


def test_each_shot_of_a_file_gets_one_label_from_decoded_pixels(model, tmp_path):
    video = write_video(tmp_path / "tv.mp4", generate_tinted_shots([30, 8, 30, 12]))
    batches = list(iter_file_batches(parse_source(video), Settings(descriptor="colours"), 2))
    events = [event for batch in batches for event in batch.events]
    assert_coherent(events)
    labels = filter_events(events, "shot.label")
    expected = [(0, "red"), (30, "green"), (38, "blue"), (68, "red")]
    assert [(event.frame, event.label) for event in labels] == expected
    assert model.image_shapes == [(180, 320, 3)] * 4
    assert [c.shot for batch in batches for c in batch.changes if isinstance(c, Embedding)] == [0, 1, 2, 3]
    assert strip_epoch(streamseg.analyze(video, descriptor="colours")) == strip_epoch(events)
    shots = streamseg.shots(video, descriptor="colours", labels={"grass": "a green field"})
    assert [shot.label for shot in shots] == [None, "grass", None, None]


def test_a_black_frame_is_not_classified(model):
    frames = [np.zeros((180, 320, 3), np.uint8)] * 20 + generate_tinted_shots([40])
    labels = filter_events(run_segmenter(frames, descriptor="colours"), "shot.label")
    assert labels[-1].label == "red"
    assert len(model.image_shapes) == 1


def test_a_well_known_tag_reuses_its_label(model):
    scenes = [0, 1] * 6
    events = run_segmenter(generate_tinted_shots([20] * 12, scenes), descriptor="colours")
    labels = sorted((event.shot, event.label) for event in filter_events(events, "shot.label"))
    assert labels == [(shot, COLORS[scene]) for shot, scene in enumerate(scenes)]
    assert 6 <= len(model.image_shapes) <= 8


@pytest.mark.parametrize(
    ("label", "vector", "expected_count"), [("a", [1, 0], 9), ("b", [1, 0], 0), ("a", [0, 1], 0)]
)
def test_reuse_needs_agreement_and_is_checked_again(label, vector, expected_count):
    cache = TagLabelCache()
    for name, values in (("a", [1, 0]), (label, vector), ("a", [1, 0])):
        assert cache.reuse_result("t1") is None
        cache.add_result("t1", ShotResult(np.array(values, np.float32), Classification(name, 1)))
    assert sum(cache.reuse_result("t1") is not None for _ in range(20)) == expected_count


def test_each_object_of_an_incident_adds_its_label(model, tmp_path):
    video = write_video(tmp_path / "yard.mp4", generate_visits(20, [(RED, 4, 20), (BLUE, 8, 115)]), fps=10)
    zones = {"road": {"polygon": [[0.3, 0.6], [1, 0.6], [1, 1], [0.3, 1]]}}
    batches = list(iter_file_batches(parse_source(video), Settings().updated(**CAMERA, zones=zones), 1))
    events = [event for batch in batches for event in batch.events]
    ids = {e.zone: f"{e.epoch}-{e.seq}" for e in filter_events(events, "condition.start") if e.label_pending}
    labels = filter_events(events, "condition.label")
    expected = [(None, "person"), (None, "vehicle"), ("road", "vehicle")]
    assert [(e.zone, e.label, e.incident) for e in labels] == [(*row, ids[row[0]]) for row in expected]
    embeddings = [c for batch in batches for c in batch.changes if isinstance(c, Embedding) and c.incident]
    assert [embedding.incident.zone for embedding in embeddings] == [None, "road"]
    assert len(model.image_shapes) <= 1 + MAX_BURST_COUNT

    state = StreamState()
    for event in events[: labels[1].seq + 1]:
        state.apply_event(event)
    current_labels = filter_events(state.list_current_events(), "condition.label")
    assert (current_labels, state.shot_label.shot) == (labels[:2], 0)


def test_a_blocked_model_delays_no_live_event(model, monkeypatch):
    monkeypatch.setattr(requests, "TIMEOUT_SECONDS", 0.0)
    model.gate.clear()
    events = run_segmenter(generate_visits(15, [(RED, 4, 20)]), 10, wait=False, **CAMERA)
    assert list_labels(events) == list_labels(events, "condition.label") == [(None, False)]
    [label], [end] = filter_events(events, "condition.label"), filter_events(events, "condition.end")
    assert label.seen_frame < end.frame - 30


def test_a_stop_emits_the_pending_labels(model):
    model.gate.clear()
    events = run_segmenter(generate_visits(6, [(BLUE, 4, 115)]), 10, wait=False, **CAMERA)
    assert list_labels(events) == list_labels(events, "condition.label") == [(None, False)]


def test_a_failing_model_gives_unverified_labels(model):
    model.error = RuntimeError("out of memory")
    events = run_segmenter(generate_tinted_shots([20, 20]), descriptor="colours")
    assert list_labels(events) == [(None, False)] * 2


def test_a_failure_for_a_second_object_is_reported_once(model):
    segmenter, events = streamseg.Segmenter(**CAMERA), []
    for index, frame in enumerate(generate_visits(14, [(BLUE, 4, 115), (RED, 8, 20)])):
        model.error = RuntimeError("out of memory") if index >= 80 else None
        events += segmenter.push(frame, index / 10)
    assert list_labels(events, "condition.label") == [("vehicle", True), (None, False)]


def test_crash_recovery_emits_the_pending_labels(model):
    events = run_segmenter(generate_visits(6, [(BLUE, 4, 115)]), 10, **CAMERA)
    [start], state = filter_events(events, "condition.start"), StreamState()
    for event in (events[0], start):
        state.apply_event(event)
    state = msgspec.json.decode(msgspec.json.encode(state), type=StreamState)
    shot_label, label, end, *_ = state.close_interrupted("stream")
    assert (shot_label.shot, shot_label.verified, end.type) == (0, False, "condition.end")
    assert (label.incident, label.verified) == (f"{start.epoch}-{start.seq}", False)
    assert get_event_position(label) == get_event_position(start)


def test_shed_inferences_and_labels_reach_the_metrics(model, tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "TIMEOUT_SECONDS", 0.0)
    video = write_video(tmp_path / "tv.mp4", generate_tinted_shots([20]))
    with ThreadPoolExecutor(1) as executor:
        worker = StreamWorker(parse_source(video), Settings(descriptor="colours", realtime=True), executor)
        metrics = Metrics(lambda: [worker.stats, StreamStats("idle")], EventLog(max_uncommitted_count=0))
        for batch in worker.iter_batches():
            metrics.write(batch.events)
    lines = metrics.render().decode().splitlines()
    assert 'streamseg_labels_shed_total{stream="tv"} 1.0' in lines
    assert 'streamseg_labels_total{label="",stream="tv",subject="shot",verified="false"} 1.0' in lines


def test_the_queue_runs_alerts_first_and_sheds_the_oldest_shot():
    queue, gate, started, order = InferenceQueue(), threading.Event(), threading.Event(), []
    queue.submit_job(lambda: (started.set(), gate.wait(30)), Priority.SHOT)
    assert started.wait(30)

    def submit_job(name, priority, *deadline):
        return queue.submit_job(lambda: order.append(name), priority, *deadline)

    file_future = submit_job("file", Priority.FILE)
    shot_futures = [submit_job(index, Priority.SHOT) for index in range(MAX_LIVE_JOB_COUNT - 1)]
    expired_future = submit_job("expired", Priority.SHOT, time.monotonic() - 1)
    submit_job("alert", Priority.ALERT)
    gate.set()
    file_future.result(30)
    assert order == ["alert", *range(1, MAX_LIVE_JOB_COUNT - 1), "file"]
    assert shot_futures[0].cancelled()
    assert expired_future.cancelled()


def test_a_crop_is_square_and_inside_the_frame():
    image = np.zeros((200, 400, 3), np.uint8)
    image[100:, 380:] = 255
    crop = crop_object(SourceFrame.from_rgb(image), (0.95, 0.5, 1, 1))
    assert np.array_equal(crop, image[70:, 270:])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": {"cat": "a cat"}}, "labels need a descriptor with a text model"),
        ({"descriptor": "colours", "label_presets": ["zoo"]}, "no preset 'zoo'; the presets are broadcast"),
        ({"labels": {"a/b": "a cat"}}, "the label name 'a/b' is invalid"),
        ({"labels": {"cat": " "}}, "labels.cat: the prompt is empty"),
    ],
)
def test_invalid_label_settings_are_rejected(model, settings, message):
    with pytest.raises(streamseg.UsageError, match=message):
        streamseg.Segmenter(**settings)


def test_labels_reach_the_console_and_the_exports(model, tmp_path):
    video = write_video(tmp_path / "yard.mp4", generate_visits(8, [(RED, 4, 20)]), fps=10)
    names = ("a.csv", "a.conditions.csv", "a.edl", "a.otio", "a.vtt")
    exports = [argument for name in names for argument in ("--export", tmp_path / name)]
    labels = ["--label", "fox=a red fox", "--label", "yard=a yard"]
    result = run_streamseg("run", video, "--profile", "camera", "--descriptor", "colours", *labels, *exports)
    assert "shows fox, score" in result.stdout
    assert "shows yard, score" in result.stdout
    shots, conditions, edl, otio, chapters = ((tmp_path / name).read_text() for name in names)
    assert [row["Label"] for row in csv.DictReader(shots.splitlines())] == ["yard"]
    assert [row["Labels"] for row in csv.DictReader(conditions.splitlines())] == ["fox"]
    assert "* COMMENT: t1: yard" in edl
    assert "activity: fox" in edl
    assert (
        json.loads(otio)["tracks"]["children"][0]["children"][0]["metadata"]["streamseg"]["label"] == "yard"
    )
    assert "t1: yard" in chapters
