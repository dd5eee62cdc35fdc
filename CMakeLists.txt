cmake_minimum_required(VERSION 3.16)
project(lcrst_tracker)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/FollowTarget.action
  msg/EndedLease.msg
  msg/EndedTrack.msg
  msg/LeaseRequest.msg
  msg/Roi.msg
  msg/ServerHeartbeat.msg
  msg/TargetLease.msg
  msg/TargetStatus.msg
  msg/Track.msg
  msg/TrackArray.msg
  srv/LoadTarget.srv
  srv/SaveTarget.srv
  srv/StartTracking.srv
  srv/StopTracking.srv
  DEPENDENCIES builtin_interfaces sensor_msgs std_msgs
)

install(DIRECTORY scripts/ DESTINATION lib/${PROJECT_NAME} USE_SOURCE_PERMISSIONS)
install(PROGRAMS scripts/lcrst DESTINATION bin)
install(DIRECTORY config examples launch resource DESTINATION share/${PROJECT_NAME}
  PATTERN "__pycache__" EXCLUDE
)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(pytest test TIMEOUT 1200 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()

# ament_python_install_package would clash with the generated package of the same name, so ours is
# copied over that one. This comes last so that our __init__.py replaces the generated, empty one.
ament_get_python_install_dir(python_dir)
install(DIRECTORY ${PROJECT_NAME} DESTINATION ${python_dir} PATTERN "__pycache__" EXCLUDE)
