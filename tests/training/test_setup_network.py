import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the extra train")

from streamseg.analysis.tagging import setup_network  # noqa: E402
from tests.training.setup_network import export_weights, fit_network  # noqa: E402
from tests.training.setup_rendering import FRAMES_PER_CLIP, TILE_HEIGHT, TILE_WIDTH, Renderer  # noqa: E402


def test_exported_weights_give_the_embedding_of_the_trained_network(monkeypatch):
    torch.manual_seed(0)
    renderer = Renderer(torch.rand(2, FRAMES_PER_CLIP, 3, TILE_HEIGHT, TILE_WIDTH), scene_count=4)
    network = fit_network(renderer, step_count=3)
    weights = {name: array.astype(np.float32) for name, array in export_weights(network, renderer, 4).items()}
    monkeypatch.setattr(setup_network, "_load_weights", lambda: weights)
    images = renderer.render_batch()[0][::6]
    features = network.compute_features(images).detach().sqrt().numpy()
    expected = (features - weights["center"]) @ weights["projection"]
    actual = [setup_network.embed_image(image.permute(1, 2, 0).byte().numpy()) for image in images]
    np.testing.assert_allclose(actual, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=0.02)
