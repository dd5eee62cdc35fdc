"""The example controller's obstacle guard.

A position on the floor is the complex number x + yj in meters. In the base's frame, x is forward
and y is left.
"""
