"""Finished runs on disk, keyed by a hash of everything that can change their results."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import zipfile
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..inference.runtime import resolve_runtime
from ..inference.weights import (
    SCENE_NETWORK_PATTERNS,
    find_nanotrack_directory,
    get_cache_directory,
)
from ..io.recordings.outputs import replace_atomically
from ..pipeline.config import Config
from .trace import Trace


class RunOutput(NamedTuple):
    """The output of one tracker, with one seed, on one sequence."""

    traces: dict[str, Trace]  # by target id
    warnings: list[str]


class FileStat(NamedTuple):
    path: str
    size: int  # bytes
    modification_time: int  # nanoseconds


class RunCache:
    """The cached runs on one sequence, which the repr of `sequence_key` identifies."""

    def __init__(self, directory: Path, sequence_key: Any) -> None:
        self._directory = directory
        self._sequence_hash = _hash_repr(sequence_key)

    def load_run(self, config: Config) -> RunOutput | None:
        """Return None if no run with these settings is cached, or its file is corrupt."""
        try:
            with np.load(self._get_path(config)) as archive:
                metadata = json.loads(str(archive["metadata"]))
                traces = {}
                for index, target_id in enumerate(metadata["target_ids"]):
                    arrays = {name: archive[f"{index}.{name}"] for name in metadata["array_names"]}
                    traces[target_id] = Trace(**arrays)
                return RunOutput(traces, metadata["warnings"])
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            return None

    def save_run(self, config: Config, output: RunOutput) -> None:
        trace_arrays = [trace.get_arrays() for trace in output.traces.values()]
        metadata = {
            "target_ids": list(output.traces),
            "array_names": list(trace_arrays[0]),
            "warnings": output.warnings,
        }
        archive_arrays: dict[str, Any] = {
            f"{index}.{name}": array
            for index, arrays in enumerate(trace_arrays)
            for name, array in arrays.items()
        }
        self._directory.mkdir(parents=True, exist_ok=True)
        with replace_atomically(self._get_path(config)) as temporary_path:
            np.savez(temporary_path, metadata=json.dumps(metadata), **archive_arrays)

    def _get_path(self, config: Config) -> Path:
        key = (
            self._sequence_hash,
            config.get_groups(),
            config.trackers[config.resolve_tracker_name()],
            stat_files(_find_network_files(config.pipeline.weights)),
            describe_environment(),
        )
        return self._directory / f"{_hash_repr(key)}.npz"


@cache
def describe_environment() -> dict[str, str]:
    """Return the package's hash, the library versions and the machine: results depend on each."""
    return {
        "code": _hash_package_files(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": version("scipy"),
        "opencv": cv2.__version__,
        "networks": resolve_runtime("auto"),
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
    }


def stat_files(paths: Iterable[Path]) -> list[FileStat]:
    """Return what identifies the content of files that are too large to hash."""
    stats = []
    for path in paths:
        status = path.stat()
        stats.append(FileStat(str(path.resolve()), status.st_size, status.st_mtime_ns))
    return stats


def _hash_package_files() -> str:
    """Hash every file of the package, whatever its type, except bytecode and hidden files."""
    package_directory = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package_directory.rglob("*")):
        relative_path = path.relative_to(package_directory)
        is_ignored = any(part.startswith((".", "__pycache__")) for part in relative_path.parts)
        if path.is_file() and not is_ignored:
            digest.update(os.fsencode(relative_path))
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _find_network_files(weights_directory: str) -> list[Path]:
    directories = {weights_directory, find_nanotrack_directory(weights_directory)} - {""}
    directories.update(str(get_cache_directory(network)) for network in SCENE_NETWORK_PATTERNS)
    return sorted(
        path for directory in directories for path in Path(directory).expanduser().glob("*.onnx")
    )


def _hash_repr(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
