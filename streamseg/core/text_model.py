"""The interface of a model that embeds images and texts in one space."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

lazy import numpy as np
lazy from numpy.typing import NDArray

LabelSubject = Literal["shot", "object"]
"""A whole frame, or a crop around a moving object."""


class Classification(NamedTuple):
    label: str | None
    """None if no prompt fits."""
    score: float
    """That of the best prompt, from 0 to 1."""


@runtime_checkable
class TextModel(Protocol):
    """A descriptor offers one as its attribute `text_model`. Streams share it, and any thread may call it."""

    @property
    def name(self) -> str:
        """Stored with each embedding. It must change whenever the vectors do."""

    @property
    def presets(self) -> Mapping[str, Mapping[str, str]]:
        """Prompts by label, for each preset. A profile's name is that of its default preset."""

    def embed_image(self, image: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the unit vector of a (height, width, 3) RGB image of any size."""

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit vector for each search query."""

    def create_classifier(
        self, prompts: Mapping[str, str], subject: LabelSubject
    ) -> Callable[[NDArray[np.float32]], Classification]:
        """Return a quick function of an image's vector. This call may be slow, and is made at start-up."""
