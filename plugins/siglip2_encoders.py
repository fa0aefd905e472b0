"""The image and text encoders of SigLIP 2."""

import platform
from collections.abc import Sequence
from pathlib import Path

lazy import numpy as np
lazy import torch
lazy from numpy.typing import NDArray
lazy from PIL import Image
lazy from tokenizers import Tokenizer

from .model_loading import read_pretrained
lazy from .siglip2_int8 import quantize_linear_layers

IMAGE_SIDE_PIXELS = 192  # the model's own 224 takes a third more CPU time


class ImageEncoder:
    """Runs in float32 on a CUDA GPU, in 8-bit integers on x86-64, and otherwise in float32 on the CPU."""

    def __init__(self, directory: Path) -> None:
        torch.set_num_threads(1)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = read_pretrained("SiglipVisionModel", str(directory), "SigLIP 2")
        if self._device == "cpu" and platform.machine().lower() in ("x86_64", "amd64"):
            quantize_linear_layers(self._model.encoder)
            for layer in self._model.encoder.layers:
                layer.mlp.activation_fn = torch.nn.GELU()  # faster than the model's tanh approximation
        for weights in self._model.parameters():  # copying releases the memory-mapped file
            weights.data = weights.data.to(self._device, copy=True)
        self._model.to(self._device)

    def encode_image(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        resized = np.array(
            Image.fromarray(image).resize((IMAGE_SIDE_PIXELS, IMAGE_SIDE_PIXELS), Image.Resampling.BILINEAR)
        )
        torch.set_num_threads(1)  # OpenMP keeps this setting for each thread
        with torch.inference_mode():
            pixels = torch.from_numpy(resized).to(self._device).permute(2, 0, 1)[None] / 127.5 - 1
            return _normalize_vectors(self._model(pixels, interpolate_pos_encoding=True).pooler_output[0])


def encode_texts(directory: Path, texts: Sequence[str]) -> NDArray[np.float32]:
    """Load the text encoder, return a unit vector for each of `texts`, and release the encoder."""
    model = read_pretrained("SiglipTextModel", str(directory), "SigLIP 2")
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    token_count = model.config.max_position_embeddings  # the model pools the last position
    tokenizer.enable_padding(length=token_count)
    tokenizer.enable_truncation(token_count)
    tokens = torch.tensor([tokenizer.encode(text).ids for text in texts])
    torch.set_num_threads(1)
    with torch.inference_mode():
        return _normalize_vectors(torch.cat([model(batch).pooler_output for batch in tokens.split(8)]))


def _normalize_vectors(vectors: torch.Tensor) -> NDArray[np.float32]:
    return np.asarray(torch.nn.functional.normalize(vectors, dim=-1).cpu(), dtype=np.float32)
