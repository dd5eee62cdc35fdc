# Nav2 and this package's nodes, for `drive:=nav2` on a round differential-drive robot with a laser
# scanner on /scan. The parameter names are Jazzy's. Pass this file to Nav2's nodes, and as
# `params_file` to follow.launch.py. See docs/nav2.md.
lcrst_tracker:
  ros__parameters:
    autostart: false  # lifecycle_manager_tracker activates it
    target_frame: odom
nav2_follower:
  ros__parameters:
    # A path round an obstacle can turn the camera away from the target.
    on_loss: go_to_last_seen
    loss_time: 20.0

lifecycle_manager_tracker:
  ros__parameters:
    node_names: [lcrst_tracker]
    autostart: true
    bond_timeout: 0.0  # the tracker creates no bond
lifecycle_manager_navigation:
  ros__parameters:
    node_names: [planner_server, controller_server, behavior_server, bt_navigator]
    autostart: true

bt_navigator:
  ros__parameters:
    navigators: [navigate_to_pose]
    navigate_to_pose:
      plugin: nav2_bt_navigator::NavigateToPoseNavigator
    error_code_names: [compute_path_error_code, follow_path_error_code]

planner_server:
  ros__parameters:
    planner_plugins: [GridBased]  # the name that Nav2's behavior trees select
    GridBased:
      plugin: nav2_navfn_planner::NavfnPlanner
      # The scanner sees the target, so the goal is inside an obstacle. This must exceed
      # robot_radius plus the error of the range, or planning fails.
      tolerance: 0.75

controller_server:
  ros__parameters:
    controller_plugins: [FollowPath]  # the name that Nav2's behavior trees select
    FollowPath:
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
      desired_linear_vel: 0.5
      allow_reversing: false
      use_rotate_to_heading: true  # `on_loss: turn` needs a controller that turns in place
      rotate_to_heading_angular_vel: 0.8
    goal_checker_plugins: [goal_checker]
    goal_checker:
      plugin: nav2_controller::SimpleGoalChecker
      xy_goal_tolerance: 0.25
      yaw_goal_tolerance: 0.2  # well within half the camera's field of view
    progress_checker_plugins: [progress_checker]
    progress_checker:
      plugin: nav2_controller::SimpleProgressChecker

# Only an operator's goals use the recoveries.
behavior_server:
  ros__parameters:
    behavior_plugins: [spin, backup, wait]
    spin:
      plugin: nav2_behaviors::Spin
    backup:
      plugin: nav2_behaviors::BackUp
    wait:
      plugin: nav2_behaviors::Wait

global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.2
      update_frequency: 2.0
      plugins: [static_layer, obstacle_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_subscribe_transient_local: true
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: scan
        scan: {topic: /scan, data_type: LaserScan, clearing: true, max_obstacle_height: 2.0}
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.2
      rolling_window: true
      width: 3
      height: 3
      resolution: 0.05
      plugins: [obstacle_layer, inflation_layer]
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: scan
        scan: {topic: /scan, data_type: LaserScan, clearing: true, max_obstacle_height: 2.0}
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0
