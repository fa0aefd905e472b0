"""A deterministic text model that compares an image's colours with colour words, as a descriptor plugin."""

import os
import threading
from pathlib import Path

import numpy as np

from streamseg.analysis.tagging.builtin_descriptor import BUILTIN_DESCRIPTOR
from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.core.text_model import Classification

COLORS = ("red", "green", "blue")
_MIN_DOMINANCE_LEVELS = 60
_GRAY_WEIGHT = 0.1
_MIN_SCORE = 0.6


class ColorTextModel:
    """A vector has the fractions of red, green, blue and other pixels.

    `image_shapes` records the calls of `embed_image`, which blocks while `gate` is clear and raises `error`.
    """

    name = "colours-1"
    presets = frozendict(
        broadcast={color: f"a {color} shot" for color in COLORS},
        camera={"person": "a red object", "vehicle": "a blue object"},
    )

    def __init__(self):
        self.image_shapes, self.error, self.gate = [], None, threading.Event()
        self.gate.set()

    def embed_image(self, image):
        self.image_shapes.append(image.shape)
        assert self.gate.wait(30)
        if self.error:
            raise self.error
        pixels = image.reshape(-1, 3).astype(int)
        ordered = np.sort(pixels)
        indices = np.where(ordered[:, 2] - ordered[:, 1] >= _MIN_DOMINANCE_LEVELS, pixels.argmax(axis=1), 3)
        return _normalize_vector(np.bincount(indices, minlength=4) * [1, 1, 1, _GRAY_WEIGHT])

    def embed_texts(self, texts):
        rows = [[color in text.lower().split() for color in COLORS] for text in texts]
        return np.array([_normalize_vector([*row, not any(row)]) for row in rows])

    def create_classifier(self, prompts, subject):
        names, vectors = list(prompts), self.embed_texts(list(prompts.values()))

        def classify_vector(vector):
            scores = vectors @ vector
            score = min(1.0, float(scores.max()))
            return Classification(names[scores.argmax()] if score >= _MIN_SCORE else None, score)

        return classify_vector


class ColorDescriptor:
    """The built-in descriptor, with a `text_model`. `--descriptor colours:ANY` creates another instance."""

    def __init__(self, argument=None):
        self.text_model = ColorTextModel()
        for name in dir(BUILTIN_DESCRIPTOR):
            if not name.startswith("_"):
                setattr(self, name, getattr(BUILTIN_DESCRIPTOR, name))


def install_text_model(directory, monkeypatch):
    """Install `--descriptor colours` in `directory`, also for subprocesses. Return its new model."""
    metadata_directory = directory / "colour_descriptor-1.0.dist-info"
    metadata_directory.mkdir(parents=True, exist_ok=True)
    (metadata_directory / "METADATA").write_text("Name: colour-descriptor\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        f"[streamseg.descriptors]\ncolours = {__name__}:ColorDescriptor\n"
    )
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv(
        "PYTHONPATH", f"{directory}{os.pathsep}{Path(__file__).parents[2]}", prepend=os.pathsep
    )
    load_descriptor.cache_clear()
    return load_descriptor("colours").text_model


def tint_frame(frame, color):
    """Return an RGB frame that has the texture of `frame`, and that the model sees as `color`."""
    tinted = frame // 3
    tinted[..., COLORS.index(color)] += 150
    return tinted


def _normalize_vector(values):
    vector = np.array(values, np.float32)
    return vector / np.linalg.norm(vector)
