"""Finds a stream's text model, and creates the classifiers that its settings select."""

import threading
from functools import lru_cache

from streamseg.analysis.labelling.requests import Classifier
from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.core.settings import AnalysisSettings
from streamseg.core.text_model import LabelSubject, TextModel
from streamseg.errors import UsageError

_classifier_lock = threading.Lock()  # streams that start together must not each load the text encoder


def load_text_model(settings: AnalysisSettings) -> TextModel | None:
    """Raises UsageError if `settings` has labels, and its descriptor has no `text_model`."""
    model = getattr(load_descriptor(settings.descriptor), "text_model", None)
    if model is None and (settings.labels or settings.label_presets):
        raise UsageError(
            f"labels need a descriptor with a text model, which {settings.descriptor!r} lacks: "
            "use --descriptor siglip2"
        )
    return model


def select_prompts(model: TextModel, settings: AnalysisSettings) -> dict[str, str]:
    preset_names = settings.label_presets
    if preset_names is None:
        preset_names = (
            (settings.profile,) if settings.profile in model.presets and not settings.labels else ()
        )
    presets = {name.lower(): prompts for name, prompts in model.presets.items()}
    prompts: dict[str, str] = {}
    for name in preset_names:
        if name.lower() not in presets:
            known = ", ".join(sorted(model.presets)) or "none"
            raise UsageError(f"label_presets: there is no preset {name[:80]!r}; the presets are {known}")
        prompts |= presets[name.lower()]
    return prompts | settings.labels


def load_classifier(model: TextModel, settings: AnalysisSettings, subject: LabelSubject) -> Classifier | None:
    """Return None if `settings` selects no prompt. Streams that have the same prompts share the result."""
    prompts = select_prompts(model, settings)
    with _classifier_lock:
        return _create_classifier(_ModelKey(model), tuple(prompts.items()), subject) if prompts else None


class _ModelKey:
    """Compares by identity, because a plugin's model need not be hashable."""

    def __init__(self, model: TextModel) -> None:
        self.model = model

    def __hash__(self) -> int:
        return id(self.model)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ModelKey) and other.model is self.model


@lru_cache(256)
def _create_classifier(
    key: _ModelKey, prompts: tuple[tuple[str, str], ...], subject: LabelSubject
) -> Classifier:
    return key.model.create_classifier(dict(prompts), subject)
