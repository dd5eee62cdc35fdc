"""Detects other `follow_target` servers with the same action name, from their heartbeats.

Each such server receives every goal, and a client takes the first result from any of them. The ROS
graph cannot replace heartbeats, because it lists a killed process for 20 s.
"""

from __future__ import annotations

from typing import NamedTuple

HEARTBEAT_PERIOD = 0.2  # seconds
HEARTBEAT_TIMEOUT = 1.0  # seconds


class _Heartbeat(NamedTuple):
    receive_time: float
    node_name: str
    is_stopped: bool


class DuplicateServerMonitor:
    """Times are in seconds on a steady clock."""

    def __init__(self, start_time: float) -> None:
        self._start_time = start_time
        self._heartbeats: dict[str, _Heartbeat] = {}  # the latest of each other server

    def add_heartbeat(self, server_id: str, node_name: str, is_stopped: bool, now: float) -> None:
        """Record another server's heartbeat. `msg/ServerHeartbeat.msg` describes the fields."""
        self._heartbeats[server_id] = _Heartbeat(now, node_name, is_stopped)

    def get_duplicate_names(self, now: float) -> list[str]:
        """Return the node names of the other servers that are alive."""
        self._discard_expired_heartbeats(now)
        return sorted(heartbeat.node_name for heartbeat in self._heartbeats.values())

    def are_others_stopped(self, now: float) -> bool:
        """Return whether no other server can be moving on a goal. At first, that is unknown."""
        self._discard_expired_heartbeats(now)
        if now - self._start_time < HEARTBEAT_TIMEOUT:
            return False
        return all(heartbeat.is_stopped for heartbeat in self._heartbeats.values())

    def _discard_expired_heartbeats(self, now: float) -> None:
        self._heartbeats = {
            server_id: heartbeat
            for server_id, heartbeat in self._heartbeats.items()
            if now - heartbeat.receive_time <= HEARTBEAT_TIMEOUT
        }
