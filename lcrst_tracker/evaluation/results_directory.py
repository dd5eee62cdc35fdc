"""The output directory of `lcrst eval`: results.json, boxes, ranges, the report and the cache."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from .. import __version__
from ..core.errors import InputError
from ..io.recordings.outputs import replace_atomically
from .metrics import compute_calibration
from .report.page import render_report
from .request import EvaluationRequest
from .results import Evaluation, SequenceResult
from .run_cache import describe_environment
from .trace import Trace

FORMAT_VERSION = 1  # of results.json. A new key does not change it; a changed meaning does.
_MAX_FILE_NAME_BYTES = 140  # fits even an encrypted home directory
_NAME_HASH_LENGTH = 16
_TRUNCATED_NAME_BYTES = 120  # leaves room for the hash


class ResultsDirectory:
    """Each file is replaced atomically.

    Raises:
        InputError: on construction, if writing would replace an input, or without `overwrite`,
            the results of a different request.
    """

    def __init__(self, path: Path, request: EvaluationRequest, overwrite: bool = False) -> None:
        self.cache_directory = path / "runs"
        self._boxes_directory = path / "boxes"
        self._ranges_directory = path / "ranges"
        self._json_path = path / "results.json"
        self._report_path = path / "report.html"
        self._request = request
        self._provenance = {"environment": describe_environment(), "request": request.to_json()}

        if path.is_file():
            raise InputError(f"--out {path} is a file, but it must be a directory")
        trace_directories = [self._boxes_directory, self._ranges_directory]
        outputs = [self._json_path, self._report_path, *trace_directories]
        existing_names = [output.name for output in outputs if output.exists()]
        if existing_names and not overwrite and not self._has_same_provenance():
            raise InputError(
                f"{path} contains {existing_names[0]} from other sequences, settings or code; "
                "choose another --out, or pass --overwrite"
            )
        for input_path in request.get_input_paths():
            parents = input_path.resolve().parents
            if any(directory.resolve() in parents for directory in trace_directories):
                raise InputError(
                    f"the input {input_path} would be replaced by this evaluation; "
                    "choose another --out"
                )
        path.mkdir(parents=True, exist_ok=True)

    def write_results(self, evaluation: Evaluation, job_count: int = 1) -> Path:
        """Write every output and return the report's path. `job_count` is for the thumbnails."""
        results = _replace_nonfinite(_evaluation_to_json(evaluation) | self._provenance)
        _write_text(self._json_path, json.dumps(results, indent=1, allow_nan=False) + "\n")
        self._write_traces(evaluation)
        input_settings = self._request.get_input_settings()
        settings = {
            label: tracker_settings | input_settings[label]
            for label, tracker_settings in self._request.get_tracker_settings().items()
        }
        html = render_report(evaluation, self._request.sequences, settings, job_count)
        _write_text(self._report_path, html)
        return self._report_path

    def _has_same_provenance(self) -> bool:
        try:
            previous_results = json.loads(self._json_path.read_bytes())
            return all(previous_results[key] == value for key, value in self._provenance.items())
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def _write_traces(self, evaluation: Evaluation) -> None:
        """Write the boxes as got10k and the OTB toolkit do, in the ground truth's coordinates."""
        boxes_by_file, ranges_by_file = {}, {}
        for result in evaluation.sequence_results:
            origin_offset = np.array([result.pixel_origin, result.pixel_origin, 0, 0])
            for relative_path, trace in _iter_trace_files(result):
                # Other toolkits expect a row for every frame. A skipped frame repeats the last box.
                numbers = np.arange(trace.frame_numbers[0], trace.frame_numbers[-1] + 1)
                rows = np.searchsorted(trace.frame_numbers, numbers, side="right") - 1
                boxes_by_file[relative_path] = trace.boxes[rows] + origin_offset
                if np.isfinite(trace.ranges).any():
                    is_skipped = trace.frame_numbers[rows] != numbers
                    ranges_by_file[relative_path] = np.where(is_skipped, np.nan, trace.ranges[rows])
        _replace_tables(self._boxes_directory, boxes_by_file)
        _replace_tables(self._ranges_directory, ranges_by_file)


def _evaluation_to_json(evaluation: Evaluation) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "lcrst_tracker": __version__,
        "trackers": {label: _tracker_to_json(evaluation, label) for label in evaluation.labels},
        "failures": evaluation.failures,
        "notes": {
            result.sequence_name: result.warnings
            for result in evaluation.sequence_results
            if result.warnings
        },
    }


def _tracker_to_json(evaluation: Evaluation, label: str) -> dict[str, Any]:
    target_metrics = evaluation.compute_target_metrics(label)
    targets = {}
    for target_name, runs in evaluation.get_runs(label).items():
        trace = runs[0].trace
        targets[target_name] = {
            "frames": len(trace.frame_numbers),
            "labelled_frames": int(trace.is_labeled.sum()),
            "present_frames": int(trace.is_present.sum()),
            "mean": target_metrics[target_name],
            "seeds": {str(run.seed): run.metrics for run in runs},
        }
    return {
        "mean": evaluation.mean(label),
        "calibration_error": compute_calibration(evaluation.get_traces(label)).expected_error,
        "targets": targets,
    }


def _iter_trace_files(result: SequenceResult) -> Iterator[tuple[Path, Trace]]:
    """Yield each trace with its path: LABEL/TARGET.txt, or LABEL-seedN/ for a further seed."""
    for target_name, runs in result.group_runs_by_target().items():
        for run in runs:
            first_seed = min(other.seed for other in runs if other.label == run.label)
            run_name = run.label if run.seed == first_seed else f"{run.label}-seed{run.seed}"
            path = Path(_make_file_name(run_name), f"{_make_file_name(target_name)}.txt")
            yield path, run.trace


def _replace_tables(directory: Path, tables: Mapping[Path, np.ndarray]) -> None:
    """Write `tables` by relative path, and delete the tables of an earlier evaluation."""
    stale_paths = set(directory.glob("*/*.txt"))
    for relative_path, table in tables.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as temporary_path:
            np.savetxt(temporary_path, table, fmt="%.3f", delimiter=",")
        stale_paths.discard(path)
    for path in stale_paths:
        path.unlink()
        with suppress(OSError):  # a directory that is not empty stays
            path.parent.rmdir()
            directory.rmdir()


def _write_text(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")


def _make_file_name(name: str) -> str:
    """Escape `name` as one visible path component. Distinct names give distinct results."""
    escaped_name = "".join(
        character
        if character.isalnum()
        else quote(character, safe=" ()+,=@", errors="surrogateescape")
        for character in name
    )
    name_bytes = escaped_name.encode()
    if len(name_bytes) > _MAX_FILE_NAME_BYTES:
        prefix = name_bytes[:_TRUNCATED_NAME_BYTES].decode(errors="ignore")
        escaped_name = f"{prefix}~{hashlib.sha256(name_bytes).hexdigest()[:_NAME_HASH_LENGTH]}"
    if escaped_name.startswith("."):
        return "%2E" + escaped_name[1:]
    return escaped_name


def _replace_nonfinite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None in nested dictionaries."""
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
