"""The follower that moves the base through Nav2's `navigate_to_pose` action."""
