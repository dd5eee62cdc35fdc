"""The lifecycle node, which owns the pipeline and its parameters."""

from __future__ import annotations

from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from ...core.errors import InputError
from ...io.parameter_file import NODE_NAME
from ...pipeline.pipeline import Pipeline
from ...pipeline.roi import parse_rois
from ...trackers.registry import create_tracker
from ..parameters import declare_config, get_parameter_values
from .annotated import AnnotatedImagePublisher
from .camera_geometry import CameraGeometryProvider
from .context import NodeContext
from .detector import DetectorInput
from .lease_server import LeaseServer
from .localization import LocalizationPublisher
from .periodic_tasks import PeriodicTasks
from .scene_detections import SceneDetectionsPublisher
from .services import TargetServices
from .visibility import VisibilityPublisher
from .worker import TrackingWorker


class TrackerNode(LifecycleNode):
    """Publishers and subscriptions exist from configure to cleanup, and targets while active."""

    def __init__(self, **options: Any) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True, **options)
        config = declare_config(self)
        # One pipeline serves every activation, so that no assigned id is ever reused.
        self._pipeline = Pipeline(
            config=config, on_follow_change=self._on_follow_change, detect_in_background=True
        )
        self._pipeline.set_follow_id(config.node.follow_id)
        self._node_context: NodeContext | None = None
        self._worker: TrackingWorker | None = None
        self._periodic_tasks: PeriodicTasks | None = None
        self._is_syncing_follow_id = False
        self.add_on_set_parameters_callback(self._on_set_parameters)
        self._target_services = TargetServices(self, self._pipeline, self._is_active)
        self._lease_server = LeaseServer(self, self._pipeline, self._target_services)
        if config.node.autostart:
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise InputError("the node could not be configured")
            self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._join_threads()
        self._node_context = NodeContext(self, self._pipeline)
        try:
            self._load_default_tracker()
            self._create_modules(self._node_context)
        except Exception as error:  # rclpy would discard it without logging
            self.get_logger().error(f"cannot configure: {error}")
            self.on_cleanup(state)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._node_context and self._worker and self._periodic_tasks
        self._join_threads()
        settings = self._pipeline.config.node
        initial_rois = parse_rois(settings.initial_rois, settings.initial_real_height)
        self._pipeline.reset("the node was activated", initial_rois)
        self._node_context.is_active = True
        self._worker.start()
        self._periodic_tasks.start()
        self.get_logger().info(f"tracking in {self._node_context.image_topic}")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        context = self._node_context
        if context and context.is_active:
            assert self._worker
            with context.lock:
                context.is_active = False
                self._pipeline.reset("the node was deactivated")
                self._worker.stop()
                for module in self._worker.modules:
                    with context.log_exceptions():
                        module.on_deactivate()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        if self._node_context:
            self._node_context.destroy()
            self._node_context = None
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self.on_cleanup(None)
        super().destroy_node()

    def _is_active(self) -> bool:
        context = self._node_context
        return context is not None and context.is_active

    def _load_default_tracker(self) -> None:
        """Report missing weights now, and keep the imports out of the first request's latency."""
        config = self._pipeline.config
        tracker_name = config.resolve_tracker_name()
        tracker = create_tracker(tracker_name, **config.get_tracker_settings(tracker_name))
        description = f"the tracker is {tracker_name}"
        if tracker.network_description:
            description += f", with {tracker.network_description}"
        self.get_logger().info(description)
        if advice := config.describe_missing_networks():
            self.get_logger().info(advice)

    def _create_modules(self, context: NodeContext) -> None:
        # The executor serves ready subscriptions in their order of creation. The worker's is last,
        # so that camera info, TF and depth that arrive together with an image are applied first.
        geometry_provider = CameraGeometryProvider(context)
        modules = [
            self._lease_server,  # first, so that the others publish nothing on an expired lease
            VisibilityPublisher(context),
            LocalizationPublisher(context, geometry_provider),
            DetectorInput(context),
            SceneDetectionsPublisher(context),
            AnnotatedImagePublisher(context),
        ]
        self._worker = TrackingWorker(context, geometry_provider.get_tracking_geometry, modules)
        self._periodic_tasks = PeriodicTasks(context, self._worker.modules)

    def _join_threads(self) -> None:
        """Wait for the previous activation's threads. Deactivation does not wait for them."""
        if self._worker:
            self._worker.join()
        if self._periodic_tasks:
            self._periodic_tasks.join()

    def _on_follow_change(self, target_id: str) -> None:
        # The pipeline's lock is held here, and setting a parameter acquires it.
        if self.executor:
            self.executor.create_task(self._sync_follow_id_parameter)

    def _sync_follow_id_parameter(self) -> None:
        """Update the `follow_id` parameter after a request, or the end of the followed target."""
        follow_id = self._pipeline.follow_id
        if follow_id != self.get_parameter("follow_id").value:
            self._is_syncing_follow_id = True
            self.set_parameters([Parameter("follow_id", value=follow_id)])
            self._is_syncing_follow_id = False

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = get_parameter_values(parameters)
        try:
            config = self._pipeline.config.with_overrides(values)
            if self._node_context:
                self._reject_transport_changes(values)
            if "follow_id" in values and not self._is_syncing_follow_id:
                self._pipeline.set_follow_id(config.node.follow_id)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._pipeline.set_config(config)
        return SetParametersResult(successful=True)

    def _reject_transport_changes(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if name.endswith("_transport") and value != self.get_parameter(name).value:
                raise InputError(f"{name} can change only while the node is unconfigured")
