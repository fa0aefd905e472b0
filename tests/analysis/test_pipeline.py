"""What holds for every list of stages."""

from itertools import batched

import pytest

from streamseg.analysis.pipeline import AnalysisPipeline
from streamseg.core.settings import AnalysisSettings
from tests.support.camera_footage import generate_activity_frames
from tests.support.events import strip_epoch
from tests.support.media import read_samples
from tests.support.video import generate_shots, write_video


def generate_program():
    shots = generate_shots([40, 9, 60, 35, 50, 70], scenes=[0, 1, 0, 2, 1, 0])
    return [*shots[:144], *[shots[0] * 0] * 60, *shots[144:], *[shots[-1]] * 70]


@pytest.mark.parametrize("profile", ["broadcast", "camera"])
def test_events_do_not_depend_on_the_batch_size(tmp_path, profile):
    frames = generate_program()
    if profile == "camera":
        frames = [
            *generate_activity_frames([("empty", 5), ("walk", 6), ("empty", 4)], 25, (320, 180)),
            *frames,
        ]
    samples = read_samples(write_video(tmp_path / "video.mp4", frames), profile=profile)

    def list_events(batch_size):
        pipeline = AnalysisPipeline("tv", AnalysisSettings(profile=profile, window=4, freeze_after=2))
        batches = batched(samples, batch_size, strict=False)
        events = [event for batch in batches for event in pipeline.process_batch(batch)]
        return strip_epoch(events + pipeline.flush())

    expected = list_events(1)
    assert {"shot.end", "condition.start", "window.segments"} <= {event.type for event in expected}
    for batch_size in (7, 64, len(samples)):
        assert list_events(batch_size) == expected
