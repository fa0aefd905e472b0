"""How format_2/ was written, from the repository's root, with the Python of an installation of 86ac71f:

    python tests/compatibility/write_format_2_fixtures.py

Later versions must open these files, so never rewrite them with a later version.
"""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from videos import CAMERA_OPTIONS, write_videos

from streamseg.media.synthetic import Scene, encode_video, generate_program

FIXTURES = Path(__file__).resolve().parent / "format_2"


STATE = ("--state", "state")
ARCHIVE = ("--state", "index")
TAGS = ("--codebook", "tags.codebook")
ACTIVITIES = ("--codebook", "activities.codebook")


def run_command(*arguments):
    command = [sys.executable, "-m", "streamseg", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_archive():
    """It is a fixture too, because the index identifies a file by its bytes."""
    Path("archive").mkdir()
    for name, scenes in (("first.mp4", [0, 1]), ("second.mp4", [2, 3])):
        encode_video(Path(name), generate_program([30, 30], scenes, size=(160, 90)))
    options = "-map 0 -map 1 -c:v libx264 -crf 32 -program program_num=3:st=0 -program program_num=7:st=1"
    inputs = ("-i", "first.mp4", "-i", "second.mp4")
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *options.split(), "archive/mux.ts"], check=True)
    run_command("index", "archive", "--program", "7", *ARCHIVE)


def write_state():
    frames = [Scene(4, (160, 90)).render_frame(0) for _ in range(200)]
    for step, frame in enumerate(frames[100:160]):  # a visitor
        frame[40:75, 10 + 2 * step : 24 + 2 * step] = 255
    encode_video(Path("yard.mp4"), frames, 10)
    run_command("run", "yard.mp4", *CAMERA_OPTIONS, "--record", "--record-after", "1", *STATE)
    run_command("run", "news.mp4", *STATE)
    run_command("run", "door.mp4", *CAMERA_OPTIONS, *STATE)
    run_command("tags", "name", "news/t2", "Météo", *STATE)
    run_command("tags", "merge", "news/t4", "news/t2", *STATE)
    run_command("tags", "move", "news/6", "news/t1", *STATE)
    run_command("tags", "name", "door/a1", "empty yard", *STATE)


def write_codebooks():
    run_command("learn", "examples", "news.mp4", "--out", TAGS[1])
    run_command("tags", "name", "c2", "Météo", *TAGS)
    run_command("tags", "merge", "c4", "c2", *TAGS)
    run_command("learn", "--profile", "camera", "activities", "--out", ACTIVITIES[1])


def copy_fixtures():
    for directory in (STATE[1], ARCHIVE[1]):
        with closing(sqlite3.connect(f"{directory}/journal.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for directory in (STATE[1], ARCHIVE[1], "archive"):
        shutil.copytree(directory, FIXTURES / directory, ignore=shutil.ignore_patterns("lock"))
    for path in (TAGS[1], ACTIVITIES[1]):
        shutil.copyfile(path, FIXTURES / path)


def write_expected_output():
    commands = {
        "state_events": ("events", *STATE),
        "state_raw_events": ("events", "--raw", *STATE),
        "state_tags": ("tags", "list", *STATE),
        "index_tags": ("tags", "list", *ARCHIVE),
        "codebook_tags": ("tags", "list", *TAGS),
        "activities_tags": ("tags", "list", *ACTIVITIES),
    }
    (FIXTURES / "expected").mkdir()
    for name, arguments in commands.items():
        (FIXTURES / f"expected/{name}.jsonl").write_text(run_command(*arguments, "--json"))


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        write_videos(Path(), generate_program, encode_video)
        write_archive()
        write_state()
        write_codebooks()
        copy_fixtures()
        write_expected_output()
