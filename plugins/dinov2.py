"""The `dinov2` descriptor: a vision transformer, for footage whose set-ups the built-in one confuses."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

lazy from streamseg import BuiltinDescriptor

from .model_loading import (
    read_pretrained,
    report_load_errors,
    require_extra,
    validate_model_directory,
)

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from transformers import Dinov2Model

MODEL = "facebook/dinov2-small"
# The statistics of ImageNet, with which the model was trained.
_CHANNEL_MEANS = (0.485, 0.456, 0.406)
_CHANNEL_STANDARD_DEVIATIONS = (0.229, 0.224, 0.225)
_BUILTIN_WEIGHT = 0.7  # gives both parts the same norm


class Dinov2:
    """The model's pooled output at unit length, then the built-in vector, which adds framing and colour.

    The model is from the Hugging Face hub or `folder`.
    """

    size = (168, 98)
    radius = 1.7
    interval = 0.5
    slow = True

    def __init__(self, folder: str | None = None) -> None:
        self._model = _load_model(validate_model_directory(folder, MODEL) if folder else None)
        # The name includes a hash of the weights, so stored tags are reused only with the same weights.
        digest = hashlib.sha256()
        for weights in self._model.parameters():
            digest.update(weights.detach().numpy().tobytes())
        self.name = f"dinov2-2-{digest.hexdigest()[:8]}"
        self.predecessor = (f"dinov2-1-{digest.hexdigest()[:8]}", 0.9)
        self._builtin = BuiltinDescriptor()

    def describe(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        import numpy as np
        import torch
        from PIL import Image

        torch.set_num_threads(1)  # OpenMP keeps this setting for each thread
        with torch.inference_mode():
            pixels = (torch.from_numpy(image.copy()) / 255 - torch.tensor(_CHANNEL_MEANS)) / torch.tensor(
                _CHANNEL_STANDARD_DEVIATIONS
            )
            pooled = self._model(pixels.permute(2, 0, 1)[None]).pooler_output[0]
            vector = torch.nn.functional.normalize(pooled, dim=0).numpy()
        thumbnail = np.asarray(Image.fromarray(image).resize(self._builtin.size, Image.Resampling.BOX))
        return np.concatenate([vector, np.float32(_BUILTIN_WEIGHT) * self._builtin.describe(thumbnail)])


def _load_model(directory: Path | None) -> Dinov2Model:
    require_extra("dinov2")
    with report_load_errors("dinov2", MODEL, directory):
        try:  # once downloaded, starting never waits for the network
            return read_pretrained("Dinov2Model", str(directory or MODEL), "DINOv2")
        except OSError:
            if directory:
                raise
            return read_pretrained("Dinov2Model", MODEL, "DINOv2", is_offline=False)
