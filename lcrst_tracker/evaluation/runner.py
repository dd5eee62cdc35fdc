"""Runs trackers on sequences. Each frame is decoded once and passed to each tracker in turn."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..core.errors import InputError
from ..core.settings import parse_setting
from ..io.recordings.base import suppress_warning_log
from ..io.recordings.offline_runner import configure_tracker
from ..pipeline.config import Config
from ..pipeline.multi_target_tracker import TrackerFactory
from ..trackers.registry import create_tracker, get_preset
from ..trackers.settings import NetworkSettings, OpenCvSettings
from .jobs import JobFailure, ProgressCallback, run_jobs
from .results import Evaluation, Run, SequenceResult
from .run_cache import RunCache, RunOutput, describe_environment
from .sequences import AnnotatedFrame, SequenceStream
from .tracker_run import RunSpec, TrackerRun

_DETERMINISTIC_SETTINGS_TYPES = (OpenCvSettings, NetworkSettings)  # these trackers ignore `seed`


class Variant(NamedTuple):
    """A tracker with changed settings, under its own label.

    Attributes:
        settings: the tracker's own settings, or any of the node's parameters.
        tracker_factory: replaces `create_tracker`, and has its signature. It must be picklable if
            `jobs` is above 1. Its runs are never cached.
    """

    label: str
    tracker: str
    settings: Mapping[str, Any] = {}
    tracker_factory: TrackerFactory | None = None

    @classmethod
    def parse(cls, text: str) -> Variant:
        """Parse "lcrst", "lcrst:name=value,name=value" or "label=lcrst:name=value"."""
        prefix, _, settings_text = text.partition(":")
        label, _, tracker = prefix.rpartition("=")
        settings = dict(parse_setting(item) for item in settings_text.split(",") if item)
        return cls(label or text, tracker, settings)

    def make_config(self, base_config: Config) -> Config:
        """Return `base_config` with this tracker selected and these settings applied."""
        tracker_name = base_config.resolve_tracker_name(self.tracker)
        return configure_tracker(base_config, tracker_name, self.settings)


class OpenableSequence(Protocol):
    """A `Sequence`, or any other picklable source of annotated frames."""

    @property
    def name(self) -> str: ...

    def open(self, config: Config) -> SequenceStream: ...


def evaluate(
    sequences: Iterable[OpenableSequence],
    trackers: Iterable[str | Variant],
    config: Config | None = None,
    seeds: int = 1,
    jobs: int = 1,
    cache_directory: Path | None = None,
) -> Evaluation:
    """Run each tracker on each sequence. A sequence that fails is in the result's `failures`.

    For single-threaded timing, call `core.threads.use_one_thread` first.

    Args:
        config: the settings that the trackers share; the defaults if omitted.
        seeds: the number of runs of each tracker, with seeds that count up from `config`'s.
        jobs: the number of sequences that are processed at one time.
        cache_directory: finished runs are stored here, and reused while the inputs, settings,
            weights and code are unchanged.
    """
    if seeds < 1 or jobs < 1:
        raise InputError(f"seeds and jobs must be at least 1, not {seeds} and {jobs}")
    specs = _make_run_specs(trackers, config or Config(), seeds)
    describe_environment()  # cached now, while the code on disk is still the code that runs
    sequences = list(sequences)
    results = run_jobs(partial(_run_sequence_job, specs, cache_directory), sequences, jobs)
    return Evaluation(
        [
            SequenceResult(sequence.name, failure=result.cause)
            if isinstance(result, JobFailure)
            else result
            for sequence, result in zip(sequences, results, strict=True)
        ]
    )


def _make_run_specs(
    trackers: Iterable[str | Variant], base_config: Config, seed_count: int
) -> list[RunSpec]:
    specs: list[RunSpec] = []
    for tracker in trackers:
        variant = Variant(tracker, tracker) if isinstance(tracker, str) else tracker
        config = variant.make_config(base_config).with_overrides({"drop_after": 0})
        if any(spec.label == variant.label for spec in specs):
            raise InputError(f"the tracker {variant.label} is given twice")
        # A tracker that cannot be created is one error now, instead of one for each sequence.
        tracker_name = config.resolve_tracker_name()
        tracker_factory = variant.tracker_factory or create_tracker
        tracker_factory(tracker_name, **config.get_tracker_settings(tracker_name))

        is_deterministic = type(get_preset(tracker_name).settings) in _DETERMINISTIC_SETTINGS_TYPES
        for seed_offset in range(1 if is_deterministic else seed_count):
            seeded_config = config.with_overrides({"seed": config.pipeline.seed + seed_offset})
            specs.append(RunSpec(variant.label, seeded_config, variant.tracker_factory))
    return specs


def _run_sequence_job(
    specs: list[RunSpec],
    cache_directory: Path | None,
    sequence: OpenableSequence,
    add_progress: ProgressCallback,
) -> SequenceResult:
    try:
        with suppress_warning_log():
            return _evaluate_sequence(specs, cache_directory, sequence, add_progress)
    except (InputError, OSError) as error:
        return SequenceResult(sequence.name, failure=str(error))
    except Exception as error:  # the other sequences continue after any error
        return SequenceResult(sequence.name, failure=repr(error))


def _evaluate_sequence(
    specs: list[RunSpec],
    cache_directory: Path | None,
    sequence: OpenableSequence,
    add_progress: ProgressCallback,
) -> SequenceResult:
    result = SequenceResult(sequence.name, is_cached=True)
    outputs: dict[int, RunOutput] = {}  # by index in `specs`
    groups = _group_by_input_settings(specs)
    for group in groups:
        stream = sequence.open(next(iter(group.values())).config)
        result.pixel_origin = stream.pixel_origin
        cache = None
        if cache_directory and stream.cache_key:
            cache = RunCache(cache_directory, stream.cache_key)

        runs: dict[int, TrackerRun] = {}
        for index, spec in group.items():
            cached_output = cache.load_run(spec.config) if cache and spec.is_cacheable else None
            if cached_output:
                outputs[index] = cached_output
            else:
                runs[index] = TrackerRun(spec, stream.depth_topic)
        if runs:
            result.is_cached = False
            _process_stream(
                stream, list(runs.values()), lambda fraction: add_progress(fraction / len(groups))
            )
        for index, run in runs.items():
            outputs[index] = RunOutput(run.build_traces(), stream.warnings + run.warnings)
            if cache and group[index].is_cacheable:
                cache.save_run(group[index].config, outputs[index])

    for index, spec in enumerate(specs):
        seed = spec.config.pipeline.seed
        for target_id, trace in outputs[index].traces.items():
            result.runs.append(Run(sequence.name, target_id, spec.label, seed, trace))
        for message in outputs[index].warnings:
            result.add_warning(message)
    return result


def _group_by_input_settings(specs: list[RunSpec]) -> list[dict[int, RunSpec]]:
    """Group the specs, with their indices, so that one pass over a recording serves each group."""
    groups: dict[Any, dict[int, RunSpec]] = defaultdict(dict)
    for index, spec in enumerate(specs):
        config = spec.config
        groups[config.spatial, config.detector, config.node.initial_real_height][index] = spec
    return list(groups.values())


def _process_stream(
    stream: SequenceStream, runs: list[TrackerRun], add_progress: ProgressCallback
) -> None:
    rng = random.Random(0)
    for annotated in stream.frames:
        _decode_inputs(annotated)
        for run in runs:
            run.process_frame(annotated)
        rng.shuffle(runs)  # a tracker's speed depends on what the previous one left in the cache
        add_progress(1 / stream.frame_count if stream.frame_count else 0.0)


def _decode_inputs(annotated: AnnotatedFrame) -> None:
    """Decode lazy inputs now, so that the first tracker to use them is not timed for it."""
    _ = annotated.frame.image
    for depth_image in annotated.inputs.make_depth_images(annotated.frame):
        with suppress(InputError):  # the pipeline reports corrupt depth
            _ = depth_image.values
