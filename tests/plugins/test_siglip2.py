import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from streamseg_plugins import siglip2_cache
from streamseg_plugins.siglip2 import PromptClassifier, Siglip2

from streamseg import BuiltinDescriptor, Descriptor, TextModel, UsageError
from streamseg.core.plugins import load_plugin

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs the extra deep")
CACHED_QUERY_SCRIPT = """
import sys

def reject_connections(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), arguments

sys.addaudithook(reject_connections)
from streamseg_plugins.siglip2 import Siglip2
print(Siglip2().text_model.embed_texts(["a red circle"])[0].tobytes().hex())
assert "torch" not in sys.modules
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    if importlib.util.find_spec("huggingface_hub"):
        from huggingface_hub import constants

        monkeypatch.setenv("HF_HOME", constants.HF_HOME)  # which would otherwise follow XDG_CACHE_HOME
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path


@needs_extra
def test_the_real_model_labels_ranks_abstains_and_caches_prompts():
    descriptor = load_plugin("descriptors", "siglip2")()
    model = descriptor.text_model
    assert isinstance(descriptor, Descriptor) and isinstance(model, TextModel)
    assert descriptor.name == BuiltinDescriptor.name

    circle, title, black = (Image.new("RGB", (320, 240), color) for color in ("white", "navy", "black"))
    ImageDraw.Draw(circle).circle((160, 120), 80, "red")
    ImageDraw.Draw(title).text((160, 120), "THE END", "white", anchor="mm", font_size=56)
    classify_vector = model.create_classifier(
        {"circle": "A red circle", "title": "the words 'the end'"}, "shot"
    )
    vectors = np.array([model.embed_image(np.asarray(image)) for image in (circle, title, black)])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)
    assert [classify_vector(vector).label for vector in vectors] == ["circle", "title", None]
    queries = model.embed_texts(["a red circle", "the words 'the end'"])
    assert (queries @ vectors.T).argmax(axis=1).tolist() == [0, 1]

    command = [sys.executable, "-c", CACHED_QUERY_SCRIPT]
    assert subprocess.check_output(command, text=True, timeout=100).strip() == queries[0].tobytes().hex()


@needs_extra
def test_int8_layer_matches_float32_despite_an_outlier_channel():
    import torch
    from streamseg_plugins.siglip2_int8 import Int8Linear

    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 64).requires_grad_(False), torch.randn(1, 20, 256)
    inputs[..., 7] *= 1000
    inputs[0, 3] = 0
    assert (Int8Linear(layer)(inputs) - layer(inputs)).abs().mean() < 0.1


@needs_extra
def test_invalid_model_directories_get_one_line(tmp_path):
    with pytest.raises(UsageError, match="is not a model directory"):
        Siglip2(str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(UsageError, match=r"^cannot load [^\n]*model\.safetensors[^\n]*$"):
        Siglip2(str(tmp_path))


def test_cache_evicts_the_oldest_prompts_and_separates_models(monkeypatch):
    monkeypatch.setattr(siglip2_cache, "MAX_PROMPT_COUNT", 2)
    cache = siglip2_cache.PromptCache("first")
    cache.write_vectors({text: np.float32([index]) for index, text in enumerate("abc")})
    assert [cache.read_vector(text) for text in "abc"] == [None, 1, 2]
    assert siglip2_cache.PromptCache("second").read_vector("c") is None


def test_an_unwritable_cache_is_a_miss(cache_directory, caplog):
    (cache_directory / "streamseg").touch()
    cache = siglip2_cache.PromptCache("first")
    cache.write_vectors({"a": np.float32([1])})
    assert cache.read_vector("a") is None
    assert "cannot cache encoded prompts" in caplog.text


def test_any_alternative_selects_its_label_and_the_background_selects_none():
    axes = {"a car": 0, "a bus": 1, "a dog": 2}  # every background prompt is on axis 3

    def embed_texts(texts):
        return np.eye(4, dtype=np.float32)[[axes.get(text.strip(), 3) for text in texts]]

    classifier = PromptClassifier({"vehicle": "a car | a bus", "animal": "a dog"}, "object", embed_texts)
    results = [classifier.classify_vector(vector) for vector in np.eye(4, dtype=np.float32)]
    assert [label for label, _ in results] == ["vehicle", "vehicle", "animal", None]
    assert [round(score) for _, score in results] == [1, 1, 1, 0]
    with pytest.raises(UsageError, match="must contain text"):
        PromptClassifier({"vehicle": " | "}, "object", embed_texts)
