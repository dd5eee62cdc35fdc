"""Computes the embeddings of a `PatchBatch` as a task, so that targets can share the call."""

import numpy as np

from ..features.patch_batch import PatchBatch
from .batching import InferenceTask, request_inference


def fetch_embeddings(batch: PatchBatch) -> InferenceTask[None]:
    """Cache `batch.embeddings`, so that synchronous code can read them without a network call.

    This makes one request per box. It makes none if the embeddings are cached already, or if the
    batch's sampler has no network.
    """
    extract_embeddings = batch.sampler.extract_embeddings
    if extract_embeddings is None or batch.has_cached_embeddings:
        return
    embeddings = []
    for crop in batch.extract_embedding_crops():
        embedding = yield from request_inference(extract_embeddings, crop)
        embeddings.append(embedding)
    batch.set_embeddings(np.array(embeddings))
