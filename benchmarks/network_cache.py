"""Memoizes YOLOX's and OSNet's outputs on disk, so that runs on one video share them.

A key is a checksum of the input, the weights, the runtime and the code that runs the network.
"""

import hashlib
import inspect
import json
import sqlite3
from functools import cache, partial
from pathlib import Path

import numpy as np

from lcrst_tracker import Box, create_tracker
from lcrst_tracker.core.detection import Detection
from lcrst_tracker.features.patches import extract_patches
from lcrst_tracker.inference.loading import load_osnet, load_yolox
from lcrst_tracker.inference.runtime import resolve_runtime
from lcrst_tracker.inference.weights import find_scene_network_file

LOCK_TIMEOUT = 120  # seconds


class OutputStore:
    """The outputs of one network, as bytes. Several processes may share the file."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, LOCK_TIMEOUT, isolation_level=None)
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, value)")

    def fetch_output(self, key, compute_output):
        row = self._database.execute("SELECT value FROM outputs WHERE key = ?", [key]).fetchone()
        if row:
            return row[0]
        output = compute_output()
        self._database.execute("INSERT OR IGNORE INTO outputs VALUES (?, ?)", [key, output])
        return output


def create_memoized_tracker(cache_directory, name, **settings):
    """Call `create_tracker`, after `memoize_networks` if the tracker has a detector."""
    if name == "lcrst-reid":
        memoize_networks(cache_directory, settings["weights"], settings.get("runtime", "auto"))
    return create_tracker(name, **settings)


def memoize_networks(cache_directory, weights_directory, runtime):
    """Replace the methods of the two shared networks, for the rest of this process."""
    detector = load_yolox(weights_directory, runtime)
    store = _open_store(cache_directory, "yolox", type(detector), weights_directory, runtime)
    detector.detect_objects = partial(_detect_objects, store, detector)
    embedder = load_osnet(weights_directory, runtime)
    store = _open_store(cache_directory, "osnet", type(embedder), weights_directory, runtime)
    embedder.extract_embeddings = partial(_extract_embeddings, store, embedder)


@cache
def _open_store(cache_directory, network_name, network_class, weights_directory, runtime):
    digest = hashlib.sha256(find_scene_network_file(network_name, weights_directory).read_bytes())
    for definition in (network_class, extract_patches):
        digest.update(Path(inspect.getfile(definition)).read_bytes())
    file_name = f"{network_name}-{resolve_runtime(runtime)}-{digest.hexdigest()[:16]}.sqlite"
    return OutputStore(cache_directory / file_name)


def _detect_objects(store, detector, image):
    def compute_output():
        return json.dumps(type(detector).detect_objects(detector, image)).encode()

    rows = json.loads(store.fetch_output(_hash_image(image), compute_output))
    return [Detection(Box(*box), *fields) for box, *fields in rows]


def _extract_embeddings(store, embedder, image, boxes):
    extract_uncached = partial(type(embedder).extract_embeddings, embedder, image)
    if not len(boxes):
        return extract_uncached(boxes)

    def compute_output(box):
        return extract_uncached([box]).astype(np.float32).tobytes()

    image_hash = _hash_image(image)
    outputs = [
        store.fetch_output(
            image_hash + np.array(box, float).tobytes(), partial(compute_output, box)
        )
        for box in boxes
    ]
    return np.array([np.frombuffer(output, np.float32) for output in outputs])


def _hash_image(image):
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image))
    return digest.digest()
