name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ros:
    name: ROS 2 ${{ matrix.distro }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, lyrical]
    container:
      image: ros:${{ matrix.distro }}
      options: --shm-size=1g
    defaults:
      run:
        shell: bash
    env:
      DEBIAN_FRONTEND: noninteractive
      ROS_PYTHON_CHECK_FIELDS: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/lcrst_tracker
      - name: Install what package.xml asks for
        run: |
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src --rosdistro "$ROS_DISTRO" -y
      - name: Build and run as a robot would, with no pip
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          colcon build
          # shellcheck source=/dev/null
          source install/setup.bash
          ros2 launch lcrst_tracker demo.launch.py | tee demo.log
          grep -q "on the target" demo.log
      - name: Test
        run: |
          apt-get install -y libfaketime python3-venv xdotool xvfb
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make -C src/lcrst_tracker test-ros

  pypi:
    name: Current PyPI packages
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      LCRST_INSTALL_CHECK: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make lint test-pypi
