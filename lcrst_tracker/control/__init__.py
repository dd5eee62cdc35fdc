"""Control laws, input validation and stop conditions of the followers. No module imports ROS.

Times are in seconds and stamps in nanoseconds. `now` is the control clock: simulated time with
`use_sim_time`, and otherwise a steady clock, so that a step of the wall clock has no effect.
"""
