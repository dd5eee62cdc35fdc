"""When a `follow_target` server may execute a goal, and report its end."""

from lcrst_tracker.control.duplicate_servers import HEARTBEAT_TIMEOUT, DuplicateServerMonitor

NOW = 100.0


def test_new_server_first_listens_for_others():
    monitor = DuplicateServerMonitor(start_time=NOW)
    assert not monitor.are_others_stopped(NOW + 0.9 * HEARTBEAT_TIMEOUT)
    assert monitor.are_others_stopped(NOW + 1.1 * HEARTBEAT_TIMEOUT)


def test_others_are_stopped_only_when_each_reports_it():
    monitor = DuplicateServerMonitor(start_time=0.0)
    monitor.add_heartbeat("a", "/controller", is_stopped=True, now=NOW)
    monitor.add_heartbeat("b", "/controller", is_stopped=False, now=NOW)
    assert not monitor.are_others_stopped(NOW)
    monitor.add_heartbeat("b", "/controller", is_stopped=True, now=NOW)
    assert monitor.are_others_stopped(NOW)
    assert monitor.get_duplicate_names(NOW) == ["/controller", "/controller"]


def test_killed_server_is_no_duplicate_after_the_timeout():
    monitor = DuplicateServerMonitor(start_time=0.0)
    monitor.add_heartbeat("a", "/nav2_follower", is_stopped=False, now=NOW)
    assert monitor.get_duplicate_names(NOW + 1.1 * HEARTBEAT_TIMEOUT) == []
    assert monitor.are_others_stopped(NOW + 1.1 * HEARTBEAT_TIMEOUT)
