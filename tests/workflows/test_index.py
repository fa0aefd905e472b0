"""`index`, on real files."""

import gc
import json
import os
import pty
import shutil
import signal
import subprocess
from contextlib import closing, suppress

import msgspec
import pytest

from streamseg.config.shards import Shard
from streamseg.core.settings import Settings
from streamseg.core.state import StreamState
from streamseg.runtime.streams.worker import StreamWorker
from streamseg.storage.journal.database import open_read_only
from streamseg.storage.journal.entries import RetentionPolicy
from streamseg.storage.journal.retention import SizeLimit
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.library import read_library
from streamseg.workflows import index_scan
from streamseg.workflows.index import index_paths
from tests.support.cli import run_streamseg, start_streamseg, write_three_shots
from tests.support.video import generate_shots, write_video


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    one_shot = write_video(directory / "one.mp4", generate_shots([15], seed=5))
    return {3: write_three_shots(directory / "three.mp4"), 1: one_shot}


class Archive:
    def __init__(self, directory, videos):
        self.root, self.state, self._videos = directory / "archive", directory / "state", videos

    def add_video(self, name, shot_count=3):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(self._videos[shot_count], path)

    def update_index(self, *, prune=False, shard=(0, 1), **settings):
        summary, self.exit_status = index_paths(
            [self.root],
            self.state,
            Settings(**settings),
            Shard(*shard),
            prune=prune,
            on_progress=lambda *_: None,
        )
        return {name: count for name, count in msgspec.structs.asdict(summary).items() if count}

    def get_shot_starts(self):
        starts = {}
        for shot in read_library(None, self.state).shots:
            starts.setdefault(os.path.relpath(shot.source, self.root), []).append(shot.start_frame)
        return starts


@pytest.fixture
def archive(tmp_path, videos):
    return Archive(tmp_path, videos)


def test_a_tree_is_indexed_once_and_an_unreadable_video_is_reported(archive, monkeypatch, caplog):
    archive.add_video("2025/news.mp4")
    archive.add_video("2026/news.MP4", 1)
    archive.add_video(".trash/old.mp4")
    (archive.root / "notes.txt").write_text("text")
    (archive.root / "broken.mp4").write_text("text")
    (archive.root / "2025/parent").symlink_to(archive.root)
    (archive.root / "loop.mp4").symlink_to("loop.mp4")
    (archive.root / "link.mp4").symlink_to("2025/news.mp4")
    os.mkfifo(archive.root / "pipe.ts")
    assert (archive.update_index(), archive.exit_status) == ({"added": 2, "failed": 1, "shots": 4}, 1)
    assert "broken.mp4" in caplog.text
    assert archive.get_shot_starts() == {"2025/news.mp4": [0, 30, 55], "2026/news.MP4": [0]}
    assert len({shot.stream for shot in read_library(None, archive.state).shots}) == 2
    monkeypatch.delattr(index_scan, "compute_content_digest")
    assert archive.update_index() == {"unchanged": 2, "failed": 1}


