# For Nav2's FollowObject action (opennav_following; Jazzy and later). Merge it into Nav2's own file.
following_server:
  ros__parameters:
    # The robot drives on towards the last pose until that is this old; Nav2's default is 2 s.
    # The age is that of the image, so this must be more than the camera's latency.
    detection_timeout: 0.4
    # The last velocity stands during retries, one control cycle each, so keep them few. Before the
    # first pose each waits detection_timeout, which gives DDS time to connect.
    max_retries: 3
    search_by_rotating: false
    desired_distance: 1.0
    # The pose's orientation is only the direction in which the camera sees it.
    skip_orientation: true
    controller:
      use_collision_detection: false  # the server refuses to start otherwise
