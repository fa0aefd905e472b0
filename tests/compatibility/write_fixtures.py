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
from videos import CAMERA_OPTIONS, write_videos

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
    with closing(sqlite3.connect("state/journal.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (FIXTURES / "state").mkdir(parents=True, exist_ok=True)
    for path in ("state/journal.db", TAGS[1], ACTIVITIES[1]):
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
