import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamseg import Descriptor, UsageError
from streamseg.core.plugins import load_plugin
from tests.support.servers import find_free_port
from tests.support.setups import render_setup

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs the extra deep")
CREATE_SCRIPT = """
import sys
from streamseg import UsageError
from streamseg_plugins.dinov2 import Dinov2
assert "torch" not in sys.modules
{}
try:
    Dinov2()
except UsageError as error:
    sys.exit(str(error))
"""


def create_in_subprocess(preamble="", **environment):
    command = [sys.executable, "-c", CREATE_SCRIPT.format(preamble)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)


@pytest.fixture(scope="module")
def dinov2():
    return load_plugin("descriptors", "dinov2")()


@pytest.fixture
def model_directory(dinov2):
    from huggingface_hub import try_to_load_from_cache

    return Path(try_to_load_from_cache("facebook/dinov2-small", "config.json")).parent


@needs_extra
def test_a_setup_is_recognised_in_other_framing(dinov2):
    assert isinstance(dinov2, Descriptor)
    first, second = (
        np.array([dinov2.describe(render_setup(seed, dinov2.size, take=take)) for seed in range(5)])
        for take in range(2)
    )
    assert (first.shape, first.dtype) == ((5, 640), np.float32)
    np.testing.assert_allclose(np.linalg.norm(first[:, :384], axis=1), 1, atol=1e-5)
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    assert distances.argmin(axis=1).tolist() == list(range(5))
    assert distances.diagonal().max() < dinov2.radius
    noise = np.random.default_rng(0).integers(0, 256, (*dinov2.size[::-1], 3), np.uint8)
    assert np.median(np.linalg.norm(first - dinov2.describe(noise), axis=1)) > dinov2.radius


@needs_extra
def test_a_directory_gives_the_same_name_and_vectors(dinov2, model_directory):
    copy, image = type(dinov2)(folder=str(model_directory)), render_setup(0, dinov2.size)
    assert copy.name == dinov2.name
    np.testing.assert_allclose(copy.describe(image), dinov2.describe(image), atol=1e-6)


@needs_extra
@pytest.mark.parametrize("fault", ["empty", "no weights", "damaged weights", "missing layers"])
def test_a_bad_directory_is_refused_in_one_line(dinov2, model_directory, tmp_path, fault):
    if fault != "empty":
        config = json.loads((model_directory / "config.json").read_text()) | {"num_hidden_layers": 13}
        for key in ("out_features", "out_indices", "stage_names"):
            config.pop(key, None)
        (tmp_path / "config.json").write_text(json.dumps(config))
    if fault == "damaged weights":
        (tmp_path / "model.safetensors").write_bytes(b"not weights")
    if fault == "missing layers":
        (tmp_path / "model.safetensors").symlink_to(model_directory / "model.safetensors")
    with pytest.raises(UsageError, match="hf download") as raised:
        type(dinov2)(str(tmp_path))
    assert str(tmp_path) in str(raised.value)
    assert "\n" not in str(raised.value)


@needs_extra
def test_a_downloaded_model_loads_silently_without_the_hub(dinov2):
    result = create_in_subprocess(HF_ENDPOINT=f"http://127.0.0.1:{find_free_port()}", no_proxy="127.0.0.1")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@needs_extra
def test_no_model_and_no_network_gives_one_line(tmp_path):
    result = create_in_subprocess(HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    [line] = result.stderr.splitlines()
    assert "cannot load facebook/dinov2-small" in line
    assert "dinov2:DIRECTORY" in line


def test_without_the_extra_one_line_says_what_to_install():
    [line] = create_in_subprocess("sys.modules['torch'] = None").stderr.splitlines()
    assert "pip install '.[deep]'" in line
