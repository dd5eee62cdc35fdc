"""What one `lcrst eval` compares: trackers to run, and saved results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..io.recordings.base import suppress_warning_log
from ..pipeline.config import Config
from .results import Evaluation, SequenceResult
from .runner import Variant, evaluate
from .saved_results import is_table_file, score_saved_results
from .sequences import Sequence

SettingsByLabel = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class EvaluationRequest:
    sequences: list[Sequence]
    variants: list[Variant]
    config: Config
    seed_count: int
    saved_result_paths: dict[str, Path]  # by label
    results_topic: str | None

    @classmethod
    def from_options(
        cls,
        sequences: list[Sequence],
        trackers: list[str],
        config: Config,
        *,
        seed_count: int = 1,
        result_paths: Iterable[str | Path] = (),
        results_topic: str | None = None,
    ) -> EvaluationRequest:
        """Create the request. With no trackers and no saved results, `config`'s tracker runs.

        Args:
            trackers: texts for `Variant.parse`.
            result_paths: saved results. By default the sequence itself is one, if it is a table
                or `results_topic` is given.
        """
        paths = [Path(path).expanduser().resolve() for path in result_paths]
        if not paths and (results_topic or is_table_file(sequences[0].path)):
            paths = [sequences[0].path]
        if paths and len(sequences) > 1:
            raise InputError(
                f"saved results apply to one recording, but {len(sequences)} were found"
            )
        if not trackers and not paths:
            trackers = [config.pipeline.tracker]
        variants = [Variant.parse(config.resolve_tracker_name(text)) for text in trackers]
        label_counts = Counter(variant.label for variant in variants)
        label_counts.update(path.stem for path in paths)
        paths_by_label = {
            path.stem if label_counts[path.stem] == 1 else str(path): path for path in paths
        }
        return cls(sequences, variants, config, seed_count, paths_by_label, results_topic)

    def run_evaluation(self, job_count: int = 1, cache_directory: Path | None = None) -> Evaluation:
        """Score the saved results and run the trackers. See `evaluate` for the arguments."""
        saved_result = SequenceResult(self.sequences[0].name)
        with suppress_warning_log():
            for label, path in self.saved_result_paths.items():
                score_saved_results(
                    self.sequences[0], label, path, self.results_topic, saved_result
                )
        if not self.variants:
            return Evaluation([saved_result])
        evaluation = evaluate(
            self.sequences, self.variants, self.config, self.seed_count, job_count, cache_directory
        )
        first_result = evaluation.sequence_results[0]
        first_result.runs += saved_result.runs
        for message in saved_result.warnings:
            first_result.add_warning(message)
        return evaluation

    def get_tracker_settings(self) -> SettingsByLabel:
        """Return the arguments of `create_tracker` for each variant."""
        return {
            variant.label: variant.make_config(self.config).get_tracker_settings("")
            for variant in self.variants
        }

    def get_input_settings(self) -> SettingsByLabel:
        """Return each variant's settings for depth, calibration, TF and detections."""
        settings = {}
        for variant in self.variants:
            config = variant.make_config(self.config)
            settings[variant.label] = {
                **asdict(config.spatial),
                **asdict(config.detector),
                "initial_real_height": config.node.initial_real_height,
            }
        return settings

    def get_input_paths(self) -> list[Path]:
        """Return the recordings, ground-truth files and saved results."""
        paths = list(self.saved_result_paths.values())
        for sequence in self.sequences:
            paths += [sequence.path, *sequence.truth_files]
        return paths

    def to_json(self) -> dict[str, Any]:
        """Return the value of the key `request` in results.json."""
        return {
            "sequences": {
                sequence.name: _sequence_to_json(sequence) for sequence in self.sequences
            },
            "trackers": self.get_tracker_settings(),
            "input_settings": self.get_input_settings(),
            "seeds": self.seed_count,
            "saved": {label: str(path) for label, path in self.saved_result_paths.items()},
            "saved_topic": self.results_topic,
        }


def _sequence_to_json(sequence: Sequence) -> dict[str, Any]:
    return {
        "path": str(sequence.path),
        "truth": [str(path.resolve()) for path in sequence.truth_files],
        "truth_format": sequence.truth_format,
        "first_frame": sequence.first_frame,
        "rois": [list(box) for box in sequence.rois],
        "options": {name: str(value) for name, value in sequence.source_options.items()},
    }
