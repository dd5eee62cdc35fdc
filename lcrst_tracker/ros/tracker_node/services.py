"""The services that start, stop, follow, save and load targets."""

from __future__ import annotations

import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_srvs.srv import Trigger

from lcrst_tracker.srv import LoadTarget, SaveTarget, StartTracking, StopTracking

from ...core.errors import InputError
from ...io.messages.header import stamp_to_nanoseconds
from ...io.messages.images import FrameDecoder
from ...io.messages.tracks import roi_from_msg
from ...pipeline.pipeline import Pipeline
from ...pipeline.roi import Roi
from ...trackers.memory import Memory
from .request_order import RequestOrder, ServiceRequest

_SERVICE_QOS = QoSProfile(depth=100)  # the default of 10 would silently drop a burst of requests
_PERSON_ID = "person"  # of the target of `~/follow_person`, so that each call replaces the last

ResponseSender = Callable[[Any], None]
# Takes the request and the response, fills the response's own fields, and returns its `message`.
RequestHandler = Callable[[Any, Any], str]


class TargetServices:
    """They exist in every lifecycle state, so that a client is told that the node is not active."""

    def __init__(self, node: Node, pipeline: Pipeline, is_active: Callable[[], bool]) -> None:
        self._node = node
        self._pipeline = pipeline
        self._is_active = is_active
        self._logger = node.get_logger()
        self._start_thread = ThreadPoolExecutor(1, "start")
        self._request_order = RequestOrder()
        self._create_service(StartTracking, "~/start_tracking", self._on_start_request)
        self._create_service(StopTracking, "~/stop_tracking", self._on_stop_request)
        self._create_service(SaveTarget, "~/save_target", self._on_save_request)
        self._create_service(LoadTarget, "~/load_target", self._on_load_request)
        self._create_service(Trigger, "~/follow_person", self._on_follow_person_request)
        self._create_service(Trigger, "~/stop_following", self._on_stop_following_request)

    def submit_lease_start(self, request: Any | None, send: ResponseSender) -> None:
        """Handle a goal's `StartTracking` request in order with those of the service.

        A `request` of None starts nothing, and succeeds after the earlier starts if the node is
        active.
        """
        if request is not None:
            self._on_start_request(request, 0, send)
            return
        start = self._request_order.add_start([], 0)
        self._submit_start(start, lambda *_: "", None, StartTracking.Response(), send)

    def _create_service(
        self, service_class: Any, name: str, callback: Callable[[Any, int, ResponseSender], None]
    ) -> None:
        """Create a service whose response can be sent later, from any thread.

        Args:
            callback: takes the request, the client's stamp in nanoseconds, and a `ResponseSender`.
        """
        # rclpy passes a request's header only to `send_response`. So its callback returns the
        # request itself, and a replacement of `send_response` receives both.
        service = self._node.create_service(
            service_class, name, lambda request, _: request, qos_profile=_SERVICE_QOS
        )
        send_response = service.send_response

        def dispatch_request(request: Any, header: Any) -> None:
            callback(
                request, header.source_timestamp, lambda response: send_response(response, header)
            )

        service.send_response = dispatch_request

    def _on_start_request(self, request: Any, send_stamp: int, send: ResponseSender) -> None:
        start = self._request_order.add_start([roi.id for roi in request.rois], send_stamp)
        handler = partial(self._start_targets, start)
        self._submit_start(start, handler, request, StartTracking.Response(), send)

    def _on_load_request(self, request: Any, send_stamp: int, send: ResponseSender) -> None:
        start = self._request_order.add_start([request.id], send_stamp)
        handler = partial(self._load_target, start)
        self._submit_start(start, handler, request, LoadTarget.Response(), send)

    def _on_follow_person_request(
        self, request: Any, send_stamp: int, send: ResponseSender
    ) -> None:
        start = self._request_order.add_start([_PERSON_ID], send_stamp)
        handler = partial(self._follow_person, start)
        self._submit_start(start, handler, request, Trigger.Response(), send)

    def _on_stop_following_request(
        self, request: Any, send_stamp: int, send: ResponseSender
    ) -> None:
        """Stop now, and again after the pending starts, any of which may set `follow`."""
        self._request_order.add_stop([_PERSON_ID], send_stamp)
        self._pipeline.set_follow_id("")

        def stop_and_respond() -> None:
            self._pipeline.set_follow_id("")
            send(Trigger.Response(success=True, message="no target is followed"))

        self._start_thread.submit(stop_and_respond)

    def _on_save_request(self, request: Any, send_stamp: int, send: ResponseSender) -> None:
        send(self._run_handler(self._save_target, request, SaveTarget.Response()))

    def _on_stop_request(self, request: Any, send_stamp: int, send: ResponseSender) -> None:
        handler = partial(self._stop_targets, send_stamp)
        send(self._run_handler(handler, request, StopTracking.Response()))

    def _submit_start(
        self,
        start: ServiceRequest,
        handler: RequestHandler,
        request: Any,
        response: Any,
        send: ResponseSender,
    ) -> None:
        """Build the trackers on another thread, so that the executor keeps receiving images."""

        def handle_and_respond() -> None:
            self._run_handler(handler, request, response)
            self._request_order.finish_start(start)
            send(response)

        self._start_thread.submit(handle_and_respond)

    def _run_handler(self, handler: RequestHandler, request: Any, response: Any) -> Any:
        """Return `response`, with `success` and `message` set."""
        try:
            if not self._is_active():
                raise InputError("the node is not active")
            response.message = handler(request, response)
            response.success = True
        except InputError as error:
            response.message = str(error)
        except Exception as error:  # the client must get a response in every case
            response.message = f"the tracker failed: {error!r}"
            self._logger.error(response.message)
        return response

    def _start_targets(self, start: ServiceRequest, request: Any, response: Any) -> str:
        rois = [roi_from_msg(roi) for roi in request.rois]
        stamp = stamp_to_nanoseconds(request.stamp)
        target_ids = self._pipeline.start_targets(
            rois,
            tracker=request.tracker,
            stamp=stamp,
            frame=FrameDecoder().make_frame(request.image) if request.image.data else None,
            follow=request.follow,
            is_canceled=partial(self._request_order.is_canceled, start),
        )
        response.ids = target_ids
        clauses = [f"started {', '.join(target_ids)}"]
        tracks = {track.id: track for track in self._pipeline.get_tracks_at(stamp)}
        for target_id, roi in zip(target_ids, rois, strict=True):
            track = tracks.get(target_id)
            if track is None:  # it has already been stopped
                continue
            if track.init_warning:
                clauses.append(f"{target_id}: {track.init_warning}")
            if roi.real_height and not track.real_height:
                clauses.append(
                    f"the real_height of {target_id} is ignored, "
                    "because the image border truncates its ROI"
                )
        message = "; ".join(clauses)
        self._logger.info(message)
        return message

    def _load_target(self, start: ServiceRequest, request: Any, response: Any) -> str:
        memory = Memory.from_bytes(request.data.tobytes())
        (response.id,) = self._pipeline.start_targets(
            [Roi.from_memory(memory, request.id)],
            tracker=request.tracker,
            follow=request.follow,
            is_canceled=partial(self._request_order.is_canceled, start),
        )
        message = f"searching for {response.id}"
        self._logger.info(message)
        return message

    def _follow_person(self, start: ServiceRequest, request: Any, response: Any) -> str:
        detection, frame = self._pipeline.find_frontal_person()
        real_height = self._pipeline.config.detector.get_class_height(detection.label)
        self._pipeline.start_targets(
            [Roi(detection.box, _PERSON_ID, detection.label, real_height)],
            frame=frame,
            follow=True,
            is_canceled=partial(self._request_order.is_canceled, start),
        )
        message = f"following {_PERSON_ID}"
        self._logger.info(message)
        return message

    def _save_target(self, request: Any, response: Any) -> str:
        target_id = request.id or self._pipeline.follow_id
        if not target_id:
            raise InputError("id is empty, and no target is followed")
        response.data = array.array("B", self._pipeline.save_target(target_id).to_bytes())
        return f"saved {target_id}"

    def _stop_targets(self, send_stamp: int, request: Any, response: Any) -> str:
        requested_ids = set(request.ids)
        pending_ids = self._request_order.get_pending_ids()
        known_ids = pending_ids | {track.id for track in self._pipeline.get_tracks_at(0)}
        # A rejected request must change nothing. But if all its ids are unknown, they may be those
        # of a start that is still in transit.
        if requested_ids <= known_ids or requested_ids.isdisjoint(known_ids):
            self._request_order.add_stop(requested_ids, send_stamp)
        stopped_ids = self._pipeline.stop_targets(request.ids, pending_ids=pending_ids)
        canceled_ids = pending_ids & requested_ids if requested_ids else pending_ids
        stopped_ids += sorted(canceled_ids - set(stopped_ids))
        return f"stopped {', '.join(stopped_ids)}" if stopped_ids else "there were no targets"
