"""`streamseg.shots` with pandas."""

import pandas
import pytest

import streamseg
from streamseg.core.events import TagMerge
from streamseg.workflows import shots as shots_module
from tests.support.video import generate_shots, write_video


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    frames = generate_shots([30, 40, 25, 35], scenes=[0, 1, 0, 1])
    return write_video(tmp_path_factory.mktemp("shots") / "clip.ts", frames)


def test_records_form_a_data_frame_with_usable_sequences(video):
    table = pandas.DataFrame(streamseg.shots(video))
    starts = [event for event in streamseg.analyze(video) if event.type == "shot.start"]
    assert list(table.start_frame) == [0, 30, 70, 95]
    assert list(table.duration) == [1.2, 1.6, 1.0, 1.4]
    assert (table.start_timecode[1], table.end_timecode[1]) == ("00:00:01:05", "00:00:02:20")
    assert table.pts.notna().all()
    assert list(table.pts) == [event.pts for event in starts]
    assert list(table.tag) == ["t1", "t2", "t1", "t2"]
    first, second, third, _ = table.sequence
    assert streamseg.dtw(first, third) < streamseg.dtw(first, second)
    labels = streamseg.HarmonicKMeans(2).fit_predict(table.sequence)
    assert labels[0] == labels[2] != labels[1] == labels[3]


def test_a_later_merge_changes_the_tags_of_earlier_shots(video, monkeypatch):
    iter_file_batches = shots_module.iter_file_batches

    def iter_batches_with_merge(*arguments):
        *batches, last = iter_file_batches(*arguments)
        merge = streamseg.StreamState().create_event(
            "clip",
            TagMerge,
            streamseg.FramePosition(130, 5.2),
            seen_frame=130,
            tag="t2",
            into="t1",
            name="studio",
        )
        last.events.append(merge)
        return [*batches, last]

    monkeypatch.setattr(shots_module, "iter_file_batches", iter_batches_with_merge)
    assert [(shot.tag, shot.name) for shot in streamseg.shots(video)] == [("t1", "studio")] * 4


def test_settings_apply(video):
    assert [shot.start_frame for shot in streamseg.shots(video, min_shot=2)] == [0, 70]


def test_live_and_missing_sources_raise(video, tmp_path):
    with pytest.raises(streamseg.UsageError, match="is live"):
        streamseg.shots(video, live=True)
    with pytest.raises(streamseg.SourceError, match=r"missing\.mp4"):
        streamseg.shots(tmp_path / "missing.mp4")
