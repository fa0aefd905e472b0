"""Which files in `clips/` are deleted, and when."""

import logging
import os
import shutil
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamseg.core.stats import StreamStats
from streamseg.media.record.mp4 import CopiedPacket
from streamseg.runtime.recording import clip_muxer
from streamseg.runtime.recording.clip_muxer import ClipFile, ClipMuxer
from streamseg.storage.incidents.clips import RESERVED_BYTES, ClipMetadata, ClipStore
from streamseg.storage.journal.entries import RetentionPolicy
from tests.support.cli import run_streamseg
from tests.support.video import generate_shots, write_video

CLIP_BYTES = 1000


def write_clip(state_directory, age_days):
    store, incident_id = ClipStore(state_directory, RetentionPolicy(1, 1)), f"0123456789abcdef-{age_days}"
    path = store.get_path("door", incident_id)
    store.write_metadata(path, ClipMetadata("door", {incident_id: 0.0}))
    return write_file(path, age_days)


def write_file(path, age_days, data=bytes(CLIP_BYTES)):
    path.write_bytes(data)
    os.utime(path, (0, time.time() - age_days * 86_400))
    return path


def apply_retention(state_directory):
    store = ClipStore(state_directory, RetentionPolicy(30, 100))
    store.load_index()
    return store.apply_retention()


def mock_disk(monkeypatch, clip_directory, *, clip_free_bytes, other_free_bytes):
    """`clip_free_bytes` is the free space of `clip_directory` with its current clips."""

    def count_clip_bytes():
        return sum(path.stat().st_size for path in clip_directory.glob("*.mp4"))

    def get_disk_usage(path):
        is_clip_disk = Path(path).resolve() == clip_directory.resolve()
        return SimpleNamespace(
            total=10**12, free=capacity - count_clip_bytes() if is_clip_disk else other_free_bytes
        )

    capacity = clip_free_bytes + count_clip_bytes()
    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)


def test_only_a_run_that_records_applies_retention(tmp_path):
    video = write_video(tmp_path / "tv.mp4", generate_shots([10], size=(160, 90)))
    paths = [write_clip(tmp_path, 60), write_clip(tmp_path, 1), write_clip(tmp_path, 2).with_suffix(".json")]
    paths[2].with_suffix(".mp4").unlink()
    arguments = ["run", video, "--state", tmp_path]
    assert run_streamseg(*arguments).returncode == 0
    assert [path.exists() for path in paths] == [True, True, True]
    assert run_streamseg(*arguments, "--record").returncode == 0
    assert [path.exists() for path in paths] == [False, True, False]


@pytest.mark.parametrize(
    ("clip_free_bytes", "state_free_bytes", "expected"),
    [(10**11, 0, [True, True, True]), (RESERVED_BYTES - 1500, 10**11, [False, False, True])],
)
def test_free_space_is_that_of_the_clips_volume(
    tmp_path, monkeypatch, caplog, clip_free_bytes, state_free_bytes, expected
):
    (volume := tmp_path / "volume").mkdir()
    (tmp_path / "clips").symlink_to(volume)
    paths = [write_clip(tmp_path, age_days) for age_days in (3, 2, 1)]
    mock_disk(monkeypatch, volume, clip_free_bytes=clip_free_bytes, other_free_bytes=state_free_bytes)
    assert apply_retention(tmp_path) is None
    assert [path.exists() for path in paths] == expected
    assert [path.name not in caplog.text for path in paths] == expected


def test_clips_are_kept_if_deleting_them_cannot_restore_the_reserve(tmp_path, monkeypatch):
    paths = [write_clip(tmp_path, age_days) for age_days in (60, 2, 1)]
    mock_disk(monkeypatch, tmp_path / "clips", clip_free_bytes=0, other_free_bytes=0)
    assert "reserved for the journal" in apply_retention(tmp_path)
    assert [path.exists() for path in paths] == [False, True, True]


def test_size_limit_logs_deletions_and_deletes_nothing_in_vain(tmp_path, caplog):
    caplog.set_level(logging.INFO, "streamseg")
    older, newer = write_clip(tmp_path, 2), write_clip(tmp_path, 1)
    store = ClipStore(tmp_path, RetentionPolicy(30, 2.5 * CLIP_BYTES / 1e6))
    store.load_index()
    assert "keep_clip_megabytes" in store.apply_retention(3 * CLIP_BYTES) and older.exists()
    assert store.apply_retention(CLIP_BYTES) is None
    assert (older.exists(), newer.exists(), older.name in caplog.text) == (False, True, True)


def test_unrelated_files_stay_and_a_clip_without_metadata_expires(tmp_path):
    write_clip(tmp_path, 60).with_suffix(".json").unlink()
    write_clip(tmp_path, 61).with_suffix(".json").write_text("{")
    names = {"notes.json", "holiday.mp4", "trip_2024-12.mp4", "trip_2024-12.json"}
    for name in names:
        write_file(tmp_path / "clips" / name, 60, b'{"note": 1}'.ljust(CLIP_BYTES))
    (tmp_path / "clips" / "door_0123456789abcdef-9.mp4").mkdir()
    assert apply_retention(tmp_path) is None
    assert {path.name for path in (tmp_path / "clips").iterdir() if path.is_file()} == names


def test_failed_clip_releases_its_space_before_its_condition_ends(tmp_path, monkeypatch):
    def create_muxer(path, *_):
        file = path.open("wb")
        return SimpleNamespace(write_packets=lambda packets: file.write(packets[0].data), close=file.close)

    monkeypatch.setattr(clip_muxer, "Mp4Writer", create_muxer)
    store = ClipStore(tmp_path, RetentionPolicy(30, 1.5 * CLIP_BYTES / 1e6))
    endless, other = (ClipFile(StreamStats(name), store.get_path(name, "1"), (2, 2)) for name in "ab")
    packets = [CopiedPacket(None, bytes(CLIP_BYTES), 0, 0, 1, True, True)]
    with closing(ClipMuxer(store)) as writer:
        for clip in (endless, endless, other):
            writer.submit_packets(clip, packets, {"1": 0.0}, is_last=clip is other)
    assert (endless.stats.clips_dropped, other.stats.clips_dropped) == (1, 0)
    assert store.get_location("b", "1").path.stat().st_size == CLIP_BYTES
