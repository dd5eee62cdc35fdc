"""All settings under one set of names, for the node's parameters and for `--config`."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..association.settings import DetectorSettings
from ..core.errors import make_unknown_name_error
from ..core.settings import ParameterSpec, Settings
from ..inference.weights import describe_missing_scene_networks
from ..localization.settings import SpatialSettings
from ..trackers.registry import AUTO, PRESETS, get_preset, resolve_tracker_name
from ..trackers.settings import TrackerSettings
from .roi import parse_rois
from .settings import NodeSettings, PipelineSettings

DETECTOR_HEIGHTS_PREFIX = "detector_heights."
_SHARED_TRACKER_FIELDS = TrackerSettings.get_specs().keys()
_LIST_PARAMETERS = ("initial_rois", "detector_classes", "detector_heights")  # stored as strings
_RCLPY_PARAMETERS = ("use_sim_time", "qos_overrides", "start_type_description_service")


class Parameter(NamedTuple):
    spec: ParameterSpec
    value: Any


class _ParameterLocation(NamedTuple):
    group_name: str  # a field of `Config`, or a tracker's name
    group: Settings
    field_name: str


@dataclass(frozen=True)
class Config:
    """A parameter is named after its field, or `trackers.<tracker>.<field>` for one tracker."""

    pipeline: PipelineSettings = field(default_factory=PipelineSettings)
    node: NodeSettings = field(default_factory=NodeSettings)
    spatial: SpatialSettings = field(default_factory=SpatialSettings)
    detector: DetectorSettings = field(default_factory=DetectorSettings)
    trackers: Mapping[str, TrackerSettings] = field(
        default_factory=lambda: {name: preset.settings for name, preset in PRESETS.items()}
    )

    def get_groups(self) -> dict[str, Settings]:
        """Return all settings but the trackers', by the name of their field in this class."""
        return {name: group for name, group in vars(self).items() if isinstance(group, Settings)}

    def get_parameters(self) -> dict[str, Parameter]:
        """Return the declaration and the value of every parameter, by name."""
        return {
            name: Parameter(group.get_specs()[field_name], getattr(group, field_name))
            for name, (_, group, field_name) in self._build_parameter_index().items()
        }

    def resolve_tracker_name(self, name: str = "") -> str:
        """Return the preset that `name` selects. Empty means the `tracker` setting."""
        return resolve_tracker_name(name or self.pipeline.tracker, self.pipeline.weights)

    def describe_missing_networks(self) -> str:
        """Return why `auto` selects lcrst-nano instead of lcrst-reid, or "" if it does not."""
        if self.pipeline.tracker != AUTO or self.resolve_tracker_name() != "lcrst-nano":
            return ""
        return describe_missing_scene_networks(self.pipeline.weights)

    def get_tracker_settings(self, name: str) -> dict[str, Any]:
        """Return the keyword arguments for `create_tracker(name, ...)`."""
        name = self.resolve_tracker_name(name)
        get_preset(name)  # raises InputError for an unknown name
        shared_values = {key: getattr(self.pipeline, key) for key in _SHARED_TRACKER_FIELDS}
        return dataclasses.asdict(self.trackers[name]) | shared_values

    def with_overrides(self, overrides: Mapping[str, Any]) -> Config:
        """Return a copy with these parameters, which may be nested as in a YAML file.

        Raises:
            InputError: naming the first unknown parameter or invalid value.
        """
        parameter_index = self._build_parameter_index()
        deprecated_names = {
            _normalize_name(f"trackers.{tracker_name}.{field_name}")
            for tracker_name, group in self.trackers.items()
            for field_name in group.deprecated_names
        }
        values_by_group: dict[str, dict[str, Any]] = {}
        for name, value in _merge_detector_heights(dict(flatten_parameters(overrides))).items():
            if is_rclpy_parameter(name) or name in deprecated_names:
                continue
            if name not in parameter_index:
                similar_names = [key for key in parameter_index if "." in name or "." not in key]
                raise make_unknown_name_error("setting", name, similar_names)
            group_name, group, field_name = parameter_index[name]
            spec = group.get_specs()[field_name]
            value = spec.validate_value(name, _convert_yaml_value(name, spec, value))
            values_by_group.setdefault(group_name, {})[field_name] = value

        def override_groups(groups: Mapping[str, Settings]) -> dict[str, Any]:
            return {
                name: group.with_overrides(values_by_group.get(name, {}))
                for name, group in groups.items()
            }

        config = Config(
            **override_groups(self.get_groups()), trackers=override_groups(self.trackers)
        )
        parse_rois(config.node.initial_rois)
        return config

    def _build_parameter_index(self) -> dict[str, _ParameterLocation]:
        index = {
            field_name: _ParameterLocation(group_name, group, field_name)
            for group_name, group in self.get_groups().items()
            for field_name in group.get_specs()
        }
        for tracker_name, group in self.trackers.items():
            for field_name in group.get_specs():
                if field_name not in _SHARED_TRACKER_FIELDS:
                    name = _normalize_name(f"trackers.{tracker_name}.{field_name}")
                    index[name] = _ParameterLocation(tracker_name, group, field_name)
        return index


def is_rclpy_parameter(name: str) -> bool:
    """Return whether rclpy declares this parameter for every node."""
    return name.split(".")[0] in _RCLPY_PARAMETERS


def flatten_parameters(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of a nested mapping, with dotted parameter names."""
    for key, value in values.items():
        name = _normalize_name(f"{prefix}{key}")
        if isinstance(value, Mapping):
            yield from flatten_parameters(value, f"{name}.")
        else:
            yield name, value


def _merge_detector_heights(values: dict[str, Any]) -> dict[str, Any]:
    """ROS splits `detector_heights: {person: 1.7}` into one parameter per class; join them."""
    merged_values, entries = {}, []
    for name, value in values.items():
        if name.startswith(DETECTOR_HEIGHTS_PREFIX):
            entries.append(f"{name.removeprefix(DETECTOR_HEIGHTS_PREFIX)}: {value}")
        else:
            merged_values[name] = value
    if entries:
        merged_values["detector_heights"] = entries
    return merged_values


def _normalize_name(name: str) -> str:
    if name.startswith(DETECTOR_HEIGHTS_PREFIX):
        return name  # ends in a class name, which may contain a hyphen
    return name.replace("-", "_")  # `--ros-args -p` cannot parse the hyphen in lcrst-fast


def _convert_yaml_value(name: str, spec: ParameterSpec, value: Any) -> Any:
    """Convert a value whose type YAML inferred, if the parameter's type leaves no ambiguity."""
    if name in _LIST_PARAMETERS and isinstance(value, list):
        return ", ".join(str(item).strip("[]") for item in value)
    if spec.value_type is str and type(value) is int:
        return str(value)
    if spec.value_type in (int, float) and isinstance(value, str):
        with contextlib.suppress(ValueError):
            return float(value)  # PyYAML parses 1e-3 as a string, and ROS as a number
    return value
