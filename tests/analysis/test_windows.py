import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import starmap

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from streamseg import FramePosition, analyze
from streamseg.analysis.assembly import StreamContext
from streamseg.analysis.jobs import JobRunner
from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.analysis.tagging.builtin_descriptor import BUILTIN_DESCRIPTOR
from streamseg.analysis.windows import activities
from streamseg.core.settings import AnalysisSettings
from streamseg.core.tags import Codebook, Tag
from streamseg.imaging.downscaling import Downscaler, FrameSample
from tests.support.camera_footage import generate_activity_frames
from tests.support.cli import run_streamseg
from tests.support.events import (
    assert_coherent,
    filter_events,
    get_boundary_frames,
    get_frame_labels,
    run_segmenter,
)
from tests.support.video import generate_shots, write_video

FPS = 5
PLAN = [("empty", 14), ("wave", 33), ("walk", 21), ("empty", 9), ("wave", 16)]
CAMERA = {"profile": "camera", "window": 20}


@pytest.fixture(scope="module")
def frames():
    return list(generate_activity_frames(PLAN, FPS))


def process_frames(pipeline, frames):
    downscale = partial(Downscaler().downscale_array, format="rgb24")
    thumbnails = (downscale(frame)._replace(detail=downscale(frame, size=(320, 180))) for frame in frames)
    samples = (FrameSample(FramePosition(index, index / FPS), t) for index, t in enumerate(thumbnails))
    return [event for sample in samples for event in pipeline.process_batch([sample])]


def list_label_changes(labels):
    return [frame for frame in range(1, len(labels)) if labels[frame] != labels[frame - 1]]


def test_activities_keep_their_labels_across_windows_and_on_return(frames):
    events = run_segmenter(frames, FPS, **CAMERA)
    assert_coherent(events)
    labels = get_frame_labels(events)
    assert list_label_changes(labels) == pytest.approx([70, 235, 340, 385], abs=2)
    assert [labels[second * FPS] for second in (5, 30, 60, 72, 85)] == ["a1", "a2", "a3", "a1", "a2"]


@pytest.mark.parametrize("activity", ["empty", "walk", "crowd"])
def test_one_activity_is_one_label(activity):
    assert set(
        get_frame_labels(run_segmenter(generate_activity_frames([(activity, 70)], FPS), FPS, **CAMERA))
    ) == {"a1"}


def test_an_action_has_one_label_wherever_it_happens():
    frames = list(generate_activity_frames([("empty", 6), ("wave", 12), ("empty", 6)], FPS))
    empty, waving = frames[0].astype(int), np.array(frames[30:90])
    figure = np.roll(waving < 30, (40, 150), (1, 2))
    frames += [*np.where(figure, 15, empty).astype(np.uint8), *frames[:30]]
    labels = get_frame_labels(run_segmenter(frames, FPS, **CAMERA))
    assert [labels[second * FPS] for second in (3, 12, 21, 30, 40)] == ["a1", "a2", "a1", "a2", "a1"]


def test_the_empty_view_has_one_label_in_wind_and_changing_light():
    rng = np.random.default_rng(0)

    def disturb(index, frame):
        frame = frame * (1 - index / 500)
        frame[:60] += (1 + 0.5 * np.sin(index / 20)) * gaussian_filter(
            rng.normal(0, 60, (60, 320, 1)), (1, 1, 0)
        )
        return frame.clip(0, 255).astype(np.uint8)

    frames = starmap(disturb, enumerate(generate_activity_frames([("empty", 50)], FPS)))
    assert set(get_frame_labels(run_segmenter(frames, FPS, **CAMERA))) == {"a1"}


def test_labels_mean_the_same_after_a_restart(frames):
    learned = Codebook(descriptor=BUILTIN_DESCRIPTOR.name)
    pipeline = AnalysisPipeline("camera", AnalysisSettings(**CAMERA), StreamContext(learned=learned))
    process_frames(pipeline, frames)
    pipeline.flush()
    learned.tags = [change for change in pipeline.take_changes() if isinstance(change, Tag)]
    learned.last_numbers = {"a": 3, "t": 1}
    restarted = AnalysisPipeline("camera", AnalysisSettings(**CAMERA), StreamContext(learned=learned))
    later = generate_activity_frames([("walk", 12), ("jump", 12), ("wave", 12)], FPS)
    assert list(dict.fromkeys(get_frame_labels(process_frames(restarted, later) + restarted.flush()))) == [
        "a3",
        "a4",
        "a2",
    ]


def test_labelled_recordings_name_activities(frames, tmp_path):
    for activity in ("wave", "walk"):
        (tmp_path / "examples" / activity).mkdir(parents=True)
        write_video(
            tmp_path / "examples" / activity / "one.mp4",
            generate_activity_frames([("empty", 4), (activity, 12)], FPS),
            FPS,
        )
    assert (
        run_streamseg(
            "learn", "--profile=camera", tmp_path / "examples", "-o", tmp_path / "codebook"
        ).returncode
        == 0
    )
    events = analyze(
        write_video(tmp_path / "day.mp4", frames, FPS), profile="camera", codebook=tmp_path / "codebook"
    )
    names = [segment.name for event in filter_events(events, "window.segments") for segment in event.segments]
    assert names == [None, "wave", "walk", "walk", None, "wave"]


@pytest.mark.parametrize("window", [60, 7, 2])
def test_broadcast_labels_change_only_between_scenes_or_shots(window):
    events = run_segmenter(
        generate_shots([31] * 11, scenes=[0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 0], size=(192, 108)), window=window
    )
    assert_coherent(events)
    labels = get_frame_labels(events)
    assert set(list_label_changes(labels)) <= set(get_boundary_frames(events))
    if window > 2:
        assert list_label_changes(labels) == [124, 248]
        assert labels[0] == labels[-1]


def test_overload_coarsens_windows_and_counts_them(frames):
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(release.wait, 60)
        pipeline = AnalysisPipeline(
            "camera", AnalysisSettings(**CAMERA), StreamContext(runner=JobRunner(pool, waits=False))
        )
        events = process_frames(pipeline, frames)
        assert pipeline.coarsened_count == 3
        release.set()
        events += pipeline.flush()
    assert_coherent(events)
    labels = get_frame_labels(events)
    assert (labels[30 * FPS], labels[70 * FPS]) == ("a2", None)


def test_a_failed_job_costs_one_windows_detail(frames, monkeypatch, caplog):
    real, calls = activities.resegment, []

    def fail_once(*arguments, **options):
        calls.append(None)
        if len(calls) == 2:
            raise MemoryError
        return real(*arguments, **options)

    monkeypatch.setattr(activities, "resegment", fail_once)
    events = run_segmenter(frames, FPS, **CAMERA)
    assert_coherent(events)
    assert [frame for frame, label in enumerate(get_frame_labels(events)) if label is None] == list(
        range(100, 200)
    )
    assert "MemoryError" in caplog.text
