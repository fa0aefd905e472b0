"""Times storage and the `tags` commands with 20,000 generated tags: python -m tests.benchmarks.tag_storage"""

import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from streamseg.core.tags import REGION_COUNT, ShotRecord, Tag
from streamseg.imaging.jpeg import encode_jpeg
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.queries import read_tag_summaries
from tests.support.cli import run_streamseg
from tests.support.video import generate_shots

TAG_COUNT = 20_000
COMMIT_COUNT = 200
SEQUENCE = np.random.default_rng(0).normal(size=(REGION_COUNT, 192))
THUMBNAIL = encode_jpeg(generate_shots([1], size=(128, 72))[0])


@contextmanager
def print_duration(label, repeat_count=1):
    start = time.perf_counter()
    yield
    print(f"{label:24} {(time.perf_counter() - start) * 1000 / repeat_count:8.1f} ms")


def create_changes(shot):
    """One tag in ten has eight prototypes, and the others have one."""
    id, members = f"t{shot % TAG_COUNT + 1}", [SEQUENCE] * (1 if shot % 10 else 8)
    yield "tv", Tag(id=id, centroid=SEQUENCE, centroids=members, count=len(members), thumbnail=THUMBNAIL)
    positions = {"start_frame": shot, "end_frame": shot + 1, "start_time": shot, "end_time": shot + 1}
    yield (
        "tv",
        ShotRecord(
            stream="tv", source="tv", shot=shot, tag=id, sequence=SEQUENCE, thumbnail=THUMBNAIL, **positions
        ),
    )


def run_benchmark(directory):
    with closing(StateStore(directory)) as store:
        store.add_changes(change for shot in range(TAG_COUNT) for change in create_changes(shot))
        store.commit()
    with print_duration("open"):
        store = StateStore(directory)
    with closing(store):
        with print_duration("load tags"):
            store.load_tags("tv")
        with print_duration("summaries (/api/tags)"):
            store.read(read_tag_summaries, "tv")
        with print_duration("commit", COMMIT_COUNT):
            for shot in range(TAG_COUNT, TAG_COUNT + COMMIT_COUNT):
                store.add_changes(create_changes(shot))
                store.commit()
    sheet = ("sheet", directory / "sheet.jpg")
    for arguments in (("list",), sheet, (*sheet, "--top", "20"), ("name", "t1", "studio")):
        with print_duration(" ".join(argument for argument in arguments if isinstance(argument, str))):
            run_streamseg("tags", *arguments, "--state", directory).check_returncode()


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        run_benchmark(Path(temporary_directory))