def test_changed_content_or_settings_replace_all_shots(archive):
    path = archive.add_video("news.mp4")
    archive.update_index()
    path.touch()
    assert archive.update_index(timeout=3) == {"unchanged": 1}
    assert archive.update_index(end=1.0) == {"updated": 1, "shots": 1}
    assert archive.update_index() == {"updated": 1, "shots": 3}
    size, status = path.stat().st_size, path.stat()
    archive.add_video("news.mp4", 1)
    os.truncate(path, size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert archive.update_index() == {"updated": 1, "shots": 1}
    assert archive.get_shot_starts() == {"news.mp4": [0]}
    assert [tag.count for tag in read_library(None, archive.state).tags if "/t" in tag.id] == [1]


def test_a_name_survives_a_new_analysis(archive):
    archive.add_video("news.mp4")
    archive.update_index()
    shot = read_library(None, archive.state).shots[0]
    result = run_streamseg("tags", "name", f"{shot.stream}/{shot.tag}", "studio", "--state", archive.state)
    assert result.returncode == 0, result.stderr
    assert archive.update_index(sensitivity=0.6) == {"updated": 1, "shots": 3}
    library = read_library(None, archive.state)
    assert library.shots[0].tag == shot.tag
    assert [(tag.name, tag.count) for tag in library.tags if tag.name] == [("studio", 1)]


def test_a_moved_file_is_not_analysed_again(archive):
    path = archive.add_video("news.mp4")
    archive.update_index()
    path.rename(archive.root / "renamed.mp4")
    assert archive.update_index() == {"moved": 1}
    archive.add_video("news.mp4", 1)
    assert archive.update_index() == {"added": 1, "unchanged": 1, "shots": 1}
    assert archive.get_shot_starts() == {"renamed.mp4": [0, 30, 55], "news.mp4": [0]}
    (archive.root / "renamed.mp4").replace(path)
    assert archive.update_index() == {"moved": 1}
    assert archive.get_shot_starts() == {"news.mp4": [0, 30, 55]}


def write_faststart_video(path, lengths):
    """Its index precedes its frames, so that the start of a truncated copy can be read."""
    plain_path = write_video(path.parent.with_name("plain.mp4"), generate_shots(lengths))
    path.parent.mkdir(exist_ok=True)
    options = ("-c", "copy", "-movflags", "faststart")
    subprocess.run(["ffmpeg", "-y", "-v", "error", "-i", plain_path, *options, path], check=True)
    return path.read_bytes()


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5])
def test_a_file_that_becomes_unreadable_keeps_its_shots(archive, fraction):
    data = write_faststart_video(path := archive.root / "news.mp4", [30, 25, 20])
    archive.update_index()
    path.write_bytes(data[: int(fraction * len(data))])
    assert (archive.update_index(), archive.exit_status) == ({"failed": 1}, 1)
    assert archive.update_index() == ({"unchanged": 1} if fraction == 0.5 else {"failed": 1})
    assert archive.get_shot_starts() == {"news.mp4": [0, 30, 55]}


def test_a_file_that_is_corrupted_in_the_middle_keeps_its_shots(archive):
    data = write_faststart_video(path := archive.root / "news.mp4", [30, 25, 80])
    archive.update_index()
    quarter = len(data) // 4
    path.write_bytes(data[:quarter] + bytes(quarter) + data[2 * quarter :])
    assert archive.update_index() == {"failed": 1}
    assert archive.get_shot_starts() == {"news.mp4": [0, 30, 55]}


def test_a_damaged_file_is_indexed_once_with_what_was_read(archive, caplog):
    data = write_faststart_video(path := archive.root / "news.mp4", [30, 30, 60])
    path.write_bytes(data[: int(0.7 * len(data))])
    assert (archive.update_index(), archive.exit_status) == ({"failed": 1, "shots": 3}, 1)
    assert "the part that was read is indexed" in caplog.text
    assert (archive.update_index(), archive.exit_status) == ({"unchanged": 1}, 0)
    assert archive.get_shot_starts() == {"news.mp4": [0, 30, 60]}
    assert archive.update_index(sensitivity=0.6) == {"failed": 1, "shots": 3}
    path.write_bytes(data)
    assert archive.update_index() == {"updated": 1, "shots": 3}


def test_each_program_of_a_multiplex_is_kept(archive, videos):
    def write_multiplex(path, second_number):
        options = (
            f"-map 0 -map 1 -c copy -program program_num=3:st=0 -program program_num={second_number}:st=1"
        )
        inputs = ("-i", videos[3], "-i", videos[1])
        subprocess.run(["ffmpeg", "-y", "-v", "error", *inputs, *options.split(), path], check=True)

    archive.root.mkdir()
    write_multiplex(path := archive.root / "mux.ts", 7)
    assert archive.update_index(program=7) == {"added": 1, "shots": 1}
    assert archive.update_index() == {"added": 1, "shots": 3}
    assert archive.update_index(program=3) == {"updated": 1, "shots": 3}  # the default program
    assert archive.update_index(program=9) == {"failed": 1}
    assert archive.update_index(program=7) == archive.update_index(program=3) == {"unchanged": 1}
    path = path.rename(archive.root / "moved.ts")
    assert archive.update_index(program=3) == {"moved": 1}
    assert archive.update_index(program=7) == {"unchanged": 1}
    assert archive.get_shot_starts() == {"moved.ts": [0, 0, 30, 55]}
    write_multiplex(path, 8)
    assert archive.update_index(program=3) == {"updated": 1, "shots": 3}
    assert archive.get_shot_starts() == {"moved.ts": [0, 30, 55]}  # program 7 no longer exists
    archive.update_index(program=8)
    path.unlink()
    (archive.root / "notes.txt").touch()
    assert archive.update_index(prune=True) == {"removed": 1}
    assert archive.get_shot_starts() == {}


