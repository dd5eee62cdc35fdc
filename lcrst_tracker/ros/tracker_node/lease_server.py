"""The `~/lease_requests` subscription and the `~/target_lease` topic."""

from __future__ import annotations

import math
import threading
import time
from functools import partial

from rclpy.node import Node

from lcrst_tracker.msg import EndedLease, LeaseRequest, TargetLease
from lcrst_tracker.srv import StartTracking

from ...control.lease import LEASE_MESSAGE_PERIOD, LeaseEnd, LeaseOperation, LeaseState
from ...core.track import TrackEndedEvent
from ...pipeline.pipeline import Pipeline
from ...pipeline.results import FrameResult
from ..distros import PublisherEventCallbacks, SubscriptionEventCallbacks
from ..repeated_state import make_repeated_state_qos
from .context import TICK_PERIOD, NodeModule
from .lease_manager import Lease, LeaseManager
from .services import TargetServices

_QUEUE_DEPTH = 10


class LeaseServer(NodeModule):
    """Unlike the other modules, it exists in every lifecycle state, so that it can refuse a goal.

    Create it before the `~/target_visible` publisher. DDS announces publishers in order, so a
    follower that receives that topic then knows that it must also wait for `~/target_lease`.
    """

    def __init__(self, node: Node, pipeline: Pipeline, services: TargetServices) -> None:
        self._services = services
        self._logger = node.get_logger()
        self._manager = LeaseManager(pipeline, time.monotonic, self._log_end)
        self._publish_lock = threading.Lock()  # keeps the states of several threads in order
        self._published_state: LeaseState | None = None
        self._publish_time = -math.inf
        self._publisher = node.create_publisher(
            TargetLease,
            "~/target_lease",
            _QUEUE_DEPTH,
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
        )
        node.create_subscription(
            LeaseRequest,
            "~/lease_requests",
            self._on_request,
            make_repeated_state_qos(_QUEUE_DEPTH),
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def on_targets_ended(self, events: list[TrackEndedEvent]) -> None:
        self._manager.record_events(events)

    def on_frame_result(self, result: FrameResult) -> None:
        self._publish_if_due()

    def on_tick(self) -> None:
        self._publish_if_due()

    def on_deactivate(self) -> None:
        self._manager.end_current_lease("the tracker was deactivated")
        self._publish_if_due()

    def _on_request(self, request: LeaseRequest) -> None:
        lease = self._manager.process_request(request.token, LeaseOperation(request.operation))
        if lease:
            start_request = None
            if not request.id:
                start_request = StartTracking.Request(rois=[request.roi], stamp=request.stamp)
            self._services.submit_lease_start(
                start_request, partial(self._on_start_response, lease, request.id)
            )
        self._publish_if_due()

    def _on_start_response(
        self, lease: Lease, requested_id: str, response: StartTracking.Response
    ) -> None:
        if response.success:
            target_id = requested_id or response.ids[0]
            self._manager.grant_lease(lease, target_id, was_started=not requested_id)
        else:
            self._manager.refuse_lease(lease, response.message)
        self._publish_if_due()

    def _publish_if_due(self) -> None:
        with self._publish_lock:
            state, now = self._manager.get_state(), time.monotonic()
            is_republish_due = now - self._publish_time > LEASE_MESSAGE_PERIOD - TICK_PERIOD / 2
            if state == self._published_state and not is_republish_due:
                return
            self._published_state, self._publish_time = state, now
            message = TargetLease(
                follow_id=state.follow_id,
                token=state.token,
                is_renewed=state.is_renewed,
                ended=[EndedLease(**lease_end._asdict()) for lease_end in state.ended],
            )
            self._publisher.publish(message)

    def _log_end(self, lease_end: LeaseEnd) -> None:
        self._logger.info(f"the lease of goal {lease_end.token} ended: {lease_end.reason}")
