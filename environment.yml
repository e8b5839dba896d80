# Gazebo Jetty. Its Python bindings on conda-forge need Python 3.11. `make gazebo` creates this
# environment and installs the package into it.
name: adaptive_robot
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - gz-sim>=10.1
  - gz-msgs-python
  - gz-transport-python
  - pip
