"""Generates a Gazebo world, and runs and controls its processes. It does not use ROS."""
