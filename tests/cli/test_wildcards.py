import pytest

from streamseg.cli import expand_wildcards


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("*.mp4", ["a.mp4", "b.mp4", "take [1].mp4"]),
        ("?.mp4", ["a.mp4", "b.mp4"]),
        ("take [1].*", ["take [1].mp4"]),
        ("[a].mp4", ["[a].mp4"]),
        ("*.avi", ["*.avi"]),
        ("rtsp://user:$HOME%PATH%@camera/*?x=1", ["rtsp://user:$HOME%PATH%@camera/*?x=1"]),
    ],
)
def test_only_file_patterns_with_matches_are_expanded(tmp_path, monkeypatch, argument, expected):
    for name in ("b.mp4", "take [1].mp4", "a.mp4", "c.mkv"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    assert expand_wildcards(["run", argument, "--json"]) == ["run", *expected, "--json"]
