"""The `siglip2` descriptor: the built-in one, with a text model for labels and search by text."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

lazy import numpy as np
lazy from numpy.typing import NDArray

from streamseg import BuiltinDescriptor, Classification, UsageError

from .model_loading import report_load_errors, require_extra, validate_model_directory
from .siglip2_cache import PromptCache
from .siglip2_encoders import ImageEncoder, encode_texts
from .siglip2_presets import BACKGROUND_PROMPTS, GENERIC_SHOT_PROMPTS, PRESETS

MODEL = "google/siglip2-base-patch16-224"
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_LOGIT_SCALE = 112.7  # the model's learned inverse temperature
_POOLING_SCALE = 40  # lower, so that several of a label's alternatives count


class Siglip2(BuiltinDescriptor):
    """Tags and stores are those of the built-in descriptor. The model is from the hub or `directory`."""

    def __init__(self, directory: str | None = None) -> None:
        self.text_model = Siglip2Model(validate_model_directory(directory, MODEL) if directory else None)


class Siglip2Model:
    """A `streamseg.TextModel`. Each encoder is loaded only when it is needed."""

    presets = PRESETS

    def __init__(self, directory: Path | None = None) -> None:
        require_extra("siglip2")
        with report_load_errors("siglip2", MODEL, directory):
            self._directory = directory or _download_model()
            self.name = f"siglip2-1-{_hash_weights(self._directory / 'model.safetensors')}"
        self._cache = PromptCache(self.name)
        self._image_encoder: ImageEncoder | None = None
        self._load_lock = threading.Lock()  # transformers changes global state while it loads a model

    def embed_image(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        return (self._image_encoder or self._load_image_encoder()).encode_image(image)

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        texts = [text.strip().lower() for text in texts]  # the model was trained on lower case
        vectors = {text: self._cache.read_vector(text) for text in texts}
        if missing := [text for text, vector in vectors.items() if vector is None]:
            with self._load_lock, report_load_errors("siglip2", MODEL, self._directory):
                encoded = dict(zip(missing, encode_texts(self._directory, missing), strict=True))
            self._cache.write_vectors(encoded)
            vectors |= encoded
        return np.array([vectors[text] for text in texts], dtype=np.float32)

    def create_classifier(
        self, prompts: Mapping[str, str], subject: str
    ) -> Callable[[NDArray[np.float32]], Classification]:
        classifier = PromptClassifier(prompts, subject, self.embed_texts)
        self._load_image_encoder()  # at start-up, so that the first label is not late
        return classifier.classify_vector

    def _load_image_encoder(self) -> ImageEncoder:
        with self._load_lock, report_load_errors("siglip2", MODEL, self._directory):
            self._image_encoder = self._image_encoder or ImageEncoder(self._directory)
            return self._image_encoder


def _download_model() -> Path:
    """Return the model's directory in the Hugging Face cache. Only missing files cause a connection."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(MODEL, name) for name in _FILES]
    if all(isinstance(path, str) for path in paths):
        return Path(str(paths[0])).parent
    return Path(snapshot_download(MODEL, allow_patterns=list(_FILES)))


def _hash_weights(path: Path) -> str:
    """Hash 4 KiB of every 4 MiB, which identifies a checkpoint without reading 1.5 GB at each start."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, 4 << 20):
            file.seek(offset)
            digest.update(file.read(4096))
    return digest.hexdigest()[:8]


class PromptClassifier:
    def __init__(
        self,
        prompts: Mapping[str, str],
        subject: str,
        embed_texts: Callable[[Sequence[str]], NDArray[np.float32]],
    ) -> None:
        groups = [[text for text in prompt.split("|") if text.strip()] for prompt in prompts.values()]
        if not groups or not all(groups):
            raise UsageError("labels: each prompt must contain text")
        background = BACKGROUND_PROMPTS[subject]
        if subject == "shot" and not PRESETS["broadcast"].keys() <= prompts.keys():
            background += GENERIC_SHOT_PROMPTS
        self._labels = list(prompts)
        self._group_ends = np.cumsum([len(group) for group in groups])
        self._vectors = embed_texts([text for group in (*groups, background) for text in group])

    def classify_vector(self, vector: NDArray[np.float32]) -> Classification:
        """The score is the probability of the most similar label prompt against that of the background."""
        *groups, background = np.split((self._vectors @ vector).astype(float), self._group_ends)
        index = int(np.argmax([np.exp(_POOLING_SCALE * group).mean() for group in groups]))
        margin = max(group.max() for group in groups) - background.max()
        score = float(1 / (1 + np.exp(-_LOGIT_SCALE * margin)))
        return Classification(self._labels[index] if margin > 0 else None, score)
