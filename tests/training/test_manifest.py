import json
from pathlib import Path

import pytest

import streamseg
from tests.training.manifest import compute_sha256, get_manifest_path, write_manifest

SHA256_OF_ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
SHA256_OF_EMPTY_FILE = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"


def test_a_manifest_has_names_and_hashes_but_no_directory(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"abc")
    (tmp_path / "model.npz").touch()
    write_manifest(tmp_path / "model.npz", "boundaries", {"seed": 3}, [tmp_path / "clip.mp4"])
    assert json.loads((tmp_path / "model.manifest.json").read_text()) == {
        "command": "python -m tests.training.boundaries",
        "options": {"seed": 3},
        "weights": {"model.npz": SHA256_OF_EMPTY_FILE},
        "training_files": {"clip.mp4": SHA256_OF_ABC},
    }


@pytest.mark.parametrize(
    "path", sorted(Path(streamseg.__file__).parent.rglob("*.npz")), ids=lambda path: path.name
)
def test_shipped_weights_match_their_manifest(path):
    assert json.loads(get_manifest_path(path).read_text())["weights"] == {path.name: compute_sha256(path)}
