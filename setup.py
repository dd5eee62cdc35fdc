"""For pip. colcon builds the package from CMakeLists.txt instead."""

from setuptools import setup

setup()
