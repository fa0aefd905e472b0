"""How fixtures/ was written: PYTHONPATH=CHECKOUT_OF_fc9ee5f python tests/compatibility/write_fixtures.py

Later versions must open these files, so never rewrite them with a later version.
"""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from streamseg.synthetic import encode, programme
from videos import CAMERA_OPTIONS, write_overlay_videos, write_videos

FIXTURES = Path(__file__).resolve().parent / "fixtures"
STATE = ("--state", "state")
TAGS = ("--codebook", "tags.codebook")
ACTIVITIES = ("--codebook", "activities.codebook")


def run_command(*arguments):
    command = [sys.executable, "-m", "streamseg", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_stores():
    run_command("run", "news.mp4", *STATE)
    run_command("run", "door.mp4", *CAMERA_OPTIONS, *STATE)
    run_command("tags", "name", "news/t2", "Météo", *STATE)
    run_command("tags", "merge", "news/t4", "news/t2", *STATE)
    run_command("tags", "name", "door/a1", "empty yard", *STATE)
    run_command("learn", "examples", "news.mp4", "--out", TAGS[1])
    run_command("tags", "name", "c2", "Météo", *TAGS)
    run_command("tags", "merge", "c4", "c2", *TAGS)
    run_command("learn", "--profile", "camera", "activities", "--out", ACTIVITIES[1])
    copy_fixtures("state", TAGS[1], ACTIVITIES[1])


def write_overlay_stores():
    state = ("--state", "overlay_state")
    run_command("run", "overlay.mp4", "--no-thumbnails", *state)
    run_command("tags", "name", "overlay/t5", "studio", *state)
    run_command("learn", "overlay.mp4", "--out", "overlay.codebook")
    run_command("learn", "taught", "--out", "overlay_taught.codebook")
    copy_fixtures(state[1], "overlay.codebook", "overlay_taught.codebook")


def copy_fixtures(state_directory, *codebooks):
    with closing(sqlite3.connect(f"{state_directory}/journal.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (FIXTURES / state_directory).mkdir(parents=True, exist_ok=True)
    for path in (f"{state_directory}/journal.db", *codebooks):
        shutil.copyfile(path, FIXTURES / path)


def write_expected_output():
    """The commands that modify the state directory come last."""
    commands = {
        "state_events": ("events", *STATE),
        "state_tags": ("tags", "list", *STATE),
        "state_search": ("search", "query.mp4", *STATE),
        "codebook_tags": ("tags", "list", *TAGS),
        "codebook_search": ("search", "query.mp4", *TAGS),
        "codebook_run": ("run", "news.mp4", *TAGS),
        "activities_tags": ("tags", "list", *ACTIVITIES),
        "state_run": ("run", "news.mp4", *STATE),
        "state_camera_run": ("run", "door.mp4", *CAMERA_OPTIONS, *STATE),
    }
    (FIXTURES / "expected").mkdir(exist_ok=True)
    for name, arguments in commands.items():
        (FIXTURES / f"expected/{name}.jsonl").write_text(run_command(*arguments, "--json"))


if __name__ == "__main__":
    with TemporaryDirectory() as directory, chdir(directory):
        write_videos(Path(), programme, encode)
        write_stores()
        write_expected_output()
        write_overlay_videos(Path(), programme, encode)
        write_overlay_stores()
