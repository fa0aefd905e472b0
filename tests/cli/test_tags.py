"""`learn`, `tags`, `--codebook` and `--state`, run as subprocesses."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import streamseg as package
from streamseg.storage.state_store import StateStore
from streamseg.storage.tags.codebook import write_codebook
from tests.support.cli import parse_events, run_streamseg
from tests.support.events import filter_events, run_segmenter
from tests.support.video import generate_shots, write_video


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("tags")
    for name in ("studio", "the pitch"):
        (data_directory / "examples" / name).mkdir(parents=True)
    write_video(data_directory / "examples/studio/one.mp4", generate_shots([30], scenes=[0]))
    Image.fromarray(generate_shots([1], scenes=[1])[0]).save(data_directory / "examples/the pitch/still.jpg")
    (data_directory / "examples/studio/.DS_Store").write_bytes(b"\0")
    write_video(data_directory / "show.mp4", generate_shots([30] * 5, scenes=[1, 0, 2, 1, 2]))
    write_video(data_directory / "tomorrow.mp4", generate_shots([30] * 3, scenes=[3, 2, 0]))
    assert (
        run_streamseg(
            "learn", data_directory / "examples", "--out", data_directory / "named.codebook"
        ).returncode
        == 0
    )
    return data_directory


def run_successfully(*arguments):
    result = run_streamseg(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def expect_usage_error(*arguments):
    result = run_streamseg(*arguments)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    return line


def collect_shot_tags(video, *options):
    events = parse_events(run_successfully("run", "--json", f"tv={video}", *options))
    return [(event["tag"], event["name"]) for event in events if event["type"] == "shot.end"]


def list_tags(*library_options):
    return [
        tuple(json.loads(line).values())
        for line in run_successfully("tags", "list", "--json", *library_options).splitlines()
    ]


def test_examples_and_stills_name_shots_and_others_stay_unnamed(data_directory):
    codebook = data_directory / "named.codebook"
    assert [name for _, name in collect_shot_tags(data_directory / "show.mp4", "--codebook", codebook)] == [
        "the pitch",
        "studio",
        None,
        "the pitch",
        None,
    ]
    events = run_segmenter(generate_shots([30], scenes=[0]), codebook=package.read_codebook(codebook))
    assert [event.name for event in filter_events(events, "shot.tag")] == ["studio", "studio"]


def test_the_number_of_tags_is_estimated_or_given(data_directory, tmp_path):
    codebook_path = tmp_path / "tags.codebook"
    run_successfully("learn", data_directory / "show.mp4", "--out", codebook_path)
    assert list_tags("--codebook", codebook_path) == [("c1", None, 2), ("c2", None, 1), ("c3", None, 2)]
    assert [
        tag for tag, _ in collect_shot_tags(data_directory / "tomorrow.mp4", "--codebook", codebook_path)
    ] == ["t1", "c3", "c2"]
    assert "--force" in expect_usage_error("learn", data_directory / "show.mp4", "--out", codebook_path)
    run_successfully("learn", data_directory / "show.mp4", "--out", codebook_path, "--force", "--tags", "2")
    assert len(list_tags("--codebook", codebook_path)) == 2


def test_codebook_is_edited_and_rendered(data_directory, tmp_path):
    library_options = ("--codebook", shutil.copy(data_directory / "named.codebook", tmp_path))
    run_successfully("tags", "sheet", tmp_path / "sheet.png", *library_options)
    cell = np.asarray(Image.open(tmp_path / "sheet.png").crop((8, 8, 232, 134)).resize((320, 180)), float)
    assert abs(cell - generate_shots([20], scenes=[0])[-1]).mean() < 12
    run_successfully("tags", "name", "studio", "Météo", *library_options)
    run_successfully("tags", "merge", "the pitch", "c1", *library_options)
    assert list_tags(*library_options) == [("c1", "Météo", 2)]
    assert collect_shot_tags(data_directory / "show.mp4", *library_options)[:2] == [("c1", "Météo")] * 2
    assert "no tag" in expect_usage_error("tags", "delete", "c9", *library_options)


def test_ids_and_names_persist_across_restarts_and_ids_are_not_reused(data_directory, tmp_path):
    library_options = ("--state", tmp_path / "state")
    assert [tag for tag, _ in collect_shot_tags(data_directory / "show.mp4", *library_options)] == [
        "t1",
        "t2",
        "t3",
        "t1",
        "t3",
    ]
    run_successfully("tags", "name", "tv/t2", "studio", *library_options)
    run_successfully("tags", "delete", "tv/t3", *library_options)
    assert collect_shot_tags(data_directory / "tomorrow.mp4", *library_options) == [
        ("t4", None),
        ("t5", None),
        ("t2", "studio"),
    ]
    lock_holder = StateStore(tmp_path / "state")
    assert ("tv/t2", "studio", 2) in list_tags(*library_options)
    assert "in use" in expect_usage_error("run", data_directory / "show.mp4", *library_options)
    lock_holder.close()


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda data: data[:-9], "damaged"),
        (lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:], "damaged"),
        (lambda data: data[:19] + b"\x63" + data[20:], "newer"),
        (lambda data: b"a list of names\n", "not a streamseg codebook"),
    ],
)
def test_invalid_codebook_is_rejected_and_not_modified(data_directory, tmp_path, corrupt, expected_message):
    codebook_path = tmp_path / "tags.codebook"
    codebook_path.write_bytes(data := corrupt((data_directory / "named.codebook").read_bytes()))
    assert expected_message in expect_usage_error(
        "run", data_directory / "show.mp4", data_directory / "tomorrow.mp4", "--codebook", codebook_path
    )
    assert expected_message in expect_usage_error("tags", "name", "c1", "x", "--codebook", codebook_path)
    assert expected_message in expect_usage_error(
        "learn", data_directory / "show.mp4", "--out", codebook_path, "--force"
    )
    assert codebook_path.read_bytes() == data


def test_codebook_of_another_descriptor_is_rejected(data_directory, tmp_path):
    codebook = package.read_codebook(data_directory / "named.codebook")
    codebook.descriptor, codebook.spec = "other-1", "other"
    write_codebook(tmp_path / "tags.codebook", codebook)
    assert "--descriptor other" in expect_usage_error(
        "run", data_directory / "show.mp4", "--codebook", tmp_path / "tags.codebook"
    )
    assert "dinov2" in expect_usage_error("run", data_directory / "show.mp4", "--descriptor", "dino")
