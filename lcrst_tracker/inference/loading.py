"""Loads each network once, regardless of how many targets use it."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from ..core.errors import InputError
from .lightfc import LightFC
from .nanotrack import NanoTrack
from .osnet import OsNet
from .runtime import resolve_runtime
from .weights import (
    LIGHTFC_PATTERNS,
    SCENE_NETWORK_PATTERNS,
    find_nanotrack_files,
    find_scene_network_file,
    find_weight_files,
)
from .yolox import YoloxDetector

NetworkT = TypeVar("NetworkT")


def load_nanotrack(weights_directory: str, runtime: str) -> NanoTrack:
    """Return the shared NanoTrack for these values of the `weights` and `runtime` settings."""
    paths = find_nanotrack_files(weights_directory).values()
    return _load_shared_network(NanoTrack, paths, runtime)


def load_lightfc(weights_directory: str, runtime: str) -> LightFC:
    """Return the shared LightFC for these values of the `weights` and `runtime` settings."""
    paths = find_weight_files(weights_directory, LIGHTFC_PATTERNS).values()
    return _load_shared_network(LightFC, paths, runtime)


def load_yolox(weights_directory: str, runtime: str) -> YoloxDetector:
    """Return the shared YOLOX-Nano for these values of the `weights` and `runtime` settings."""
    return _load_shared_network(YoloxDetector, [_find_file("yolox", weights_directory)], runtime)


def load_osnet(weights_directory: str, runtime: str) -> OsNet:
    """Return the shared OSNet for these values of the `weights` and `runtime` settings."""
    return _load_shared_network(OsNet, [_find_file("osnet", weights_directory)], runtime)


def _find_file(network: str, weights_directory: str) -> Path:
    path = find_scene_network_file(network, weights_directory)
    if path is None:
        raise InputError(
            f"the network {network} is not installed: run `lcrst weights`, or put "
            f"{SCENE_NETWORK_PATTERNS[network]} in the `weights` directory"
        )
    return path


def _load_shared_network(
    network_class: Callable[..., NetworkT], paths: Iterable[Path], runtime: str
) -> NetworkT:
    # The modification times are part of the cache key, so that a replaced file is loaded again.
    file_versions = tuple((path.resolve(), path.lstat().st_mtime_ns) for path in paths)
    return _create_cached_network(network_class, file_versions, resolve_runtime(runtime))


@lru_cache(maxsize=8)
def _create_cached_network(
    network_class: Callable[..., NetworkT],
    file_versions: tuple[tuple[Path, int], ...],
    runtime: str,
) -> NetworkT:
    paths = [path for path, _ in file_versions]
    return network_class(*paths, runtime)
