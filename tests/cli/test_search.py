"""`streamseg search`, on the shots that `learn` and `run --state` store."""

import pytest

from tests.support.cli import parse_events, run_streamseg
from tests.support.video import generate_shots, write_video


@pytest.fixture(scope="module")
def frames():
    return generate_shots([40, 40, 40, 40])


@pytest.fixture(scope="module")
def video(tmp_path_factory, frames):
    return write_video(tmp_path_factory.mktemp("search") / "video.mp4", frames)


@pytest.fixture(scope="module")
def codebook(video):
    path = video.with_name("tags.codebook")
    run_successfully("learn", video, "--out", path)
    return path


def run_successfully(*arguments):
    result = run_streamseg(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_reframed_and_retimed_clip_of_two_shots_finds_both(tmp_path, frames, video, codebook):
    excerpt = [frame[8:-8, 20:-8].copy() for frame in frames[50:116:2]]
    clip = write_video(tmp_path / "clip.avi", excerpt, codec="mpeg4")
    results = parse_events(run_successfully("search", clip, "--codebook", codebook, "--json", "--limit", 3))
    assert [result["rank"] for result in results] == [1, 2, 3]
    assert results[0]["distance"] <= results[1]["distance"] < results[2]["distance"]
    assert {(result["start_time"], result["clip_time"]) for result in results[:2]} == {(1.6, 0), (3.2, 0.6)}
    assert {result["source"] for result in results} == {str(video)}


def test_image_query_finds_its_shot_in_a_state_directory(tmp_path, frames, video):
    events = parse_events(run_successfully("run", video, "--state", tmp_path / "state", "--json"))
    last_shot = [event for event in events if event["type"] == "shot.end"][-1]
    still = write_video(tmp_path / "still.png", frames[130:131], codec="png", pix_fmt="rgb24")
    heading, first, *others = run_successfully("search", still, "--state", tmp_path / "state").splitlines()
    assert heading.split()[:3] == ["distance", "start", "end"]
    assert first.split()[1:4] == ["00:00:04.800", "00:00:06.400", last_shot["tag"]]
    assert first.endswith(str(video))
    assert len(others) == 3


def test_results_include_example_names(tmp_path, frames):
    for name, start in (("studio", 0), ("pitch", 40)):
        (tmp_path / "examples" / name).mkdir(parents=True)
        write_video(tmp_path / "examples" / name / "example.mp4", frames[start : start + 20])
    run_successfully("learn", tmp_path / "examples", "--out", tmp_path / "named")
    clip = write_video(tmp_path / "clip.mp4", frames[60:80])
    results = parse_events(run_successfully("search", clip, "--codebook", tmp_path / "named", "--json"))
    assert [result["name"] for result in results] == ["pitch", "studio"]


def test_invalid_input_gives_one_error_line(tmp_path, video, codebook):
    for arguments, expected_status, expected_message in [
        ([video, "--codebook", codebook, "--state", tmp_path], 2, "not both"),
        ([video, "--codebook", tmp_path / "absent"], 2, "absent"),
        ([video, "--codebook", codebook, "--limit", 0], 2, "--limit"),
        ([tmp_path / "missing.mp4", "--codebook", codebook], 1, "missing.mp4"),
        ([video], 2, "streamseg: "),
    ]:
        result = run_streamseg("search", *arguments)
        assert (result.returncode, result.stdout) == (expected_status, "")
        [line] = result.stderr.splitlines()
        assert expected_message in line
        assert "unexpected" not in line


def test_a_query_is_masked_with_the_ignore_setting_of_the_stored_shots(tmp_path, frames, video):
    config = tmp_path / "streamseg.toml"
    config.write_text(f'[streams.one]\nsource = "{video}"\nignore = [[0.0, 0.0, 0.5, 1.0]]\n')
    run_successfully("run", "--config", config, "--state", tmp_path / "state")
    excerpt = [frame.copy() for frame in frames[80:120]]
    for frame, other in zip(excerpt, frames, strict=False):
        frame[:, :160] = other[:, :160]
    clip = write_video(tmp_path / "clip.mp4", excerpt)
    first, second, *_ = parse_events(
        run_successfully("search", clip, "--state", tmp_path / "state", "--json")
    )
    assert first["start_frame"] == 80
    assert first["distance"] < second["distance"] / 4
