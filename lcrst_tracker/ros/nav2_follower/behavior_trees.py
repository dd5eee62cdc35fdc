"""The paths of the behavior trees that the goals name.

Both defaults are Nav2's own files, which have no recoveries. Unlike files of this package, they
exist on Nav2's computer, and match its version of BehaviorTree.CPP and the ports of its nodes.
"""

from __future__ import annotations

import posixpath

from ament_index_python.packages import PackageNotFoundError, get_package_share_directory

from ...control.settings import Nav2Settings
from ...core.errors import InputError

_FOLLOW_TREE_NAME = "follow_point.xml"
_SEARCH_TREE_NAME = "navigate_w_replanning_time.xml"


class BehaviorTreeNotFoundError(InputError):
    """`behavior_tree` is empty, and Nav2's trees are not installed."""


class BehaviorTreeLocator:
    """No path is empty: that would select Nav2's default tree, which spins and reverses."""

    def __init__(self) -> None:
        self._installed_directory = _find_installed_directory()

    def get_follow_tree(self, settings: Nav2Settings) -> str:
        if settings.behavior_tree:
            return settings.behavior_tree
        if not self._installed_directory:
            raise BehaviorTreeNotFoundError(
                "nav2_bt_navigator is not installed here, so set the behavior_tree parameter"
            )
        return posixpath.join(self._installed_directory, _FOLLOW_TREE_NAME)

    def get_search_tree(self, settings: Nav2Settings) -> str:
        """Where Nav2 is not installed, the default is in the directory of `behavior_tree`."""
        if settings.search_behavior_tree:
            return settings.search_behavior_tree
        directory = self._installed_directory or posixpath.dirname(self.get_follow_tree(settings))
        return posixpath.join(directory, _SEARCH_TREE_NAME)


def _find_installed_directory() -> str:
    try:
        return posixpath.join(get_package_share_directory("nav2_bt_navigator"), "behavior_trees")
    except PackageNotFoundError:
        return ""
