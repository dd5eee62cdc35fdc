"""Reads ROS 2 parameter files without ROS."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from ..core.errors import InputError
from ..pipeline.config import Config, flatten_parameters

NODE_NAME = "lcrst_tracker"


def load_config(path: str | Path) -> Config:
    """Read the tracker node's parameter file, or a plain YAML mapping of the same parameters.

    Wildcard sections apply first, and then the section of `NODE_NAME` or the only named section.

    Raises:
        InputError: naming the file and the cause.
    """
    try:
        sections = read_parameter_sections(path)
        values = sections.pop("", {})
        if sections and values:
            raise InputError(f"{next(iter(values))} is not indented under ros__parameters")
        wildcard_nodes = [node for node in sections if node.endswith("*")]
        named_nodes = [node for node in sections if node not in wildcard_nodes]
        tracker_nodes = [node for node in named_nodes if node.split("/")[-1] == NODE_NAME]
        selected_nodes = tracker_nodes or named_nodes
        if len(selected_nodes) > 1:
            raise InputError(
                f"the file has parameters for several nodes ({', '.join(selected_nodes)}); keep one"
            )
        for node in wildcard_nodes + selected_nodes:
            values |= sections[node]
        return Config().with_overrides(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_parameter_sections(path: str | Path) -> dict[str, dict[str, Any]]:
    """Return the values by node name and dotted parameter name.

    Values that are not below any `ros__parameters` key are under the node name "".
    """
    try:
        document = yaml.safe_load(Path(path).read_bytes()) or {}
    except OSError as error:
        raise InputError(error.strerror) from None
    except yaml.YAMLError as error:
        raise InputError(str(error)) from None
    if not isinstance(document, dict):
        raise InputError("expected lines of `name: value`, with a space after the colon")
    sections: dict[str, dict[str, Any]] = {}
    for key_path, value in flatten_parameters(document):
        node_path, separator, parameter_name = key_path.partition("ros__parameters.")
        is_empty_section = key_path.endswith("ros__parameters") and value is None
        if separator:
            node_name = node_path.rstrip(".").replace(".", "/") or "/**"
            sections.setdefault(node_name, {})[parameter_name] = value
        elif "ros_parameters" in key_path:
            raise InputError("ros__parameters is spelled with two underscores")
        elif not is_empty_section:
            sections.setdefault("", {})[key_path] = value
    return sections
