"""The `/diagnostics` message of every node in the package."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class DiagnosticEntry(NamedTuple):
    name: str  # published as "<node name>: <name>"
    level: bytes  # OK, WARN or ERROR
    message: str
    values: Mapping[str, Any]  # each is converted with `str`


def make_diagnostics_msg(node: Node, entries: Iterable[DiagnosticEntry]) -> DiagnosticArray:
    """Return one `DiagnosticStatus` for each entry, stamped with the node's clock."""
    node_name = node.get_fully_qualified_name()
    statuses = [
        DiagnosticStatus(
            level=entry.level,
            name=f"{node_name.removeprefix('/')}: {entry.name}",
            message=entry.message,
            hardware_id=node_name,
            values=[KeyValue(key=key, value=str(value)) for key, value in entry.values.items()],
        )
        for entry in entries
    ]
    return DiagnosticArray(header=Header(stamp=node.get_clock().now().to_msg()), status=statuses)
