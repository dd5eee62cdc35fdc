"""Declares settings as ROS parameters, with their descriptions and ranges.

The node must be created with `automatically_declare_parameters_from_overrides=True`. That exposes
misspelled names, and values such as 5 for 5.0, which rclpy would reject.
"""

from __future__ import annotations

import array
import difflib
import itertools
import sys
from collections.abc import Collection, Iterable
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rcl_interfaces.srv import SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter

from ..core.errors import InputError, make_unknown_name_error
from ..core.settings import ParameterSpec, SettingsT
from ..io.parameter_file import read_parameter_sections
from ..pipeline.config import DETECTOR_HEIGHTS_PREFIX, Config, is_rclpy_parameter

_MIN_MISSPELLING_SIMILARITY = 0.8  # difflib ratio to a valid name


def declare_config(node: Node) -> Config:
    """Declare every setting of the tracker node, and return them with the node's overrides."""
    defaults = Config()
    config = defaults.with_overrides(_take_overrides(node, defaults.get_parameters()))
    for name, parameter in config.get_parameters().items():
        _declare_parameter(node, name, parameter.spec, parameter.value)
    return config


def declare_settings(node: Node, defaults: SettingsT) -> SettingsT:
    """Declare each field of `defaults`, and return a copy with the node's overrides."""
    specs = defaults.get_specs()
    settings = defaults.with_overrides(_take_overrides(node, specs))
    for name, spec in specs.items():
        _declare_parameter(node, name, spec, getattr(settings, name))
    return settings


def get_parameter_values(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """Return the values by name, except those of the parameters that rclpy declares itself."""
    values = {}
    for parameter in parameters:
        if not is_rclpy_parameter(parameter.name):
            value = parameter.value
            values[parameter.name] = value.tolist() if isinstance(value, array.array) else value
    return values


def make_follow_request(target_id: str) -> SetParameters.Request:
    """Return the request that sets a tracker node's `follow_id`."""
    parameter = Parameter("follow_id", value=target_id)
    return SetParameters.Request(parameters=[parameter.to_parameter_msg()])


def _take_overrides(node: Node, valid_names: Collection[str]) -> dict[str, Any]:
    """Undeclare the automatically declared parameters, and return those that are this node's."""
    declared_parameters = node.get_parameters_by_prefix("")
    _warn_of_ignored_files(node, declared_parameters, valid_names)
    overrides = {}
    for name, value in get_parameter_values(declared_parameters.values()).items():
        node.undeclare_parameter(name)
        if name in valid_names or name.startswith(("trackers.", DETECTOR_HEIGHTS_PREFIX)):
            overrides[name] = value
        elif difflib.get_close_matches(name, valid_names, cutoff=_MIN_MISSPELLING_SIMILARITY):
            raise make_unknown_name_error("parameter", name, valid_names)
        else:  # a `/**` section may hold other nodes' parameters
            node.get_logger().warning(f"ignoring {name}, which is not a parameter of this node")
    return overrides


def _warn_of_ignored_files(
    node: Node, applied_names: Collection[str], valid_names: Collection[str]
) -> None:
    """ROS silently ignores a parameter file's section if its name is not the node's."""
    for option, path in itertools.pairwise(sys.argv):
        if option != "--params-file":
            continue
        try:
            sections = read_parameter_sections(path)
        except InputError:
            continue  # ROS's own parser has accepted the file
        names_in_file = {name for values in sections.values() for name in values}
        relevant_names = names_in_file.intersection(valid_names)
        if relevant_names and relevant_names.isdisjoint(applied_names):
            node.get_logger().warning(
                f"{path} has no effect: it is for {', '.join(sections)}, but this node is "
                f"{node.get_fully_qualified_name()}; use that name or /** as the section's key"
            )


def _declare_parameter(node: Node, name: str, spec: ParameterSpec, value: Any) -> None:
    descriptor = ParameterDescriptor(
        description=spec.description,
        additional_constraints=f"one of {', '.join(spec.choices)}" if spec.choices else "",
        dynamic_typing=True,  # `ParameterSpec` validates the type, and accepts 5 for 5.0
    )
    if spec.value_range:
        minimum, maximum = spec.value_range
        if spec.value_type is int:
            descriptor.integer_range = [
                IntegerRange(from_value=int(minimum), to_value=int(maximum), step=1)
            ]
        else:
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(minimum), to_value=float(maximum))
            ]
    node.declare_parameter(name, value, descriptor, ignore_override=True)
