"""The ROS 2 adapters. No other part of the package imports ROS."""
