"""The training script produces a model, and the numba kernels match the torch implementation."""

import json
import subprocess
import sys

import numpy as np
import pytest

from streamseg.analysis.shots.differences import FEATURE_COUNT
from streamseg.analysis.shots.network import Network, Weights, load_weights
from tests.support.video import generate_shots, write_video

torch = pytest.importorskip("torch", reason="needs the extra `train`")
pytest.importorskip("cv2", reason="needs the extra `train`")


def test_the_kernel_agrees_with_torch():
    from tests.training.fitting import Model

    torch.manual_seed(0)
    model, features = (
        Model(torch.randn(FEATURE_COUNT), torch.rand(FEATURE_COUNT) + 0.5),
        torch.randn(150, FEATURE_COUNT),
    )
    network = Network(Weights(*(array.astype(np.float32) for array in model.export_weights())))
    outputs = network.predict(0, features.numpy())
    np.testing.assert_allclose(outputs, model(features[None])[0].sigmoid().detach(), atol=2e-3)


def test_a_model_is_trained_from_a_directory_of_clips(tmp_path):
    (tmp_path / "clips").mkdir()
    for scene in range(2):
        write_video(tmp_path / "clips" / f"{scene}.mp4", generate_shots([20], scenes=[scene]))
    options = [
        tmp_path / "clips",
        tmp_path / "work",
        "--out",
        tmp_path / "model.npz",
        "--programmes=1",
        "--steps=3",
    ]
    subprocess.run([sys.executable, "-m", "tests.training.boundaries", *options], check=True)
    with np.load(tmp_path / "model.npz") as trained:
        assert [trained[name].shape for name in Weights._fields] == [array.shape for array in load_weights()]
        assert all(np.isfinite(array).all() for array in trained.values())
    manifest = json.loads((tmp_path / "model.manifest.json").read_text())
    assert list(manifest["training_files"]) == ["0.mp4", "1.mp4"]
