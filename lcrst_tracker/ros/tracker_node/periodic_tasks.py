"""The thread that ticks the modules, adapts QoS and publishes `/diagnostics`."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Sequence

from diagnostic_msgs.msg import DiagnosticArray

from ..diagnostics import make_diagnostics_msg
from .context import TICK_PERIOD, NodeContext, NodeModule

_TICKS_PER_QOS_CHECK = round(0.25 / TICK_PERIOD)
_TICKS_PER_DIAGNOSTICS = round(1.0 / TICK_PERIOD)


class PeriodicTasks:
    """A thread instead of a ROS timer: it adds no executor load, and no callback can delay it."""

    def __init__(self, context: NodeContext, modules: Sequence[NodeModule]) -> None:
        self._context = context
        self._modules = modules
        self._diagnostics_publisher = context.create_publisher(DiagnosticArray, "/diagnostics")
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Run until the node is deactivated."""
        self._thread = threading.Thread(target=self._run_loop, name="tick", daemon=True)
        self._thread.start()

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _run_loop(self) -> None:
        context = self._context
        for tick_count in itertools.count(1):
            time.sleep(TICK_PERIOD)  # before Python 3.11, Event.wait uses the wall clock
            with context.lock:
                if not context.is_active:
                    return
                for module in self._modules:
                    with context.log_exceptions():
                        module.on_tick()
                with context.log_exceptions():
                    if tick_count % _TICKS_PER_QOS_CHECK == 0:
                        self._adapt_subscriptions()
                    if tick_count % _TICKS_PER_DIAGNOSTICS == 0:
                        self._publish_diagnostics()

    def _adapt_subscriptions(self) -> None:
        executor = self._context.node.executor
        if executor:
            for subscription in self._context.subscriptions:
                if subscription.needs_best_effort():
                    executor.create_task(subscription.use_best_effort)

    def _publish_diagnostics(self) -> None:
        # Collected even without a subscriber, because modules also log and reset their counters.
        entries = []
        for module in self._modules:
            with self._context.log_exceptions():
                entries += module.collect_diagnostics()
        entries += self._context.collect_diagnostics()
        if self._diagnostics_publisher.get_subscription_count():
            self._diagnostics_publisher.publish(make_diagnostics_msg(self._context.node, entries))
