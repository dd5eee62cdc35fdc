"""Start-up and shutdown of a node's process. This module imports neither ROS nor NumPy on load."""

from __future__ import annotations

import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ..core.errors import InputError
from ..core.threads import use_one_thread

if TYPE_CHECKING:
    from rclpy.node import Node

_INVALID_INPUT_EXIT_STATUS = 2
_EXECUTOR_JOIN_TIMEOUT = 0.3  # seconds; a callback that takes longer does not delay shutdown
_SHUTDOWN_TIMEOUT = 3.0  # seconds; `ros2 launch` escalates to SIGTERM after 5
_SHUTDOWN_POLL_PERIOD = 0.05  # seconds


@runtime_checkable
class GracefulShutdown(Protocol):
    """A node that needs its callbacks in order to shut down, for example to cancel a goal.

    Both methods run on the executor's thread, between callbacks. They must not block or spin:
    current rclpy raises if two threads spin one executor, and older releases corrupt its state.
    """

    def begin_shutdown(self) -> None:
        """Called once. The node's timers and other callbacks continue to run."""

    def is_shutdown_complete(self) -> bool:
        """Polled until it returns True, for at most `_SHUTDOWN_TIMEOUT`."""


def run_node(create_node: Callable[[], Node], suspendable: bool = True) -> int:
    """Spin a node until a termination signal arrives, and return the process's exit status.

    The node's `destroy_node` is called while it can still publish. See also `GracefulShutdown`.

    Args:
        create_node: called once rclpy is initialized. An `InputError` is printed as the cause.
        suspendable: False makes SIGTSTP (Ctrl-Z) a termination signal. A node that drives a base
            needs this, because its last command would stay in effect while it is suspended.
    """
    use_one_thread()
    try:
        with (
            init_ros_context(suspendable=suspendable) as shutdown_event,
            spin_in_thread(create_node()),
        ):
            shutdown_event.wait()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return _INVALID_INPUT_EXIT_STATUS
    return 0


@contextmanager
def init_ros_context(
    arguments: Sequence[str] | None = None, suspendable: bool = True
) -> Iterator[threading.Event]:
    """Initialize rclpy, and yield an event that termination signals set.

    Args:
        arguments: the command line, with the program's name first; `sys.argv` by default.
        suspendable: see `run_node`.
    """
    shutdown_event = threading.Event()
    signal_numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal_numbers.append(signal.SIGHUP)
    if not suspendable:
        signal_numbers.append(signal.SIGTSTP)
    for signal_number in signal_numbers:
        signal.signal(signal_number, lambda *_: shutdown_event.set())
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        # rclpy's signal handlers would shut the context down while other threads still publish.
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot parse the arguments or a parameter file: {error}") from None
    try:
        yield shutdown_event
    except BaseException:
        # Since Kilted, this calls `destroy_node` even on a node whose constructor has raised. The
        # resulting error must not replace the cause.
        with suppress(Exception):
            rclpy.shutdown()
        raise
    rclpy.shutdown()


@contextmanager
def spin_in_thread(node: Node) -> Iterator[None]:
    """Run the node's callbacks on one background thread, the only one that ever spins it.

    On exit, that thread completes a `GracefulShutdown`, and then the node is destroyed.
    """
    from rclpy.executors import SingleThreadedExecutor

    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    stop_event = threading.Event()
    logger = node.get_logger()

    def spin_once(timeout: float | None) -> None:
        try:
            executor.spin_once(timeout)
        except Exception as error:
            # Other processes can make rclpy raise here, as with an illegal transition request.
            logger.error("".join(traceback.format_exception_only(error)).strip())

    def spin() -> None:
        while not stop_event.is_set():
            spin_once(None)
        if isinstance(node, GracefulShutdown):
            _shut_down_gracefully(node, spin_once, logger.error)

    thread = threading.Thread(target=spin, name="executor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        executor.create_task(lambda: None)  # makes spin_once return
        shutdown_time = _SHUTDOWN_TIMEOUT if isinstance(node, GracefulShutdown) else 0.0
        thread.join(shutdown_time + _EXECUTOR_JOIN_TIMEOUT)
        node.destroy_node()


def _shut_down_gracefully(
    node: GracefulShutdown, spin_once: Callable[[float], None], log_error: Callable[[str], object]
) -> None:
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
    node.begin_shutdown()
    while not node.is_shutdown_complete():
        if time.monotonic() > deadline:
            log_error(f"exiting, although the stop was not confirmed in {_SHUTDOWN_TIMEOUT:g} s")
            return
        spin_once(_SHUTDOWN_POLL_PERIOD)