def test_only_prune_removes_files_and_never_those_of_an_unmounted_disk(archive):
    deleted, unmounted = archive.add_video("deleted.mp4"), archive.add_video("disk/news.mp4", 1)
    archive.update_index()
    with closing(StateStore(archive.state)) as store:  # mounting needs root
        query = "UPDATE indexed_files SET mount_point = ? WHERE path = ?"
        store.write(lambda connection: connection.execute(query, (bytes(unmounted.parent), bytes(unmounted))))
    deleted.unlink()
    shutil.rmtree(unmounted.parent)
    assert archive.update_index(prune=True) == {"missing": 2}  # the root is empty
    unmounted.parent.mkdir()
    archive.add_video("copy.mp4", 1)
    assert archive.update_index() == {"added": 1, "missing": 2, "shots": 1}
    assert archive.update_index(prune=True) == {"unchanged": 1, "missing": 1, "removed": 1}
    assert archive.get_shot_starts() == {"disk/news.mp4": [0], "copy.mp4": [0]}


def test_retention_neither_removes_nor_counts_the_index(archive):
    for number in range(8):
        archive.add_video(f"{number}.mp4")
    archive.update_index()
    with closing(StateStore(archive.state)) as store:
        while store.remove_expired(RetentionPolicy(days=1, megabytes=1000), 2 * store.last_offset):
            pass
    with open_read_only(archive.state) as connection:
        query = "SELECT count(*) FROM {}".format
        counts = [connection.execute(query(table)).fetchone()[0] for table in ("events", "shots", "pictures")]
        assert counts == [1, 24, 24]
        assert not SizeLimit().is_exceeded(connection, 0.001)


def test_a_finished_file_leaves_nothing_in_memory(archive):
    def count_objects():
        gc.collect()
        return sum(isinstance(item, StreamWorker | StreamState) for item in gc.get_objects())

    for number in range(8):
        archive.add_video(f"{number}.mp4", 1)
    initial_count, counts = count_objects(), []

    def record_count(*_):
        counts.append(count_objects() - initial_count)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamseg.workflows.index.get_cpu_count", lambda: 1)
        patch.setattr("streamseg.workflows.index.log.info", record_count)
        archive.update_index()
    assert len(counts) == 8
    assert max(counts) <= 4  # two objects each of the file that has finished, and of the next


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_index_resumes(archive, signal_number):
    names = [archive.add_video(f"{number}.mp4").name for number in range(12)]
    environment = os.environ | {"PYTHON_CPU_COUNT": "2"}
    with start_streamseg("index", archive.root, "--state", archive.state, env=environment) as process:
        assert any("added" in line for line in process.stderr)
        process.send_signal(signal_number)
        assert process.wait() == (1 if signal_number == signal.SIGINT else -signal.SIGKILL)
    finished_count = len(archive.get_shot_starts())
    summary = archive.update_index()
    assert (summary["unchanged"], summary["added"]) == (finished_count, 12 - finished_count)
    assert archive.get_shot_starts() == {name: [0, 30, 55] for name in names}


def test_a_terminal_shows_progress(archive):
    archive.add_video("news.mp4")
    reader, terminal = pty.openpty()
    arguments, output = ("index", archive.root, "--state", archive.state, "--json"), b""
    with start_streamseg(*arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        with suppress(OSError), os.fdopen(reader, "rb", buffering=0) as file:
            while chunk := file.read(4096):
                output += chunk
        assert json.loads(process.stdout.read())["added"] == 1
    assert b"of 1 files" in output


def test_an_export_keeps_both_files_that_separate_runs_gave_one_name(archive, tmp_path):
    paths = [archive.add_video("2025/news.mp4"), archive.add_video("2026/news.mp4", 1)]
    for path in paths:
        run_streamseg("run", path, "--state", archive.state, stdout=subprocess.DEVNULL, check=True)
    events = run_streamseg("events", "--json", "--state", archive.state).stdout
    run_streamseg("export", "-", tmp_path / "{stream}.csv", input=events, check=True)
    row_counts = {path.name: len(path.read_text().splitlines()) - 1 for path in tmp_path.glob("*.csv")}
    assert row_counts == {"news.csv": 3, "news-2.csv": 1}
