"""Ranks stored shots and incidents by the cosine distance between their embeddings and a text's."""

import heapq
import logging
import math
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from streamseg.analysis.tagging.descriptors import load_descriptor
from streamseg.core.search_results import SearchResult
from streamseg.core.text import normalize_line
from streamseg.core.text_model import TextModel
from streamseg.errors import UsageError
from streamseg.storage.archive.embedding_store import EmbeddingStore
from streamseg.storage.state_store import TextModelRecord

log = logging.getLogger(__name__)

MAX_TEXT_LENGTH = 500
_MISSING_EMBEDDINGS = "%s contains no embeddings; `index` or `run` with `--descriptor siglip2` adds them"


def normalize_query_text(text: str) -> str:
    if (normalized := normalize_line(text, MAX_TEXT_LENGTH)) is None:
        raise UsageError(f"the search text must have 1 to {MAX_TEXT_LENGTH} printable characters")
    return normalized


def search_text(
    stores: Sequence[EmbeddingStore], text: str, limit: int = 10, max_distance: float = math.inf
) -> list[SearchResult]:
    """Return up to `limit` shots and incidents within `max_distance` of `text`, nearest first."""
    text, model = normalize_query_text(text), _get_common_model(stores)
    query = _embed_text(model, text)
    nearest: list[tuple[float, EmbeddingStore, tuple[str, int | str]]] = []
    for store in (store for store in stores if store.model):
        for keys, vectors in store.iter_blocks(model.name, len(query)):
            distances = _compute_cosine_distances(vectors, query)
            bound = nearest[-1][0] if len(nearest) == limit else max_distance
            nearest += [
                (float(distances[row]), store, keys[row]) for row in np.flatnonzero(distances <= bound)
            ]
            nearest = heapq.nsmallest(limit, nearest, key=itemgetter(0))
    results: list[SearchResult] = []
    for distance, store, key in nearest:
        if result := store.read_result(*key, len(results) + 1, distance):
            results.append(result)
    return results


def _get_common_model(stores: Sequence[EmbeddingStore]) -> TextModelRecord:
    models = {store.model.name: store.model for store in stores if store.model}
    if not models:
        raise UsageError(_MISSING_EMBEDDINGS % ", ".join(store.location for store in stores))
    if len(models) > 1:
        raise UsageError(f"the state directories have different text models: {', '.join(models)}")
    for store in stores:
        if not store.model:
            log.warning(_MISSING_EMBEDDINGS, store.location)
    return next(iter(models.values()))


@lru_cache(64)  # a page repeats a text with other filters, and the text encoder is slow to load
def _embed_text(record: TextModelRecord, text: str) -> NDArray[np.float32]:
    model: TextModel | None = getattr(load_descriptor(record.spec), "text_model", None)
    if not model or model.name != record.name:
        raise UsageError(
            f"the stored embeddings were made with {record.name}, which --descriptor {record.spec} "
            "no longer provides; `index` makes them again"
        )
    return np.asarray(model.embed_texts([text])[0], np.float32)


def _compute_cosine_distances(codes: NDArray[np.int8], query: NDArray[np.float32]) -> NDArray[np.float64]:
    """`einsum` uses one thread, whereas BLAS would compete with the analysis for every core."""
    vectors = codes.astype(np.float32)
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=1)
    return np.asarray(1 - np.einsum("ij,j->i", vectors, query) / norms, np.float64).clip(min=0)
